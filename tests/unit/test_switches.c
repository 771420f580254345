// Context switches of real child processes.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/memory.h"
#include "collect/timebase.h"
#include "record/kernel/switches.h"

enum { NAP_US = 20000, NAP_NS = NAP_US * 1000 };

struct tally {
    struct map last_end; // by tid
    unsigned naps;       // blocked waits of about NAP_NS or more
    unsigned runnable;
};

static void count_wait(void *context, uint32_t tid, const struct trace_wait *wait)
{
    struct tally *tally = context;
    assert_true(wait->start < wait->end);
    assert_true(wait->start >= map_get(&tally->last_end, tid));
    map_put(&tally->last_end, tid, wait->end);
    tally->naps += !wait->runnable && wait->end - wait->start >= NAP_NS / 2;
    tally->runnable += wait->runnable;
}

// Runs `body` in a child, followed from its start. Returns the lost records.
static uint64_t follow(void (*body)(void), bool keep_up, struct tally *tally)
{
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        char byte;
        if (read(gate[0], &byte, 1) == 0)
            body();
        _exit(0);
    }
    struct error err = {0};
    SCOPED(rings_close)
    struct rings *rings = rings_open(child, &(struct rings_options){.switches = true}, &err);
    close(gate[0]);
    close(gate[1]);
    assert_string_equal(err.message, "");
    SCOPED(switches_free) struct switches switches = {.visit = count_wait, .context = tally};
    rings_listen(rings, switches_take, &switches);
    while (waitpid(child, NULL, keep_up ? WNOHANG : 0) == 0) {
        rings_drain(rings);
        usleep(1000);
    }
    rings_drain(rings);
    switches_divide(&switches, monotonic_ns());
    return rings_status(rings).lost_records;
}

static void *nap(void *unused)
{
    usleep(NAP_US);
    return unused;
}

static void nap_in_thread_and_child(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, nap, NULL);
    pid_t child = fork();
    nap(NULL);
    if (child) {
        pthread_join(thread, NULL);
        waitpid(child, NULL, 0);
    }
}

static void follows_threads_and_children(void **state)
{
    (void)state;
    struct tally tally = {0};
    assert_int_equal(follow(nap_in_thread_and_child, true, &tally), 0);
    assert_int_equal(tally.last_end.count, 3);
    assert_true(tally.naps >= 3);
    map_free(&tally.last_end);
}

static void share_one_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void compete(void)
{
    share_one_processor();
    pid_t child = fork();
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;)
        continue;
    if (child)
        waitpid(child, NULL, 0);
}

static void preempted_is_runnable(void **state)
{
    (void)state;
    struct tally tally = {0};
    follow(compete, true, &tally);
    assert_true(tally.runnable > 0);
    map_free(&tally.last_end);
}

static void ping_pong(void)
{
    share_one_processor();
    int there[2], back[2];
    if (pipe(there) || pipe(back))
        return;
    pid_t child = fork();
    char byte = 0;
    for (int i = 0; i < 10000; i++)
        if (write(child ? there[1] : back[1], &byte, 1) != 1 ||
            read(child ? back[0] : there[0], &byte, 1) != 1)
            break;
    if (child)
        waitpid(child, NULL, 0);
}

static void overflow_is_counted(void **state)
{
    (void)state;
    struct tally tally = {0};
    assert_true(follow(ping_pong, false, &tally) > 0);
    map_free(&tally.last_end);
}

// A thread sleeps for a moment, and then computes while the record of its waking is lost.
static void no_wait_spans_a_loss(void **state)
{
    (void)state;
    const uint32_t tid = (uint32_t)gettid();
    const struct kernel_record records[] = {
        {.kind = KERNEL_SWITCH_OUT, .tid = tid, .time = 100},
        {.kind = KERNEL_LOST, .time = 200, .until = UINT64_C(9) * NAP_NS},
        {.kind = KERNEL_SWITCH_IN, .tid = tid, .time = UINT64_C(5) * NAP_NS},
        {.kind = KERNEL_SWITCH_OUT, .tid = tid, .time = UINT64_C(6) * NAP_NS},
    };
    struct tally tally = {0};
    SCOPED(switches_free) struct switches switches = {.visit = count_wait, .context = &tally};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        switches_take(&switches, &records[i]);
    switches_divide(&switches, UINT64_C(20) * NAP_NS);
    assert_int_equal(map_get(&tally.last_end, tid), 200);
    map_free(&tally.last_end);
}

static void *sleep_forever(void *unused)
{
    pause();
    return unused;
}

static void attaches_to_sleeping_threads(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        for (int i = 0; i < 3; i++)
            pthread_create(&thread, NULL, sleep_forever, NULL);
        (void)raise(SIGSTOP);
        _exit(0);
    }
    waitpid(child, NULL, WUNTRACED);
    struct error err = {0};
    struct tally tally = {0};
    struct rings_options options = {.running = true, .switches = true};
    SCOPED(rings_close) struct rings *rings = rings_open(child, &options, &err);
    SCOPED(switches_free) struct switches switches = {.visit = count_wait, .context = &tally};
    nap(NULL);
    if (rings)
        rings_listen(rings, switches_take, &switches);
    rings_drain(rings);
    switches_divide(&switches, monotonic_ns());
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_string_equal(err.message, "");
    assert_int_equal(tally.naps, 4);
    map_free(&tally.last_end);

    for (int running = 0; running < 2; running++) {
        options.running = running;
        assert_null(rings_open(child, &options, &err));
        assert_non_null(strstr(err.message, "the process has ended"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_threads_and_children), cmocka_unit_test(preempted_is_runnable),
        cmocka_unit_test(overflow_is_counted),          cmocka_unit_test(no_wait_spans_a_loss),
        cmocka_unit_test(attaches_to_sleeping_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
