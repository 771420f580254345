// jailed HOW: leaves itself almost no system call, makes 20,000 calls of work() and 3,001 of
// descend(), and prints "done".
//
//   kill, trap, fail   what the filter does for the other calls
//   twice              a mild filter first
//   all                for all threads at once, while another one is busy
//   worker             only in a thread, which makes the calls
//   signals            a timer's handler calls idle(); prints how often, before "done"
//   later              once a line comes on stdin
//   raw                by a system-call instruction of its own
//   strict             seccomp's strict mode
//   tsc                no filter: forbids itself the processor's counter, and naps for 20 ms
//   probe              no filter: checks what prctl and syscall return
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : _exit(__LINE__))
#define IS(name) (strcmp(how, name) == 0)
#define ALLOW(name)                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static const char *how;
static atomic_int finished;

__attribute__((noipa)) void work(void)
{
    for (int i = 0; i < 8; i++)
        __asm__ volatile("nop");
}

__attribute__((noipa)) void idle(void)
{
    __asm__ volatile("");
}

__attribute__((noipa)) void nap(void)
{
    poll(NULL, 0, 20);
    __asm__ volatile("");
}

__attribute__((noipa)) void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    __asm__ volatile("");
}

static long raw_seccomp(const struct sock_fprog *program)
{
#ifdef __x86_64__
    long result = SYS_seccomp;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(program)
                     : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = SYS_seccomp, flags __asm__("x1") = 0;
    register long result __asm__("x0") = SECCOMP_SET_MODE_FILTER,
                         code __asm__("x2") = (long)program;
    __asm__ volatile("svc #0" : "+r"(result) : "r"(number), "r"(flags), "r"(code) : "memory");
#endif
    return result;
}

static void install(unsigned others)
{
    // The detour through scratch memory and X is as libseccomp might take one.
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 7),
        BPF_STMT(BPF_ST, 3),
        BPF_STMT(BPF_LDX | BPF_MEM, 3),
        BPF_STMT(BPF_JMP | BPF_JA, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_MISC | BPF_TXA, 0),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, 7),
        ALLOW(write),
        ALLOW(exit),
        ALLOW(exit_group),
        ALLOW(rt_sigreturn),
        ALLOW(setitimer),
        BPF_STMT(BPF_RET | BPF_K, others)};
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    if (IS("all"))
        CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) ==
              0);
    else if (IS("raw"))
        CHECK(raw_seccomp(&program) == 0);
    else
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void probe(void)
{
    char name[16];
    errno = EDOM;
    CHECK(syscall(SYS_getpid) == getpid() && prctl(PR_SET_NAME, "probed") == 0 && errno == EDOM);
    CHECK(prctl(PR_GET_NAME, name) == 0 && strcmp(name, "probed") == 0);
    CHECK(prctl(-1) == -1 && errno == EINVAL);
    CHECK(syscall(SYS_close, -1) == -1 && errno == EBADF);
    CHECK(syscall(SYS_mmap, 0, 1, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 1L) == -1 && errno == EINVAL);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    void *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, unreadable) == -1 && errno == EFAULT);
    struct sock_fprog program = {1, unreadable};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == -1 && errno == EFAULT);
    program.filter = &(struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, 99);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == -1 && errno == EINVAL);
}

static atomic_int ticks;

static void tick(int number)
{
    (void)number;
    idle();
    ticks++;
}

static void work_under_signals(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    while (ticks < 5000)
        work();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    char text[16];
    CHECK(write(STDOUT_FILENO, text, (size_t)snprintf(text, sizeof text, "%d\n", ticks)) > 0);
}

static void *run(void *unused)
{
    if (IS("strict"))
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0) == 0);
    else if (IS("tsc"))
        CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0), nap();
    else if (IS("probe"))
        probe();
    else
        install(IS("trap")   ? SECCOMP_RET_TRAP
                : IS("fail") ? SECCOMP_RET_ERRNO | ENOSYS
                             : SECCOMP_RET_KILL_PROCESS);
    if (IS("signals"))
        work_under_signals();
    descend(3000);
    for (int i = 0; i < 20000; i++)
        work();
    CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
    finished = 1;
    if (IS("strict") || IS("worker"))
        syscall(SYS_exit, 0);
    return unused;
}

static void *stay_busy(void *started)
{
    *(atomic_int *)started = 1;
    for (int i = 0; i < 20000; i++)
        idle();
    while (!finished)
        continue;
    syscall(SYS_exit, 0);
    return NULL;
}

int main(int count, char **words)
{
    static atomic_int started;
    pthread_t thread;
    how = words[count - 1];
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    signal(SIGALRM, tick);
    if (IS("twice"))
        install(SECCOMP_RET_ALLOW);
    if (IS("later")) {
        CHECK(write(STDOUT_FILENO, "up\n", 3) == 3);
        while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 2) == 0)
            idle();
    }
    if (IS("all")) {
        pthread_create(&thread, NULL, stay_busy, &started);
        while (!started)
            continue;
    }
    if (IS("worker"))
        return pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL);
    run(NULL);
}
