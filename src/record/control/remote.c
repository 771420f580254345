#include "record/control/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/proc.h"
#include "collect/timebase.h"

#define PATIENCE_NS (3 * NS_PER_SECOND)

enum { LOCK_POLL_US = 100 };

// We may be stopped between deciding to write and writing, for longer than the process waits. So
// writes go through a descriptor of their own, which a timer's signal replaces with a useless one
// when the lease ends. A handler always runs before the system call that it has overtaken.
static struct {
    timer_t timer;
    int writer, useless;
    volatile sig_atomic_t valid;
} lease;

static bool explain_refusal(pid_t pid, struct error *err)
{
    char scope[16] = "0";
    proc_read(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope");
    const char *fix = "run fluoro as the process's own user, or with sudo; a set-uid or undumpable "
                      "process takes CAP_SYS_PTRACE";
    if (scope[0] == '3')
        fix = "kernel.yama.ptrace_scope is 3, which forbids it until the next boot; start the "
              "program under `fluoro record`";
    else if (scope[0] > '0' && proc_stat(pid, "mem").st_uid == geteuid())
        fix = "kernel.yama.ptrace_scope forbids it; use sudo, or `sudo sysctl "
              "kernel.yama.ptrace_scope=0`, or have the program call prctl(PR_SET_PTRACER)";
    return error_set(err, ERR_IO, "no ptrace permission for process %d: %s", pid, fix);
}

bool remote_open(struct remote *remote, pid_t pid, struct error *err)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/mem", proc_living_thread(pid));
    *remote = (struct remote){.pid = pid, .memory = open(path, O_RDWR | O_CLOEXEC)};
    if (remote->memory >= 0)
        return true;
    if (errno == EACCES || errno == EPERM)
        return explain_refusal(pid, err);
    if (errno == ESRCH && proc_status(pid, "Tgid"))
        return error_set(err, ERR_IO, "process %d has ended, or is one of the kernel's threads",
                         pid);
    if (errno == ENOENT || errno == ESRCH)
        return error_set(err, ERR_IO,
                         "there is no process %d; `pidof PROGRAM` gives a program's id", pid);
    return error_errno(err, "cannot open %s", path);
}

bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t size)
{
    return pread(remote->memory, to, size, (off_t)address) == (ssize_t)size;
}

static bool lost_touch(const struct remote *remote, struct error *err)
{
    return error_errno(err, "cannot change process %d through /proc/%d/mem", remote->pid,
                       remote->pid);
}

static void end_lease(int number)
{
    (void)number;
    int saved_errno = errno;
    lease.valid = false;
    dup3(lease.useless, lease.writer, O_CLOEXEC);
    errno = saved_errno;
}

static bool prepare_leases(void)
{
    // Every time, since signals_handle() takes the signal back, and would pass it to the program.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMAX);
    sigaction(SIGRTMAX, &(struct sigaction){.sa_handler = end_lease, .sa_flags = SA_RESTART}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    if (lease.writer)
        return true;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMAX, ._sigev_un._tid = gettid()};
    lease.useless = open("/", O_PATH | O_CLOEXEC);
    int writer = fcntl(lease.useless, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (writer >= 0 && timer_create(CLOCK_MONOTONIC, &event, &lease.timer) == 0)
        lease.writer = writer;
    return lease.writer;
}

// The control page lasts as long as the process's memory does, so this needs no lease.
static bool set_lock_word(const struct remote *remote, uint64_t value)
{
    uint64_t at = remote->control.page + offsetof(struct control_page, recorder_patching);
    return pwrite(remote->memory, &value, sizeof value, (off_t)at) == sizeof value;
}

static void release(struct remote *remote)
{
    if (!remote->leased)
        return;
    timer_settime(lease.timer, 0, &(struct itimerspec){0}, NULL);
    end_lease(0);
    set_lock_word(remote, 0);
    remote->leased = false;
}

static bool process_took_lock(const struct remote *remote)
{
    struct control_page page;
    return remote_read(remote, remote->control.page, &page, sizeof page) &&
           (page.runtime_patching || page.runtime_turns != remote->turns);
}

static bool take_lease(struct remote *remote)
{
    if (!prepare_leases())
        return false;
    remote->leased = true;
    lease.valid = true;
    dup3(remote->memory, lease.writer, O_CLOEXEC);
    timer_settime(lease.timer, 0, &(struct itimerspec){.it_value.tv_nsec = PATCHING_LEASE_NS},
                  NULL);
    bool raised = set_lock_word(remote, 1);
    atomic_thread_fence(memory_order_seq_cst);
    return raised && !process_took_lock(remote);
}

bool remote_write(struct remote *remote, uint64_t address, const void *from, size_t size)
{
    ssize_t written;
    do {
        if (!lease.valid && !take_lease(remote))
            return false;
        written = pwrite(lease.writer, from, size, (off_t)address);
    } while (written < 0 && errno == EBADF);
    errno = written < 0 ? errno : EIO;
    return written == (ssize_t)size;
}

bool remote_peek(struct remote *remote, uint64_t control_at)
{
    remote->control_at = control_at;
    return remote_read(remote, control_at, &remote->control, sizeof remote->control) &&
           remote->control.magic == CONTROL_MAGIC && remote->control.page;
}

bool remote_lock(struct remote *remote, uint64_t control_at, struct error *err)
{
    if (!remote_peek(remote, control_at))
        return error_set(err, ERR_IO, "the runtime in process %d is not running", remote->pid);
    if (remote->control.version != CONTROL_VERSION)
        return error_set(err, ERR_DATA,
                         "process %d has the runtime of another release of Fluoro; link its "
                         "program again with this `fluoro cc`, or use the fluoro that built it",
                         remote->pid);
    uint64_t began = monotonic_ns();
    for (struct control_page page; remote_read(remote, remote->control.page, &page, sizeof page);
         usleep(LOCK_POLL_US)) {
        remote->turns = page.runtime_turns;
        if (!page.runtime_patching)
            return remote_peek(remote, control_at) || lost_touch(remote, err);
        if (monotonic_ns() - began > PATIENCE_NS)
            return error_set(err, ERR_IO,
                             "process %d is stopped while patching itself; let it continue",
                             remote->pid);
    }
    return lost_touch(remote, err);
}

bool remote_transact(struct remote *remote, bool (*work)(struct remote *, void *context),
                     void *context, struct error *err)
{
    for (uint64_t deadline = 0; !deadline || monotonic_ns() < deadline;) {
        bool done = work(remote, context);
        int cause = errno;
        release(remote);
        if (done)
            return true;
        if (!process_took_lock(remote)) {
            errno = cause;
            return lost_touch(remote, err);
        }
        deadline = deadline ? deadline : monotonic_ns() + PATIENCE_NS;
        if (!remote_lock(remote, remote->control_at, err))
            return false;
    }
    return error_set(err, ERR_IO, "process %d never stops loading libraries or patching itself",
                     remote->pid);
}

bool remote_may_go_on(struct remote *remote, uint64_t at, const struct control_object *row)
{
    int cause = errno;
    uint64_t turns = remote->turns;
    struct control_object now;
    release(remote);
    if (process_took_lock(remote) && remote_lock(remote, remote->control_at, IGNORE_ERROR) &&
        remote_read(remote, at, &now, sizeof now) && now.turns == row->turns &&
        now.token == row->token)
        return true;
    remote->turns = turns;
    errno = cause;
    return false;
}

bool remote_raise_gate(struct remote *remote)
{
    uint64_t at = remote->control.page + offsetof(struct control_page, gate);
    uint32_t lower_half;
    if (!remote_read(remote, at, &lower_half, sizeof lower_half))
        return false;
    lower_half++;
    return remote_write(remote, at, &lower_half, sizeof lower_half);
}

// Either command makes each processor pass through the kernel, and the way back to a program
// discards what was fetched. The second takes some milliseconds. It fails where processors take no
// timer interrupts (nohz_full), and there only the first write to a page of code interrupts them.
void remote_sync_cores(const struct remote *remote)
{
    if (!remote->control.takes_barriers ||
        syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

void remote_close(struct remote *remote)
{
    release(remote);
    close_fd(&remote->memory);
    *remote = REMOTE_CLOSED;
}
