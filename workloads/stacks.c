// Makes 2.1 million calls, each with a stack of its own.
enum { LEVELS = 20 };

static volatile int sink;

void right(int levels);

__attribute__((noinline)) void left(int levels) // NOLINT(misc-no-recursion)
{
    if (levels) {
        left(levels - 1);
        right(levels - 1);
    }
    sink += 1;
}

__attribute__((noinline)) void right(int levels) // NOLINT(misc-no-recursion)
{
    if (levels) {
        left(levels - 1);
        right(levels - 1);
    }
    sink += 2;
}

int main(void)
{
    left(LEVELS);
    return 0;
}
