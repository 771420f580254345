// The cost of a call that has values to capture. Usage: values MILLIONS
// Prints the elapsed nanoseconds per call.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct request {
    const char *key;
};

static volatile long sink;

__attribute__((noipa)) void serve(long number, const struct request *request)
{
    sink = number + !request;
}

int main(int argc, char **argv)
{
    long calls = (long)((argc > 1 ? atof(argv[1]) : 10) * 1e6);
    const struct request request = {"user:70"};
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < calls; i++)
        serve(i, &request);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double ns = (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
    printf("%.2f\n", ns / (double)calls);
    return 0;
}
