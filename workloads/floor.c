// The least that a timed call can cost: two readings of the processor's counter. Its arguments and
// output are those of calls.c. Usage: floor [MILLIONS [THREADS]]
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../src/format/counter.h"

enum { MAX_THREADS = 256 };

static _Thread_local volatile uint64_t sink;
static long calls;

static void *run(void *unused)
{
    for (long i = 0; i < calls; i++) {
        sink = counter_read();
        sink = counter_read();
    }
    return unused;
}

int main(int argc, char **argv)
{
    calls = (long)((argc > 1 ? strtod(argv[1], NULL) : 20) * 1e6);
    long threads = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    if (calls < 1 || threads < 1 || threads > MAX_THREADS)
        return 2;

    pthread_t others[MAX_THREADS];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 1; i < threads; i++)
        pthread_create(&others[i], NULL, run, NULL);
    run(NULL);
    for (int i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
    printf("%.2f\n", ns / (double)calls);
    return 0;
}
