// Does what its arguments say, in order, for the tests of tiers. It reads its own sleds to learn
// when a function has changed tier, so nothing depends on how fast the machine is. At the end it
// prints how often it called `leaf` and `helper`, in all of its threads and processes.
//
//   counted    calls leaf until it is counted       timed      the same, until it is timed
//   threads    4 at once, which call leaf alone     churn      300 of them in turn
//   fork       calls leaf in a child and itself     raw-fork   the same by the bare system call
//   signals    calls leaf in a fast timer's handler requests   handles them until helper is counted
//   recursion  descends until `descend` is counted  rarely     slow calls of leaf, until it is
//   timed private    forbids ptrace                       sandbox    dies if code is made writable
//   busy       calls leaf for 0.5 s of processor    short      calls leaf 50,000 times
//   read       calls leaf until a line comes        kill       ends by SIGKILL
//   orphan-lock  patches itself after a recorder has died holding the patching lock
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../src/format/control.h"

#ifdef __clang__
#define TRACED __attribute__((noinline))
#define UNTRACED static __attribute__((xray_never_instrument))
#else
#define TRACED __attribute__((noipa))
#define UNTRACED static __attribute__((no_instrument_function))
#endif

enum { BATCH = 10000, MANY = 2000000, SLOW_US = 20000 };

extern struct control __start_fluoro_control[];
int __xray_patch(void);

static __thread volatile long sink;
static struct {
    atomic_long leaf, helper, ticks;
} * calls;

TRACED void leaf(int sleep_us)
{
    if (sleep_us)
        usleep(sleep_us);
    sink++;
}

TRACED void helper(void)
{
    sink += 2;
}

// Whether the id in the function's entry sled has SLED_COUNTED.
UNTRACED bool is_counted(const void *function)
{
    const volatile uint8_t *code = function;
#ifdef __aarch64__
    return code[7] & 0x20;
#else
    return code[code[0] == 0xf3 ? 14 : 10] & 0x20;
#endif
}

UNTRACED void call_leaf(long count)
{
    for (long i = 0; i < count; i++)
        leaf(0);
    calls->leaf += count;
}

TRACED void handle_request(void)
{
    for (int i = 0; i < BATCH; i++)
        helper();
    calls->helper += BATCH;
}

TRACED void at_bottom(void)
{
    usleep(SLOW_US);
    sink++;
}

// The outermost call is open when the function becomes counted, and goes on after that.
TRACED void descend(int depth)
{
    if (depth == 2) {
        while (!is_counted(descend))
            descend(1);
        at_bottom();
    } else if (depth) {
        descend(0);
    }
    sink++;
}

TRACED void afterwards(void)
{
    sink++;
}

UNTRACED void *run_thread(void *count)
{
    call_leaf((long)count);
    return NULL;
}

UNTRACED void run_threads(int at_once, int rounds, long count)
{
    pthread_t threads[at_once];
    while (rounds--) {
        for (int i = 0; i < at_once; i++)
            pthread_create(&threads[i], NULL, run_thread, (void *)count);
        call_leaf(count);
        for (int i = 0; i < at_once; i++)
            pthread_join(threads[i], NULL);
    }
}

UNTRACED void run_with_child(long pid)
{
    call_leaf(MANY);
    if (!pid)
        _exit(0);
    waitpid((pid_t)pid, NULL, 0);
}

UNTRACED void on_tick(int number)
{
    calls->ticks += number == SIGALRM;
    call_leaf(3);
}

UNTRACED void under_timer(void)
{
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (!is_counted(leaf) || calls->ticks < 500)
        call_leaf(BATCH);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

UNTRACED void forbid_writable_code(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        abort();
}

int main(int count, char **words)
{
    bool killed = false;
    // A tier that never changes must not leave this running.
    setrlimit(RLIMIT_CPU, &(struct rlimit){20, 20});
    setvbuf(stdout, NULL, _IOLBF, 0);
    calls = mmap(NULL, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int at = 1; at < count; at++) {
#define IS(name) (strcmp(words[at], name) == 0)
        if (IS("counted") || IS("timed")) {
            for (bool wanted = IS("counted"); is_counted(leaf) != wanted;)
                call_leaf(1000);
            call_leaf(1000);
        } else if (IS("threads")) {
            run_threads(4, 1, MANY);
        } else if (IS("churn")) {
            run_threads(1, 300, 100);
        } else if (IS("fork")) {
            run_with_child(fork());
        } else if (IS("raw-fork")) {
            run_with_child(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
        } else if (IS("signals")) {
            under_timer();
        } else if (IS("requests")) {
            while (!is_counted(helper))
                handle_request();
            for (int i = 0; i < 10000; i++)
                handle_request();
        } else if (IS("recursion")) {
            descend(2);
            afterwards();
        } else if (IS("rarely")) {
            // A trial is over long before three such calls are.
            for (int timed = 0; timed < 3; calls->leaf++) {
                timed = is_counted(leaf) ? 0 : timed + 1;
                leaf(SLOW_US);
            }
        } else if (IS("private")) {
            prctl(PR_SET_DUMPABLE, 0);
        } else if (IS("sandbox")) {
            forbid_writable_code();
        } else if (IS("busy")) {
            for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;)
                call_leaf(BATCH);
        } else if (IS("short")) {
            call_leaf(50000);
        } else if (IS("read")) {
            puts("reading");
            while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0)
                call_leaf(BATCH);
            getchar();
        } else if (IS("orphan-lock")) {
            ((struct control_page *)__start_fluoro_control->page)->recorder_patching = 1;
            __xray_patch();
        } else if (!(killed = IS("kill"))) {
            return 99;
        }
    }
    printf("%ld %ld\n", (long)calls->leaf, (long)calls->helper);
    return killed ? raise(SIGKILL) : 0;
}
