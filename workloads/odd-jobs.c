// Small measurements. Each prints a number of nanoseconds.
//
//   odd-jobs               does nothing
//   odd-jobs second        one call that takes a second, as the program itself times it
//   odd-jobs threads N     the time to start and join each of N threads that make one call
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static volatile long sink;

__attribute__((noinline)) void one_second(void)
{
    sink = nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
}

__attribute__((noinline)) void *brief(void *unused)
{
    sink = 1;
    return unused;
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    struct timespec start, end;
    pthread_t thread;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (argc > 1 && strcmp(argv[1], "second") == 0)
        one_second();
    for (long i = 0; argc > 2 && i < count; i++)
        if (pthread_create(&thread, NULL, brief, NULL) != 0 || pthread_join(thread, NULL) != 0)
            return 1;
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n",
           ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / count);
    return 0;
}
