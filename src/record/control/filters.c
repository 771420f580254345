#include "record/control/filters.h"

#include <elf.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/proc.h"

enum { TRANSFER_TRIES = 500, TRANSFER_POLL_US = 2000 };
enum { RESTART_UNLESS_HANDLER_RUNS = 514 }; // the kernel's ERESTARTNOHAND

// What /proc shows of the system call in which a thread sleeps.
struct sleeping_call {
    long number; // -1 if the thread is running
    uint64_t first_argument, resumes_at;
};

static struct sleeping_call sleeping_call_of(pid_t tid)
{
    char text[256], *rest;
    if (!proc_read(text, sizeof text, "/proc/%d/syscall", tid) || !strchr(text, ' '))
        return (struct sleeping_call){.number = -1};
    long number = strtol(text, &rest, 10);
    return (struct sleeping_call){number, strtoull(rest, NULL, 16),
                                  strtoull(strrchr(text, ' '), NULL, 16)};
}

// Interrupted, these return how much they had moved so far, and that cannot be taken back.
static bool is_transfer(long number)
{
    return number == SYS_write || number == SYS_writev || number == SYS_sendto ||
           number == SYS_sendmsg || number == SYS_sendmmsg || number == SYS_sendfile ||
           number == SYS_splice;
}

// The kernel restarts most calls after a stop, but fails a few, such as epoll_wait, with EINTR.
static void restart_if_interrupted(pid_t tid, const struct sleeping_call *call)
{
    struct user_regs_struct registers;
    struct iovec room = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &room) != 0)
        return;
#ifdef __x86_64__
    (void)call;
    if ((long)registers.orig_rax < 0 || (long)registers.rax != -EINTR)
        return;
    registers.rax = (unsigned long)-RESTART_UNLESS_HANDLER_RUNS;
#else
    // The kernel has decided already, and has put the result in the first argument's register.
    if (call->number < 0 || registers.pc != call->resumes_at || (long)registers.regs[0] != -EINTR)
        return;
    registers.regs[0] = call->first_argument;
    registers.pc -= sizeof(uint32_t);
#endif
    ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &room);
}

// The kernel goes on with an interrupted sleep through restart_syscall, which a program that is
// never stopped has no reason to allow. This has it make the original call again instead, so a
// timeout starts afresh. Returns a signal that the thread took meanwhile, or 0.
static int avoid_restart_syscall(pid_t tid, const struct sleeping_call *call,
                                 const struct filters *filters, filters_test *allows_restart)
{
    struct user_regs_struct registers;
    struct iovec room = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &room) != 0)
        return 0;
#ifdef __x86_64__
    (void)call;
    enum { RESTART_THROUGH_BLOCK = 516 }; // the kernel's ERESTART_RESTARTBLOCK
    if ((long)registers.orig_rax < 0 || (long)registers.rax != -RESTART_THROUGH_BLOCK ||
        allows_restart(filters))
        return 0;
    registers.rax = (unsigned long)-RESTART_UNLESS_HANDLER_RUNS;
#else
    // The kernel changes the number only after this stop, and asks the filter only after the next.
    int number = (int)registers.regs[8], status;
    if (call->number < 0 || registers.pc + sizeof(uint32_t) != call->resumes_at ||
        allows_restart(filters) || ptrace(PTRACE_SYSCALL, tid, NULL, NULL) != 0 ||
        waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status))
        return 0;
    if (WSTOPSIG(status) != SIGTRAP)
        return status >> 16 ? 0 : WSTOPSIG(status);
    ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number});
    registers.pc += sizeof(uint32_t);
#endif
    ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &room);
    return 0;
}

// Returns the errno of a failure, or 0.
static int copy_filters(pid_t tid, struct filters *filters)
{
    for (;;) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filters->count, NULL);
        if (length < 0)
            return errno == ENOENT ? 0 : errno;
        struct sock_filter *code = xcalloc((size_t)length, sizeof *code);
        ptrace(PTRACE_SECCOMP_GET_FILTER, tid, filters->count, code);
        vector_push(filters, (struct sock_fprog){(unsigned short)length, code});
    }
}

static bool may_read_filters(struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    if (proc_status(getpid(), "Seccomp"))
        return error_set(err, ERR_IO, "fluoro runs under a filter itself");
    return sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN) ||
           error_set(err, ERR_IO, "that takes root");
}

bool filters_read(pid_t tid, struct filters *filters, filters_test *allows_restart,
                  struct error *err)
{
    if (!may_read_filters(err))
        return false;
    struct sleeping_call call = sleeping_call_of(tid);
    for (int i = 0; is_transfer(call.number); i++, call = sleeping_call_of(tid)) {
        if (i == TRANSFER_TRIES)
            return error_set(err, ERR_IO, "thread %d is in a write that this would cut short", tid);
        usleep(TRANSFER_POLL_US);
    }
    struct error refusal;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) {
        error_errno(&refusal, "thread %d cannot be traced", tid);
        bool has_ended = proc_living_thread(tid) != tid || !proc_status(tid, "VmSize");
        return has_ended || error_set(err, ERR_IO, "%s", refusal.message);
    }
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    int status;
    if (waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status))
        return true;
    errno = copy_filters(tid, filters);
    bool copied = !errno || error_errno(err, "the kernel refuses");
    // A signal may have stopped the thread before we did. It gets that signal as we leave.
    int signal = status >> 16 ? 0 : WSTOPSIG(status);
    if (!signal && WSTOPSIG(status) == SIGTRAP) {
        signal = avoid_restart_syscall(tid, &call, filters, allows_restart);
        restart_if_interrupted(tid, &call);
    }
    ptrace(PTRACE_DETACH, tid, NULL, (long)signal);
    return copied;
}

bool filters_equal(const struct filters *a, const struct filters *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (a->items[i].len != b->items[i].len ||
            memcmp(a->items[i].filter, b->items[i].filter,
                   a->items[i].len * sizeof(struct sock_filter)) != 0)
            return false;
    return a->count == b->count;
}

void filters_free(struct filters *filters)
{
    for (size_t i = 0; i < filters->count; i++)
        free(filters->items[i].filter);
    free(filters->items);
    *filters = (struct filters){0};
}
