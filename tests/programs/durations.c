// Calls that end in a jump to libc, forked children, and threads that are killed. The first
// argument names the scene.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile long sink;
static void *volatile block;

static inline __attribute__((always_inline)) void spin(long ms)
{
    for (long end = clock() + ms * 1000; clock() < end;)
        for (int i = 0; i < 100000; i++)
            sink++;
}

NOINLINE int flush_log(int number)
{
    return usleep(number == 5 ? 50000 : 1);
}

NOINLINE int commit(int number)
{
    sink++;
    return flush_log(number);
}

NOINLINE void release(void)
{
    free(block);
}

NOINLINE void work(void)
{
    spin(20);
    sink++;
}

// A jump, and then more of the caller's own code than samples need to see.
NOINLINE void compute(int rounds, int turns)
{
    for (int i = 0; i < rounds; i++) {
        release();
        for (int turn = 0; turn < turns; turn++)
            sink++;
    }
}

// The same, with the caller's time in a callee that the budget counts.
NOINLINE void step(void)
{
    for (int turn = 0; turn < 20; turn++)
        sink++;
}

NOINLINE void delegate(int rounds, int steps)
{
    for (int i = 0; i < rounds; i++) {
        release();
        for (int turn = 0; turn < steps; turn++)
            step();
    }
}

NOINLINE long fill(int fd)
{
    static char bytes[1 << 16];
    return read(fd, bytes, sizeof bytes);
}

// Two jumps in turn: one stays in the kernel, and the other returns at once. Prints the first's
// time.
NOINLINE void alternate(int rounds, int steps)
{
    int fd = open("/dev/urandom", O_RDONLY);
    long filling = 0;
    for (int i = 0; i < rounds; i++) {
        filling -= clock();
        sink += fill(fd);
        filling += clock();
        release();
        for (int turn = 0; turn < steps; turn++)
            step();
    }
    printf("%ld\n", filling * 1000);
}

static char from[1 << 20], to[1 << 20];

NOINLINE void copy(size_t size)
{
    memcpy(to, from, size);
}

// No stack shows `copy`, and no call names it.
NOINLINE void dispatch(int rounds, size_t size)
{
    void (*volatile task)(size_t) = copy;
    for (int i = 0; i < rounds; i++) {
        from[i % 100] = to[i % 50];
        task(size);
    }
    sink++;
}

NOINLINE void discard(void)
{
    sink++;
    release();
}

NOINLINE void dispose(void)
{
    sink += 2;
    discard();
}

// Chains of jumps that end in libc. An entry, an exit and a jump each come next.
NOINLINE void tidy(int jumps)
{
    dispose();
    dispose();
    if (jumps)
        discard();
    else
        sink++;
}

NOINLINE void request(void)
{
    for (int i = 0; i < 100; i++)
        release();
    sink++;
}

static pthread_barrier_t ready;

NOINLINE void *idle(void *unused)
{
    pthread_barrier_wait(&ready);
    for (;;)
        pause();
    return unused;
}

NOINLINE void die(void)
{
    enum { THREADS = 200 };
    pthread_t thread;
    pthread_barrier_init(&ready, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, idle, NULL);
    pthread_barrier_wait(&ready);
    raise(SIGKILL);
}

int main(int count, char **words)
{
    const char *scene = words[count - 1];
    if (strcmp(scene, "sleeps") == 0) {
        for (int i = 0; i < 10; i++)
            sink += commit(i);
    } else if (strcmp(scene, "idles") == 0) {
        for (int i = 0; i < 2; i++) {
            release();
            poll(NULL, 0, 400);
        }
        _exit(0);
    } else if (strcmp(scene, "computes") == 0) {
        compute(2000, 50000);
    } else if (strcmp(scene, "delegates") == 0) {
        delegate(2000, 10000);
    } else if (strcmp(scene, "alternates") == 0) {
        alternate(2000, 10000);
    } else if (strcmp(scene, "chains") == 0) {
        for (int i = 0; i < 1000; i++)
            tidy(i % 2);
    } else if (strcmp(scene, "dispatches") == 0) {
        dispatch(10000, sizeof to);
    } else if (strcmp(scene, "serves") == 0) {
        fputs("ready\n", stderr);
        for (;;)
            request();
    } else if (strcmp(scene, "dies") == 0) {
        die();
    } else if (fork() == 0) {
        usleep(100000);
        work();
    } else {
        wait(NULL);
    }
    return 0;
}
