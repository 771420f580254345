// locks MILLIONS      prints the nanoseconds that an uncontended lock and unlock take
// locks 0 THREADS     has threads contend for one lock; take() returns the one that held it last
// locks 0 0           prints the longest time, in ms, for which it has not run, after each line
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int last_holder;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

__attribute__((noipa)) int take(void)
{
    pthread_mutex_lock(&lock);
    return last_holder;
}

static void *contend(void *unused)
{
    for (int i = 0; i < 500; i++) {
        (void)take();
        last_holder = gettid();
        for (double until = now() + 20000; now() < until;)
            continue;
        if (i % 4 == 0)
            usleep(1);
        pthread_mutex_unlock(&lock);
        usleep(20);
    }
    return unused;
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

static int report_pauses(void)
{
    double longest = 0, last = now();
    for (char line[16];;) {
        if (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) > 0) {
            if (read(0, line, sizeof line) <= 0)
                return 0;
            dprintf(1, "%f\n", longest / 1e6);
            longest = 0;
        }
        double time = now();
        longest = time - last > longest ? time - last : longest;
        last = time;
    }
}

int main(int count, char **arguments)
{
    long pairs = (long)(strtod(arguments[1], NULL) * 1e6);
    long wanted = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    pthread_t threads[64];
    // The C library takes a short cut while there is one thread.
    pthread_create(threads, NULL, rest, NULL);
    if (!pairs && !wanted)
        return report_pauses();
    for (long i = 0; i < wanted && i < 64; i++)
        pthread_create(&threads[i], NULL, contend, NULL);
    for (long i = 0; i < wanted && i < 64; i++)
        pthread_join(threads[i], NULL);
    double began = now();
    for (long i = 0; i < pairs; i++) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
    printf("%f\n", pairs ? (now() - began) / (double)pairs : 0);
    return 0;
}
