// One function for each shape of code that GCC's hooks come in.
#include <stdio.h>

#define APART __attribute__((noinline))

volatile long sink;

APART long leaf(long x)
{
    sink = x;
    return x + 1;
}

APART long tail(long x)
{
    return leaf(x * 2);
}

APART __attribute__((cold)) void rare(long x)
{
    sink = x;
}

// GCC moves the rare branch, with a return of its own, into split.cold.
APART long split(long x)
{
    if (x == 3) {
        rare(x);
        return leaf(7) + 2;
    }
    return x;
}

APART long weigh(long a, long b, long c, long d, long e, long f, ...)
{
    return a + b + c + d + e + f;
}

long (*volatile target)(long, long, long, long, long, long, ...) = weigh;

// Every argument register and rax is taken, so GCC jumps through r10.
APART long forward(long a, long b, long c, long d, long e, long f)
{
    return target(a, b, c, d, e, f, 0.5);
}

APART long looping(long count)
{
    while (count--)
        sink += count;
    return sink;
}

int main(void)
{
    long sum = 0;
    for (long i = 0; i < 10; i++)
        sum += tail(i) + split(i) + forward(i, sink & 0, i, i, i, i);
    looping(sum);
    printf("%ld\n", sum);
    return 0;
}
