// confined STEP...: confines itself as a daemon might, prints "up", and calls work() until a line
// comes on stdin. Then it starts a thread and a child that call work() too, and prints "done".
//
//   allow LIST       a seccomp filter that kills for all but its own calls and those in LIST
//   refuse N         a filter that makes call N fail, as a container's does
//   kill N           a filter that kills for call N
//   nowx             a filter that kills for making memory executable, as systemd can set
//   user N           changes user
//   chroot DIR       changes root
//   leader           ends its first thread
//   mlock            locks all memory, now and in future
//   nofile           leaves itself no descriptor
//   tsc              forbids itself the processor's counter
//   nocaps           drops its capabilities
//   huge             moves its code to anonymous memory
//   load PATTERN N   loads N libraries
//   poll             waits in poll, which the kernel resumes through restart_syscall
//   exec ...         becomes another program
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

extern char __executable_start[], etext[];

static int input, polls;
static void (*last_loaded)(void);

__attribute__((noipa)) void work(const char *what)
{
    if (last_loaded)
        last_loaded();
    __asm__ volatile("");
}

static int filter(const long *numbers, size_t count, unsigned listed, unsigned others)
{
    struct sock_filter code[512] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)}, *next = code + 1;
    for (size_t i = 0; i < count; i++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, numbers[i], 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){next - code, code});
}

static int forbid_executable(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, code});
}

static int allow(char *list)
{
    long numbers[200] = {
        SYS_write,          SYS_exit,  SYS_exit_group, SYS_epoll_pwait,     SYS_clone,
        SYS_clone3,         SYS_wait4, SYS_rseq,       SYS_set_robust_list, SYS_rt_sigaction,
        SYS_rt_sigprocmask, SYS_mmap,  SYS_munmap,     SYS_mprotect,        SYS_madvise,
        SYS_futex,          SYS_brk,   SYS_getrandom};
    size_t count = 18;
    while (*list)
        numbers[count++] = strtol(list, &list, 10);
    return filter(numbers, count, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

static int move_code(void)
{
    size_t size = (etext - __executable_start + 4095) & ~4095UL;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, __executable_start, size);
    return mprotect(copy, size, PROT_READ | PROT_EXEC) ||
           mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, __executable_start) ==
               MAP_FAILED;
}

static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    return (int)syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0});
}

static int load(const char *pattern, long count)
{
    for (long i = 0; i < count; i++) {
        char path[256];
        snprintf(path, sizeof path, pattern, i);
        void *library = dlopen(path, RTLD_NOW);
        if (!library)
            return 1;
        last_loaded = dlsym(library, "in_library");
    }
    return 0;
}

__attribute__((noipa)) void *work_once(void *unused)
{
    work("a request");
    return unused;
}

// Any stop would make epoll_pwait fail, and that is to show.
static void *serve(void *unused)
{
    (void)unused;
    struct epoll_event event;
    int ready = write(STDOUT_FILENO, "up\n", 3) != 3;
    for (; !ready; ready = polls ? poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 20)
                                 : epoll_pwait(input, &event, 1, 2, NULL))
        work("a request");
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work_once, NULL);
        pthread_join(thread, NULL);
    }
    int status = 1;
    if (fork() == 0)
        _exit(work_once(NULL) != NULL);
    wait(&status);
    exit(ready < 0 || status || write(STDOUT_FILENO, "done\n", 5) != 5);
}

int main(int count, char **words)
{
    input = epoll_create1(0);
    epoll_ctl(input, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){.events = EPOLLIN});
    for (int at = 1, failed = 0; at < count; at++) {
        const char *step = words[at];
        char *text = words[at + 1];
        long number = text ? strtol(text, NULL, 10) : 0;
        pthread_t thread;
#define IS(name, operands) (strcmp(step, name) == 0 && (at += (operands)))
        if (IS("allow", 1))
            failed = allow(text);
        else if (IS("refuse", 1))
            failed = filter(&number, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
        else if (IS("kill", 1))
            failed = filter(&number, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
        else if (IS("nowx", 0))
            failed = forbid_executable();
        else if (IS("poll", 0))
            polls = 1;
        else if (IS("user", 1))
            failed = setgid(number) || setuid(number);
        else if (IS("chroot", 1))
            failed = chroot(text) || chdir("/");
        else if (IS("mlock", 0))
            failed = mlockall(MCL_CURRENT | MCL_FUTURE);
        else if (IS("nofile", 0))
            failed = setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
        else if (IS("tsc", 0))
            failed = prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
        else if (IS("nocaps", 0))
            failed = drop_capabilities();
        else if (IS("huge", 0))
            failed = move_code();
        else if (IS("load", 2))
            failed = load(text, strtol(words[at], NULL, 10));
        else if (IS("exec", 0))
            failed = execvp(text, words + at + 1);
        else if (IS("leader", 0) && pthread_create(&thread, NULL, serve, NULL) == 0)
            pthread_exit(NULL);
        if (failed)
            return perror(step), 9;
    }
    serve(NULL);
}
