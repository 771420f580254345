// Usage: stress MODE OPTIONS CYCLES [signals]
// Cycles a mode while threads come, go and make calls. With `signals`, a timer's handler does the
// cycling, on top of whatever it interrupts. Prints the address space's growth in the second half,
// and how often the runtime refused.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <xray/xray_log_interface.h>

#define TRACED FLUORO_XRAY_ALWAYS __attribute__((noinline))

static const char *mode, *options;
static atomic_long cycles, refusals, progress;
static atomic_bool done;
static _Thread_local volatile long sink;

FLUORO_XRAY_LOG_ARGS __attribute__((noinline)) void leaf(long value)
{
    sink = value;
}

TRACED void work(int depth)
{
    depth ? work(depth - 1) : leaf(depth);
    sink = depth;
}

static void *visit(void *unused)
{
    for (int i = 0; i < 50; i++)
        work(i % 8);
    return unused;
}

static void *stay(void *hosts)
{
    while (!done) {
        pthread_t visitor;
        if (hosts && pthread_create(&visitor, NULL, visit, NULL) == 0)
            pthread_join(visitor, NULL);
        visit(NULL);
        progress++;
        sched_yield();
    }
    return NULL;
}

static void require(int holds)
{
    if (!holds)
        abort();
}

static void cycle(void)
{
    require(__xray_log_init_mode(mode, options) == XRAY_LOG_INITIALIZED);
    require(__xray_patch() == SUCCESS);
    visit(NULL);
    for (long seen = progress; progress < seen + 2;)
        sched_yield();
    require(__xray_log_finalize() == XRAY_LOG_FINALIZED);
    require(__xray_log_flushLog() == XRAY_LOG_FLUSHED);
    require(__xray_unpatch() == SUCCESS);
    cycles++;
}

// Either all three steps are refused, or none is.
static void on_timer(int number)
{
    __xray_log_init_mode(mode, options);
    int finalized = __xray_log_finalize() == XRAY_LOG_FINALIZED;
    require(finalized == (__xray_log_flushLog() == XRAY_LOG_FLUSHED));
    require(__xray_log_init_mode(mode, options) == XRAY_LOG_INITIALIZED);
    finalized ? cycles++ : refusals++;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
}

static long pages(void)
{
    long count = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    require(fscanf(file, "%ld", &count) == 1);
    fclose(file);
    return count;
}

int main(int argc, char **argv)
{
    pthread_t threads[3];
    int with_signals = argc > 4, count = with_signals ? 0 : 3;
    long wanted = atol(argv[3]), halfway = 0;
    mode = argv[1];
    options = argv[2];
    require(__xray_log_select_mode(mode) == XRAY_REGISTRATION_OK);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, stay, (void *)(i % 2));
    if (with_signals) {
        signal(SIGALRM, on_timer);
        __xray_patch();
        on_timer(0);
    }
    while (cycles < wanted || (with_signals && !refusals)) {
        with_signals ? (void)visit(NULL) : cycle();
        if (!halfway && cycles >= wanted / 2 && !with_signals)
            halfway = pages();
    }
    signal(SIGALRM, SIG_IGN);
    done = 1;
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    // With no thread inside a probe, this frees the sessions that one might have been touching.
    __xray_log_init_mode(mode, options);
    __xray_log_finalize();
    __xray_log_flushLog();
    printf("%ld %ld\n", halfway ? pages() - halfway : 0, (long)refusals);
    return 0;
}
