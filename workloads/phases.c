// Three phases that take about as long as each other untraced: one makes no calls, one makes calls
// of about 60 ns, and one makes calls of about 2 ns. Prints each phase's name and nanoseconds.
// Usage: phases [SCALE [wide]]. With `wide`, a 60 ns call is independent work, and not one chain.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

enum { STEPS = 55 };

static volatile uint64_t sink = 1;
static volatile uint64_t cells[8];

NOINLINE uint64_t chain(uint64_t x)
{
    for (int i = 0; i < STEPS; i++)
        x = x * x + 1;
    return x;
}

NOINLINE uint64_t spread(uint64_t x)
{
    for (int i = 0; i < STEPS; i++)
        cells[0] = cells[1] = cells[2] = cells[3] = cells[4] = cells[5] = cells[6] = cells[7] = x;
    return x + 1;
}

NOINLINE void tiny(uint64_t x)
{
    sink = x;
}

NOINLINE void no_calls(long rounds)
{
    uint64_t x = sink;
    for (long i = 0; i < rounds * STEPS; i++)
        x = x * x + 1;
    sink = x;
}

NOINLINE void medium_calls(long rounds, uint64_t (*work)(uint64_t))
{
    uint64_t x = sink;
    for (long i = 0; i < rounds; i++)
        x = work(x);
    sink = x;
}

NOINLINE void tiny_calls(long rounds)
{
    for (long i = 0; i < rounds * 36; i++)
        tiny((uint64_t)i);
    sink = 1;
}

static long lap(void)
{
    static struct timespec before;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long ns = (now.tv_sec - before.tv_sec) * 1000000000 + now.tv_nsec - before.tv_nsec;
    before = now;
    return ns;
}

int main(int argc, char **argv)
{
    long rounds = (long)((argc > 1 ? strtod(argv[1], NULL) : 1) * 1e6), ns[3];
    lap();
    no_calls(rounds);
    ns[0] = lap();
    medium_calls(rounds, argc > 2 ? spread : chain);
    ns[1] = lap();
    tiny_calls(rounds);
    ns[2] = lap();
    printf("no_calls %ld\nmedium_calls %ld\ntiny_calls %ld\n", ns[0], ns[1], ns[2]);
    return 0;
}
