// Does what its arguments say, in order, for the tests of address space and of scale.
//
//   threads N CALLS  N threads, all alive at once, call work() CALLS times before and after they
//                    meet. The last to start first serves a request of 200 ms.
//   workers N CALLS  forks N processes, one after another, which call work() CALLS times and sleep
//   calls N          calls work() N times
//   lock             locks all memory, and prints whether that worked
//   limit MB         limits its address space to that much more than it has
//   allocate MB      prints whether it can allocate that much
//   load FILE        loads a library, and calls its plugged_in() until it has read a line
//   say TEXT         prints a line                   read   waits for a line on standard input
//   serve            calls work() now and then until it has read a line
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))
#define UNTRACED static __attribute__((no_instrument_function))

static pthread_barrier_t meeting;
static long calls_each;
static volatile long sink;

TRACED long work(long value)
{
    return value + 1;
}

TRACED void request(long slow)
{
    if (slow)
        usleep(200000);
    sink++;
}

UNTRACED void call(long count)
{
    while (count-- > 0)
        work(count);
}

UNTRACED void *meet(void *last)
{
    request((long)last);
    call(calls_each);
    pthread_barrier_wait(&meeting);
    call(calls_each);
    return NULL;
}

UNTRACED void run_threads(long count)
{
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&meeting, NULL, count);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, meet, (void *)(long)(i == count - 1)) != 0)
            abort();
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

UNTRACED void start_workers(long count)
{
    int ready[2];
    char byte = 0;
    if (pipe(ready) != 0)
        abort();
    while (count-- > 0) {
        pid_t worker = fork();
        if (worker == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            call(calls_each);
            for (sink = write(ready[1], &byte, 1);;)
                pause();
        }
        if (worker < 0 || read(ready[0], &byte, 1) != 1)
            abort();
    }
}

UNTRACED void limit_address_space(long more_mb)
{
    char text[64] = "";
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || !fgets(text, sizeof text, statm))
        abort();
    fclose(statm);
    rlim_t limit = strtol(text, NULL, 10) * getpagesize() + (more_mb << 20);
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
}

UNTRACED void until_line(long (*function)(long))
{
    do
        if (function)
            function(0);
    while (poll(&(struct pollfd){.events = POLLIN}, 1, function ? 1 : -1) != 1);
    for (char byte = 0; byte != '\n' && read(0, &byte, 1) == 1;)
        continue;
}

int main(int count, char **words)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int at = 1; at < count; at++) {
        const char *step = words[at], *text = words[at + 1];
        long number = text ? strtol(text, NULL, 10) : 0;
        calls_each = text && words[at + 2] ? strtol(words[at + 2], NULL, 10) : 0;
#define IS(name, operands) (strcmp(step, name) == 0 && (at += (operands)))
        if (IS("threads", 2)) {
            run_threads(number);
        } else if (IS("workers", 2)) {
            start_workers(number);
        } else if (IS("calls", 1)) {
            call(number);
        } else if (IS("lock", 0)) {
            puts(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 ? "locked" : "not locked");
        } else if (IS("limit", 1)) {
            limit_address_space(number);
        } else if (IS("allocate", 1)) {
            void *volatile block = malloc(number << 20);
            puts(block ? "allocated" : "not allocated");
            free(block);
        } else if (IS("load", 1)) {
            void *library = dlopen(text, RTLD_NOW);
            puts(library ? "loaded" : dlerror());
            until_line(dlsym(library, "plugged_in"));
        } else if (IS("say", 1)) {
            puts(text);
        } else if (IS("read", 0)) {
            until_line(NULL);
        } else if (IS("serve", 0)) {
            until_line(work);
        } else {
            return 99;
        }
    }
    return 0;
}
