// A busy threaded program that checks its own results and measures its own pauses.
// Usage: busy [LIBRARY]
//
// Its workers serve requests, one in 64 of them slow. With a library, which is this file built
// with -DLIBRARY, the first also loads and unloads that. The second starts short threads.
// For each line on standard input, it prints "ok" once every worker has served 300 more. At the
// end of the input it prints the number of wrong results and the longest request in nanoseconds,
// less the time for which that was slow on purpose or waited for a processor.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))
#define UNTRACED static __attribute__((no_instrument_function))

enum { WORKERS = 3, STEPS = 400, SLOW_NS = 1500000, ROUND = 300 };

#ifdef LIBRARY
TRACED uint64_t plugged_in(uint64_t value)
{
    return value + 1;
}
#else

static const char *library;
static atomic_bool ending;
static atomic_long wrong;
static struct worker {
    pthread_t thread;
    atomic_long served;
    int64_t longest;
} workers[WORKERS];

UNTRACED int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// The clock, stopped while the thread waits for a processor.
UNTRACED int64_t own_time(int schedstat)
{
    for (int64_t queued = -1, time = 0;;) {
        char text[96] = "", *rest;
        if (pread(schedstat, text, sizeof text - 1, 0) <= 0)
            abort();
        strtoll(text, &rest, 10);
        int64_t latest = strtoll(rest, NULL, 10);
        if (latest == queued)
            return time - queued;
        queued = latest;
        time = now();
    }
}

TRACED uint64_t step(uint64_t value)
{
    return value * 6364136223846793005U + 1;
}

TRACED uint64_t request(uint64_t value, int64_t spin_until)
{
    for (int i = 0; i < STEPS; i++)
        value = step(value);
    while (now() < spin_until)
        continue;
    return value;
}

TRACED void *check(void *seed)
{
    uint64_t expected = (uintptr_t)seed;
    for (int i = 0; i < STEPS; i++)
        expected = expected * 6364136223846793005U + 1;
    wrong += request((uintptr_t)seed, 0) != expected;
    return NULL;
}

UNTRACED void use_library(void)
{
    void *handle = dlopen(library, RTLD_NOW);
    uint64_t (*function)(uint64_t) = handle ? dlsym(handle, "plugged_in") : NULL;
    wrong += !function || function(41) != 42;
    if (handle)
        dlclose(handle);
}

UNTRACED void *work(void *argument)
{
    struct worker *worker = argument;
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    for (int64_t before = own_time(schedstat), after; !ending; before = after) {
        long number = worker->served++;
        pthread_t thread;
        int64_t spin = number % 64 ? 0 : SLOW_NS;
        if (spin)
            request(0, now() + spin);
        else
            check((void *)number);
        if (worker == workers && library && number % 32 == 1)
            use_library();
        if (worker == workers + 1 && number % 32 == 1 &&
            pthread_create(&thread, NULL, check, worker) == 0)
            pthread_detach(thread);
        after = own_time(schedstat);
        if (after - before - spin > worker->longest)
            worker->longest = after - before - spin;
        if (number % 16 == 0) { // leaves the recorder a processor
            usleep(200);
            after = own_time(schedstat);
        }
    }
    return NULL;
}

int main(int count, char **words)
{
    library = count > 1 ? words[1] : NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    for (char line[16]; fgets(line, sizeof line, stdin); puts("ok")) {
        long goals[WORKERS];
        for (int i = 0; i < WORKERS; i++)
            goals[i] = workers[i].served + ROUND;
        for (int i = 0; i < WORKERS; i++)
            while (workers[i].served < goals[i])
                usleep(1000);
    }
    ending = 1;
    int64_t longest = 0;
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        longest = workers[i].longest > longest ? workers[i].longest : longest;
    }
    printf("%ld %ld\n", (long)wrong, (long)longest);
    return 0;
}
#endif
