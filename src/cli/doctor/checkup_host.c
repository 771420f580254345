// What the kernel and the machine let a recorder do. Where it can, a check tries the thing itself.
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"
#include "cc/system.h"
#include "cli/doctor/checkup.h"
#include "format/counter.h"
#include "record/control/sandbox.h"
#include "record/kernel/rings.h"

enum { TRIAL_SIZE = 1 << 20 };

static void check_installation(struct checkup *checkup)
{
    static const char *const parts[] = {"lib/libfluoro.a", "lib/libfluoro.so",
                                        "lib/fluoro/object.o", "lib/fluoro/exports.list",
                                        "lib/fluoro/gcc/as"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct error err;
        SCOPED(free_pointer) char *path = support_path(parts[i], &err);
        if (!path) {
            checkup_report(checkup, FINDING_PROBLEM, "installation",
                           "install Fluoro again; to move it, move the whole tree, or make a link",
                           "%s is missing", parts[i]);
            return;
        }
    }
    checkup_report(checkup, FINDING_OK, "installation", NULL,
                   "fluoro " FLUORO_VERSION ", complete");
}

static void check_clock(struct checkup *checkup)
{
    const char *wish = getenv(CLOCK_VARIABLE);
    SCOPED(free_pointer) char *sources = slurp_file(CLOCK_SOURCES, NULL);
    if (wish && strcmp(wish, "monotonic") == 0)
        checkup_report(checkup, FINDING_LIMIT, "clock", "unset " CLOCK_VARIABLE,
                       "CLOCK_MONOTONIC, by request, so each timed call costs more");
    else if (sources && counter_listed(sources))
        checkup_report(checkup, FINDING_OK, "clock", NULL,
                       "the processor's counter (" COUNTER_NAME "), which the kernel trusts");
    else
        checkup_report(checkup, FINDING_LIMIT, "clock",
                       sources ? "on a virtual machine, expose an invariant counter to the guest; "
                                 "or use --mode count, which reads no clock"
                               : "mount /sys, where the kernel says which clocks it trusts",
                       "CLOCK_MONOTONIC, so each timed call costs more");
}

// A program finds the recorder's memory through /proc.
static void check_shared_memory(struct checkup *checkup)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        checkup_report(checkup, FINDING_LIMIT, "shared memory", "run `ulimit -f unlimited`",
                       "the limit on file sizes bounds it, and the recording too");
        return;
    }
    SCOPED(close_fd) int fd = memfd_create("fluoro-doctor", MFD_CLOEXEC);
    if (fd < 0 || fallocate(fd, 0, 0, TRIAL_SIZE) != 0) {
        checkup_report(checkup, FINDING_PROBLEM, "shared memory",
                       "free some memory, or allow memfd_create in the sandbox",
                       "cannot be allocated: %m");
        return;
    }
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/fd/%d", getpid(), fd);
    SCOPED(close_fd) int again = open(path, O_RDWR | O_CLOEXEC);
    if (again < 0)
        checkup_report(checkup, FINDING_PROBLEM, "shared memory",
                       "mount /proc for this PID namespace", "cannot be opened as %s: %m", path);
    else
        checkup_report(checkup, FINDING_OK, "shared memory", NULL,
                       "can be allocated, and opened through /proc");
}

static void check_patching(struct checkup *checkup)
{
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    SCOPED(close_fd) int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    void *code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (code != MAP_FAILED && mprotect(code, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0)
        checkup_report(checkup, FINDING_OK, "patching", NULL, "a program may change its own code");
    else
        checkup_report(checkup, FINDING_PROBLEM, "patching",
                       "turn off systemd's MemoryDenyWriteExecute, or allow execmod in SELinux",
                       "a program may not change its own code: %m");
    if (code != MAP_FAILED)
        munmap(code, size);
}

static bool may_trace_anyone(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(CAP_SYS_PTRACE)].effective & CAP_TO_MASK(CAP_SYS_PTRACE);
}

static void check_attaching(struct checkup *checkup)
{
    SCOPED(free_pointer) char *text = slurp_file("/proc/sys/kernel/yama/ptrace_scope", NULL);
    long scope = text ? strtol(text, NULL, 10) : 0;
    if (scope >= 3)
        checkup_report(checkup, FINDING_LIMIT, "attaching",
                       "set kernel.yama.ptrace_scope lower in /etc/sysctl.d, and reboot",
                       "record -p is forbidden to everyone");
    else if (may_trace_anyone())
        checkup_report(checkup, FINDING_OK, "attaching", NULL, "record -p may reach any process");
    else if (scope > 0)
        checkup_report(checkup, FINDING_LIMIT, "attaching",
                       "use sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`",
                       "record -p lacks ptrace permission");
    else
        checkup_report(checkup, FINDING_OK, "attaching", NULL,
                       "record -p may reach your own processes");
}

static void check_switches(struct checkup *checkup)
{
    struct error err = {0};
    SCOPED(rings_close)
    struct rings *rings =
        rings_open(getpid(), &(struct rings_options){.switches = true, .sample_rate = 1}, &err);
    if (rings) {
        checkup_report(checkup, FINDING_OK, "switches", NULL,
                       "context switches and samples can be recorded");
        return;
    }
    char *fix = strstr(err.message, "); ");
    if (fix)
        fix[1] = '\0';
    checkup_report(checkup, FINDING_LIMIT, "switches", fix ? fix + 3 : "allow perf_event_open",
                   "%s", err.message);
}

// Whatever we start inherits our seccomp filters.
static void check_sandbox(struct checkup *checkup)
{
    struct error err = {0};
    if (!sandbox_allows_recording(getpid(), false, &err))
        checkup_report(checkup, FINDING_PROBLEM, "sandbox", strrchr(err.message, '.') + 2,
                       "a seccomp filter forbids system calls that a recorded program makes");
    else
        checkup_report(checkup, FINDING_OK, "sandbox", NULL,
                       "the runtime's system calls are allowed");
}

static void check_output(struct checkup *checkup)
{
    if (access(".", W_OK) == 0)
        checkup_report(checkup, FINDING_OK, "output", NULL, "this folder can take fluoro.data");
    else
        checkup_report(checkup, FINDING_LIMIT, "output", "name another place with record -o FILE",
                       "this folder cannot take fluoro.data: %m");
}

void check_host(struct checkup *checkup)
{
    check_installation(checkup);
    check_clock(checkup);
    check_shared_memory(checkup);
    check_patching(checkup);
    check_sandbox(checkup);
    check_attaching(checkup);
    check_switches(checkup);
    check_output(checkup);
}
