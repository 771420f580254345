// about: 1,500 threads are alive at once, each with calls before and after they all meet
// flags: -pthread
// exit: 0
// stdout: joined 1500
// path: worker = 1500
// path: worker;step = 150000
#include <pthread.h>
#include <stdio.h>
#define NOINLINE __attribute__((noinline))

enum { THREADS = 1500 };

static __thread volatile int sink;
static pthread_barrier_t meeting;

NOINLINE void step(void)
{
    sink++;
}

NOINLINE void *worker(void *arg)
{
    for (int i = 0; i < 100; i++) {
        step();
        if (i == 50)
            pthread_barrier_wait(&meeting);
    }
    return arg;
}

int main(void)
{
    static pthread_t threads[THREADS];
    pthread_attr_t attr;
    int joined = 0;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 256 << 10);
    pthread_barrier_init(&meeting, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], &attr, worker, NULL))
            return 1;
    for (int i = 0; i < THREADS; i++)
        joined += pthread_join(threads[i], NULL) == 0;
    printf("joined %d\n", joined);
    return 0;
}
