// Compiled into the first inputs of the ELF and assembler targets: a clone, a cold part, an alias,
// a loop, tail calls and inline assembly.
volatile int sink;

__attribute__((noinline)) static int scaled(int value, int factor)
{
    return sink = value * factor;
}

int first(int count, int (*next)(int))
{
    if (__builtin_expect(count < 0, 0))
        __builtin_trap();
    for (int i = 0; i < count; i++)
        __asm__ volatile("nop");
    return count > 3 ? next(count) : scaled(count, 7);
}

int second(int count, int (*next)(int)) __attribute__((alias("first")));
