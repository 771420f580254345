#include "record/control/running/stopped.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/proc.h"
#include "format/wait_record.h"

// x86-64's struct user_regs_struct and numbers, since no other machine's code is patched.
struct registers {
    uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
    uint64_t number, rip, cs, flags, rsp, rest[7];
};

enum { GET_REGISTERS = 12, SET_REGISTERS = 13, GET_RSEQ = 0x420f };
enum { NR_WRITE = 1, NR_SENDTO = 44, NR_RECVFROM = 45, NR_RECVMSG = 47, NR_SEMOP = 65 };
enum { NR_SIGTIMEDWAIT = 128, NR_SIGSUSPEND = 130, NR_RESTART = 219, NR_SEMTIMEDOP = 220 };
enum { NR_EPOLL_WAIT = 232, NR_EPOLL_PWAIT = 281, NR_POLL = 7, NR_SELECT = 23, NR_PSELECT = 270 };
enum { NR_PPOLL = 271 };
// The kernel's own results, which make it restart a call on its way back to the program.
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_BLOCK = 516 };
enum { SYSTEM_CALL_SIZE = 2, USER_CODE_SEGMENT = 0x33, HANDLER_DEPTH = 16 << 10 };

static long trace(int request, pid_t tid, uintptr_t address, uintptr_t data)
{
    return ptrace(request, tid, (void *)address, (void *)data);
}

bool thread_seize(struct held_thread *thread)
{
    if (trace(PTRACE_SEIZE, thread->tid, 0, PTRACE_O_TRACEFORK) == 0)
        return true;
    // A first thread that has ended stays listed, with no memory.
    thread->state = THREAD_GONE;
    return errno == ESRCH || !proc_status(thread->tid, "VmSize");
}

// The file reads NUMBER ARGUMENTS... SP PC, or -1 SP PC, or "running".
bool thread_look(struct held_thread *thread)
{
    char text[256], *at = text;
    thread->pc = 0;
    if (!proc_read(text, sizeof text, "/proc/%d/syscall", thread->tid) || *at < '0' || *at > '9')
        return false;
    thread->number = strtoull(at, &at, 0);
    for (size_t i = 0; i < COUNT_OF(thread->arguments); i++)
        thread->arguments[i] = strtoull(at, &at, 0);
    thread->sp = strtoull(at, &at, 0);
    thread->pc = strtoull(at, &at, 0);
    return thread->pc;
}

// Whether a stop makes the call fail with EINTR, at least if it has a timeout, and do nothing else.
static bool fails_when_stopped(uint64_t number)
{
    return system_call_class(number) || number == NR_SIGTIMEDWAIT || number == NR_SEMOP ||
           number == NR_SEMTIMEDOP;
}

enum borrow_cost thread_borrow_cost(const struct held_thread *thread)
{
    uint64_t number = thread->number;
    enum system_call_class class = system_call_class(number);
    if (!thread->pc)
        return proc_sleeps(thread->tid) ? BORROW_NEVER : BORROW_RUNNING;
    if (class == SYSTEM_CALL_FUTEX || class == SYSTEM_CALL_SLEEP || class == SYSTEM_CALL_CHILD ||
        number == NR_RESTART || number == NR_SIGSUSPEND || number == NR_POLL ||
        number == NR_PPOLL || number == NR_SELECT || number == NR_PSELECT ||
        ((number == NR_EPOLL_WAIT || number == NR_EPOLL_PWAIT) && (int)thread->arguments[3] < 0))
        return BORROW_ASLEEP;
    if (class == SYSTEM_CALL_WRITE || class == SYSTEM_CALL_SYNC || !fails_when_stopped(number) ||
        (number == NR_RECVMSG && thread->arguments[2] & MSG_WAITALL) ||
        (number == NR_RECVFROM && thread->arguments[3] & MSG_WAITALL))
        return BORROW_NEVER;
    // Only a socket's read can have a timeout.
    SCOPED(free_pointer) char *file = xasprintf("fd/%d", (int)thread->arguments[0]);
    return class == SYSTEM_CALL_READ && !S_ISSOCK(proc_stat(thread->tid, file).st_mode)
               ? BORROW_ASLEEP
               : BORROW_RESTARTS_TIMEOUT;
}

void thread_interrupt(struct held_thread *thread)
{
    thread->state = trace(PTRACE_INTERRUPT, thread->tid, 0, 0) == 0 ? THREAD_STOPPING : THREAD_GONE;
}

bool thread_collect(struct held_thread *thread, bool block)
{
    pid_t found = waitpid(thread->tid, &thread->status, __WALL | (block ? 0 : WNOHANG));
    if (found)
        thread->state = found > 0 && WIFSTOPPED(thread->status) ? THREAD_STOPPED : THREAD_GONE;
    return found;
}

static int event_of(const struct held_thread *thread)
{
    return thread->status >> 16;
}

int thread_open_child(const struct held_thread *thread)
{
    unsigned long child;
    if (thread->state != THREAD_STOPPED || event_of(thread) != PTRACE_EVENT_FORK ||
        trace(PTRACE_GETEVENTMSG, thread->tid, 0, (uintptr_t)&child) != 0)
        return -1;
    SCOPED(free_pointer) char *path = xasprintf("/proc/%lu/mem", child);
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool get_registers(const struct held_thread *thread, struct registers *registers)
{
    return thread->state == THREAD_STOPPED &&
           trace(GET_REGISTERS, thread->tid, 0, (uintptr_t)registers) == 0;
}

static bool set_registers(const struct held_thread *thread, const struct registers *registers)
{
    return trace(SET_REGISTERS, thread->tid, 0, (uintptr_t)registers) == 0;
}

static bool in_system_call(const struct registers *registers)
{
    return (int64_t)registers->number >= 0;
}

void thread_relocate(const struct held_thread *thread, const struct pause_target *target,
                     const struct code_change *change)
{
    struct registers registers = {.rsp = thread->sp};
    // A system call stays where it is, and what follows it can always be run.
    if (get_registers(thread, &registers) && !in_system_call(&registers)) {
        registers.rip = change->relocate(change->context, registers.rip);
        set_registers(thread, &registers);
    }
    // A signal's frame has the instruction, the flags and the code segment in a row.
    uint64_t words[HANDLER_DEPTH / sizeof(uint64_t)], from = registers.rsp & -sizeof *words;
    ssize_t size = pread(target->memory, words, sizeof words, (off_t)from);
    for (ssize_t i = 0; thread->state != THREAD_GONE && i + 2 < size / (ssize_t)sizeof *words;
         i++) {
        uint64_t pc = (uint16_t)words[i + 2] == USER_CODE_SEGMENT && words[i + 1] >> 32 == 0
                          ? change->relocate(change->context, words[i])
                          : words[i];
        if (pc != words[i] &&
            pwrite(target->memory, &pc, sizeof pc, (off_t)(from + (size_t)i * sizeof pc)) < 0)
            return;
    }
}

static bool push_call(struct registers *registers, const struct pause_target *target,
                      uint64_t function)
{
    registers->rsp -= WAIT_RED_ZONE + sizeof registers->rip;
    bool pushed = pwrite(target->memory, &registers->rip, sizeof registers->rip,
                         (off_t)registers->rsp) == sizeof registers->rip;
    registers->rip = function;
    registers->number = UINT64_MAX;
    return pushed;
}

// The kernel would not know to abort a restartable sequence that the thread had been led out of.
static bool in_restartable_sequence(const struct held_thread *thread, int memory, uint64_t pc)
{
    uint64_t configuration[3] = {0}, current = 0;
    struct rseq_cs sequence;
    return trace(GET_RSEQ, thread->tid, sizeof configuration, (uintptr_t)configuration) > 0 &&
           pread(memory, &current, sizeof current,
                 (off_t)(configuration[0] + offsetof(struct rseq, rseq_cs))) > 0 &&
           pread(memory, &sequence, sizeof sequence, (off_t)current) == sizeof sequence &&
           pc - sequence.start_ip < sequence.post_commit_offset;
}

static bool was_cut_short(const struct registers *registers)
{
    bool waits_for_all = registers->number == NR_RECVFROM && registers->r10 & MSG_WAITALL &&
                         !(registers->r10 & MSG_PEEK);
    return (registers->number == NR_WRITE || registers->number == NR_SENDTO || waits_for_all) &&
           registers->rax && registers->rax < registers->rdx;
}

bool thread_divert(const struct held_thread *thread, const struct pause_target *target,
                   uint64_t function)
{
    struct registers registers;
    if (thread->status >> 8 != (SIGTRAP | PTRACE_EVENT_STOP << 8) ||
        !get_registers(thread, &registers) || registers.cs != USER_CODE_SEGMENT ||
        was_cut_short(&registers) || in_restartable_sequence(thread, target->memory, registers.rip))
        return false;
    uint64_t error = in_system_call(&registers) ? -registers.rax : 0;
    if ((error >= RESTART_FIRST && error <= RESTART_BLOCK) ||
        (error == EINTR && fails_when_stopped(registers.number))) {
        registers.rip -= SYSTEM_CALL_SIZE;
        registers.rax = error == RESTART_BLOCK ? NR_RESTART : registers.number;
    }
    return push_call(&registers, target, function) && set_registers(thread, &registers);
}

void thread_release(struct held_thread *thread, const struct pause_target *target)
{
    struct registers registers;
    if (!get_registers(thread, &registers))
        return;
    int number = event_of(thread) ? 0 : WSTOPSIG(thread->status);
    if (registers.rax == (uint64_t)-EINTR && fails_when_stopped(registers.number)) {
        registers.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        set_registers(thread, &registers);
    } else if (!number && was_cut_short(&registers)) {
        registers.r11 = registers.number;
        if (push_call(&registers, target, target->transfer))
            set_registers(thread, &registers);
    }
    trace(PTRACE_DETACH, thread->tid, 0, (uintptr_t)number);
    thread->state = THREAD_GONE;
}
