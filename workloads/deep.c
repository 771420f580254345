// Deep recursion, as a parser or a tree walk makes. Usage: deep [MILLIONS [DEPTH]]
// Prints the elapsed nanoseconds per call.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile long sink;

__attribute__((noinline)) void visit(long depth)
{
    sink = depth;
}

__attribute__((noinline)) void descend(long depth)
{
    if (depth > 1)
        descend(depth - 1);
    visit(depth);
    sink = depth;
}

int main(int argc, char **argv)
{
    long depth = argc > 2 ? strtol(argv[2], NULL, 10) : 10000;
    long rounds = depth < 1 ? 0 : (long)((argc > 1 ? strtod(argv[1], NULL) : 20) * 1e6) / depth / 2;
    if (rounds < 1)
        return 2;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < rounds; i++)
        descend(depth);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
    printf("%.2f\n", ns / (double)(rounds * depth * 2));
    return 0;
}
