// A program to be patched while it runs. Its threads keep calling, taking signals and writing, or
// sleep in the calls that a stop would end early. It exits with a message if any of that goes
// wrong. For each line of its input it calls `step` 1000 times, or loads the library that the line
// names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

static int ends[2];
static char block[1 << 20];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void fail(const char *what)
{
    printf("wrong: %s (%d)\n", what, errno);
    exit(1);
}

SEPARATE long step(long n)
{
    return 3 * n + 1;
}

SEPARATE long spin(long n)
{
    return n * n - n;
}

static void on_alarm(int number)
{
    for (int i = 0; i < 50; i++)
        spin(number);
}

static void *calls(void *unused)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    for (long n = 0;; n = (n + 1) % 1000)
        if (spin(n) != n * n - n)
            fail("a result");
    return unused;
}

static void *polls(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1000000);
    fail("epoll_wait");
    return unused;
}

static void *polls_often(void *unused)
{
    for (int set = epoll_create1(0);;)
        if (epoll_wait(set, &(struct epoll_event){0}, 1, 1) != 0)
            fail("a short epoll_wait");
    return unused;
}

static void *writes(void *unused)
{
    for (;; usleep(500))
        if (write(ends[1], block, sizeof block) != sizeof block)
            fail("write");
    return unused;
}

static void *reads(void *unused)
{
    for (char part[1 << 14];;)
        if (read(ends[0], part, sizeof part) <= 0)
            fail("read");
    return unused;
}

SEPARATE void *contends(void *unused)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(int count, char **arguments)
{
    void *(*const all[])(void *) = {polls, polls_often, calls, writes, reads};
    pthread_t thread;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    if (pipe(ends))
        return 1;
    for (int i = 0; i < atoi(arguments[count - 1]); i++)
        pthread_create(&thread, NULL, all[i], NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    void (*plugin)(void) = NULL;
    for (char line[256]; puts("ready"), fgets(line, sizeof line, stdin);) {
        line[strlen(line) - 1] = '\0';
        if (*line)
            plugin = (void (*)(void))dlsym(dlopen(line, RTLD_NOW), "plugin");
        for (long n = 0; !*line && n < 1000; n++)
            if (step(n) != 3 * n + 1)
                fail("a step");
        if (plugin)
            plugin();
        pthread_mutex_lock(&lock);
        pthread_create(&thread, NULL, contends, NULL);
        while (__atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != 2)
            sched_yield();
        usleep(20000);
        pthread_mutex_unlock(&lock);
        pthread_join(thread, NULL);
    }
    return ferror(stdin);
}
