// Compiled twice, once with -DMAIN: both objects hold the template, and the linker keeps one.
#include <cstdio>

volatile inline int sink;

template <typename T> [[gnu::noinline]] T twice(T x)
{
    if (x < 0)
        throw x;
    sink = 1;
    return x * 2;
}

int other(int x);

#ifdef MAIN
int main(int count, char **)
{
    std::printf("%d\n", twice(count) + other(count));
}
#else
[[gnu::noinline]] int other(int x)
{
    return twice(x + 1) + 1;
}
#endif
