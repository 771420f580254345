// Does what its arguments say, in order, and prints the status of each call of the API.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fluoro.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))
#define NO_TAIL_CALL() __asm__ volatile("")

static volatile int sink;

KEPT void leaf(void)
{
    sink++;
}

KEPT static void work(long count)
{
    while (count--)
        leaf();
    NO_TAIL_CALL();
}

KEPT void nap(long milliseconds)
{
    usleep(milliseconds * 1000);
    NO_TAIL_CALL();
}

KEPT void request(int id)
{
    fluoro_span outer = fluoro_span_begin("request span", id);
    leaf();
    {
        FLUORO_SCOPE("inner", 7);
        fluoro_mark("halfway", id + 100);
        work(2);
    }
    leaf();
    fluoro_span_end(outer);
}

static jmp_buf back;

KEPT void leave_open(void)
{
    fluoro_span_begin("left open", 0);
    leaf();
    NO_TAIL_CALL();
}

KEPT void jump_out(void)
{
    fluoro_span_begin("jumped over", 0);
    longjmp(back, 1);
}

KEPT void end_for_caller(fluoro_span span)
{
    fluoro_span_end(span);
    leaf();
    NO_TAIL_CALL();
}

KEPT void misuse(void)
{
    leave_open();
    fluoro_span span = fluoro_span_begin("survivor", 0);
    if (!setjmp(back))
        jump_out();
    leaf();
    fluoro_span_begin("forgotten", 0);
    fluoro_span_end(span);
    fluoro_span_end(span);
    fluoro_span_end(12345);
    end_for_caller(fluoro_span_begin("delegated", 0));
    work(1);
    NO_TAIL_CALL();
}

static ucontext_t home, away;

KEPT void fiber(void)
{
    FLUORO_SCOPE("in fiber", 0);
    swapcontext(&away, &home);
    leaf();
}

KEPT void switch_stacks(void)
{
    static char stack[1 << 18];
    FLUORO_SCOPE("at home", 0);
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    away.uc_link = &home;
    makecontext(&away, fiber, 0);
    for (int i = 0; i < 2; i++) {
        swapcontext(&home, &away);
        work(1);
    }
}

KEPT void *worker(void *count)
{
    work((long)count);
    return NULL;
}

KEPT void *spin(void *unused)
{
    for (;;)
        work(100);
    return unused;
}

static volatile sig_atomic_t ticks, failures;

// Lands inside probes more often than not.
KEPT void on_tick(int number)
{
    FLUORO_SCOPE("tick", number);
    leaf();
    failures += fluoro_snapshot("tick.data") != FLUORO_OK;
    if (++ticks % 2 == 0)
        failures += fluoro_stop() != FLUORO_OK || fluoro_start("mode=flight memory=64K output=");
}

KEPT void storm(long count)
{
    signal(SIGALRM, on_tick);
    for (int seen = 0; seen < count; seen++) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, NULL);
        while (ticks == seen)
            request(1);
    }
    printf("failures %d\n", failures);
}

KEPT void on_crash(int number)
{
    fluoro_snapshot("crash.data");
    fluoro_stop();
    signal(number, SIG_DFL);
}

KEPT void crash(void)
{
    static char stack[1 << 15];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL);
    *(volatile int *)(long)(sink & 0) = 1;
}

static void take_descriptors(void)
{
    int other = open("other", O_WRONLY | O_CREAT, 0600);
    for (int fd = 3; fd < 600; fd++)
        dup2(other, fd);
}

static void name_spans(long count)
{
    char name[32];
    while (count--) {
        snprintf(name, sizeof name, "name %ld", count);
        fluoro_span_end(fluoro_span_begin(name, 0));
    }
}

static void report(const char *call, int status)
{
    printf("%s %d%s\n", call, status, errno == EDOM ? "" : " and errno changed");
}

int main(int count, char **words)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 1; i < count; i++) {
        char *value = strchrnul(words[i], ':');
        char *verb = strndupa(words[i], value - words[i]);
        long number = *value ? atol(++value) : 0;
        pthread_t thread;
        errno = EDOM;
#define ON(word) else if (strcmp(verb, word) == 0)
        if (strcmp(verb, "start") == 0)
            report(verb, fluoro_start(value));
        ON("stop") report(verb, fluoro_stop());
        ON("snapshot") report(verb, fluoro_snapshot(value));
        ON("work") work(number);
        ON("nap") nap(number);
        ON("request") request((int)number);
        ON("misuse") misuse();
        ON("fiber") switch_stacks();
        ON("names") name_spans(number);
        ON("begin") fluoro_span_begin(value, 0);
        ON("storm") storm(number);
        ON("crash") crash();
        ON("descriptors") take_descriptors();
        ON("chdir") sink = chdir("/");
        ON("spin") pthread_create(&thread, NULL, spin, NULL);
        ON("threads")
        while (number--)
            pthread_create(&thread, NULL, worker, (void *)10), pthread_join(thread, NULL);
        ON("fork")
        i = fork()      ? wait(NULL),
        i + (int)number : i; // the child alone does so many words
        ON("exit") exit(0);
        ON("system") sink = system(value);
        ON("wait") puts("waiting"), getchar();
        ON("kill") printf("%d\n", getpid()), raise(SIGKILL);
        else abort();
    }
    return 0;
}
