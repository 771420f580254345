// Does what its arguments say, in order, for the tests of `fluoro record`.
//
//   calls N    N rounds of outer -> inner       nap MS     a call that sleeps
//   tree N     a binary tree of stacks N deep   say TEXT   prints a line
//   read       waits for a line on stdin        exit N     ends with that status
//   ticks      calls under a fast timer         name TEXT  starts a thread of that name, parked
//   abort      aborts
//   hot MS     calls tiny_a for that long       warm MS    the same with tiny_b
//   threads N  N short threads in turn          scribble N fills the arena with junk of that seed
//   exec ...   becomes another program          tag N      passes N to a function
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define TRACED __attribute__((noinline))
#define UNTRACED static __attribute__((xray_never_instrument))
#else
#define TRACED __attribute__((noipa))
#define UNTRACED static __attribute__((no_instrument_function))
#endif

static __thread volatile long sink;
static volatile long ticks;
static sem_t started;

TRACED void inner(void)
{
    sink++;
}

TRACED void outer(void)
{
    inner();
    sink++;
}

TRACED void nap(long ms)
{
    struct timespec time = {ms / 1000, ms % 1000 * 1000000};
    if (nanosleep(&time, NULL) != 0)
        puts("interrupted");
    sink++;
}

TRACED void tag(long value)
{
    sink = value;
}

TRACED void right(long depth);

TRACED void left(long depth)
{
    if (depth > 0) {
        left(depth - 1);
        right(depth - 1);
    }
    sink++;
}

TRACED void right(long depth)
{
    if (depth > 0) {
        left(depth - 1);
        right(depth - 1);
    }
    sink += 2;
}

TRACED void on_tick(int number)
{
    ticks += number == SIGALRM;
}

TRACED void *parked(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (int i = 0; i < 10; i++)
        tag(i);
    sem_post(&started);
    while (sink >= 0)
        pause();
    return NULL;
}

TRACED void *brief(void *unused)
{
    outer();
    return unused;
}

TRACED void tiny_a(void)
{
    sink += 3;
}

TRACED void tiny_b(void)
{
    sink += 4;
}

TRACED void batch(void (*tiny)(void))
{
    for (int i = 0; i < 100000; i++)
        tiny();
    tag(0);
    sink++;
}

UNTRACED void keep_calling(void (*tiny)(void), long ms)
{
    long batches = 0;
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end; batches++)
        batch(tiny);
    printf("%ld\n", batches);
}

UNTRACED void under_timer(void)
{
    struct itimerval fast = {{0, 50}, {0, 50}}, off = {0};
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &fast, NULL);
    while (ticks < 2000)
        outer();
    setitimer(ITIMER_REAL, &off, NULL);
    printf("%ld\n", ticks);
}

// An even seed spares the header, so that the recorder goes on to read the rest.
UNTRACED void scribble(unsigned seed)
{
    char line[512];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        if (!strstr(line, "fluoro-arena") || !strstr(line, "rw-s"))
            continue;
        char *rest;
        unsigned *word = (unsigned *)strtoul(line, &rest, 16);
        unsigned *end = (unsigned *)strtoul(rest + 1, NULL, 16);
        unsigned junk = seed;
        for (word += seed % 2 ? 0 : 512; word < end; word++)
            if (seed % 2 || rand_r(&junk) % 8 == 0)
                *word = (unsigned)rand_r(&junk) * 2654435761U >> rand_r(&junk) % 32;
        found = 1;
    }
    if (found)
        puts("scribbled");
}

UNTRACED void start_threads(long count, void *(*body)(void *), char *name)
{
    pthread_t thread;
    while (count-- > 0 && pthread_create(&thread, NULL, body, name) == 0) {
        if (body == parked)
            sem_wait(&started);
        else
            pthread_join(thread, NULL);
    }
}

int main(int count, char **words)
{
    char line[64];
    setvbuf(stdout, NULL, _IOLBF, 0);
    sem_init(&started, 0, 0);
    for (int at = 1; at < count; at++) {
        const char *step = words[at];
        char *text = words[at + 1];
        long number = text ? strtol(text, NULL, 10) : 0;
#define IS(name, operands) (strcmp(step, name) == 0 && (at += (operands)))
        if (IS("calls", 1))
            for (long i = 0; i < number; i++)
                outer();
        else if (IS("nap", 1))
            nap(number);
        else if (IS("tree", 1))
            left(number);
        else if (IS("tag", 1))
            tag(number);
        else if (IS("say", 1))
            puts(text);
        else if (IS("read", 0))
            sink = fgets(line, sizeof line, stdin) || puts("interrupted");
        else if (IS("ticks", 0))
            under_timer();
        else if (IS("name", 1))
            start_threads(1, parked, text);
        else if (IS("threads", 1))
            start_threads(number, brief, NULL);
        else if (IS("hot", 1))
            keep_calling(tiny_a, number);
        else if (IS("warm", 1))
            keep_calling(tiny_b, number);
        else if (IS("scribble", 1))
            scribble((unsigned)number);
        else if (IS("abort", 0))
            abort();
        else if (IS("exec", 0))
            execvp(text, words + at + 1);
        else
            return IS("exit", 1) ? (int)number : 99;
    }
    return 0;
}
