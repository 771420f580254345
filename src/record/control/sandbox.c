#include "record/control/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/strings.h"
#include "collect/proc.h"
#include "format/arena.h"
#include "format/system_calls.h"
#include "record/control/filters.h"
#include "record/control/signals.h"

struct system_call {
    const char *name;
    long number, arguments[6];
    bool optional;
};

#define NEEDED(name, ...) {#name, SYS_##name, {__VA_ARGS__}, false},
#define OPTIONAL(name, ...) {#name, SYS_##name, {__VA_ARGS__}, true},
static const struct system_call calls[] = {RUNTIME_SYSTEM_CALLS(NEEDED, OPTIONAL)
                                           // Only for patching.
                                           OPTIONAL(getrusage, RUSAGE_THREAD)
                                               OPTIONAL(mprotect, 0, 0, PROT_READ | PROT_EXEC)
                                           // Only for capturing.
                                           OPTIONAL(process_vm_readv, 0)};

enum {
    CALL_COUNT = COUNT_OF(calls),
    CAPTURING_CALL = CALL_COUNT - 1,
    USUAL_COUNT = CALL_COUNT - 3
};

// Shared with the child that tries the calls, which may be unable to make any other.
struct trial {
    bool confined; // the filters are installed
    size_t next;   // the call that is being tried
    bool forbidden[CALL_COUNT];
};

// With these operands each call succeeds, or fails in one of these ways. Any other error is the
// filter's doing.
static bool reached_kernel(long result)
{
    return result >= 0 || errno == EBADF || errno == EFAULT || errno == EINVAL;
}

// For a child of ours.
static bool confine(const struct filters *filters)
{
    prctl(PR_SET_DUMPABLE, 0); // dying must leave no core file
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (size_t i = 0; i < filters->count; i++)
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filters->items[i]) != 0)
            return false;
    return true;
}

// With nothing to restart, the call fails with EINTR.
static bool allows_restart(const struct filters *filters)
{
    pid_t child = fork();
    if (child == 0) {
        bool allowed = confine(filters) && (syscall(SYS_restart_syscall) >= 0 || errno == EINTR);
        syscall(SYS_exit_group, !allowed);
        __builtin_trap();
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void try_in_child(const struct filters *filters, volatile struct trial *trial)
{
    if (!confine(filters))
        return;
    trial->confined = true;
    for (; trial->next < CALL_COUNT; trial->next++) {
        const struct system_call *call = &calls[trial->next];
        const long *a = call->arguments;
        long result = syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
        trial->forbidden[trial->next] = !call->optional && !reached_kernel(result);
    }
}

// Marks the calls that our own filters, with these on top, forbid. A call that kills the child
// costs another child.
static bool try_calls(const struct filters *filters, bool *forbidden, struct error *err)
{
    struct trial *trial =
        mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        return error_errno(err, "there is no memory to try it in");
    for (; trial->next < CALL_COUNT && !err->kind; trial->next++) {
        trial->confined = false;
        pid_t child = fork();
        if (child == 0) {
            try_in_child(filters, trial);
            syscall(SYS_exit_group, 0);
            __builtin_trap();
        }
        if (child < 0 || waitpid(child, NULL, 0) < 0)
            error_errno(err, "no process can be started to try it in");
        else if (!trial->confined)
            error_set(err, ERR_IO,
                      "its first filters forbid prctl, with which the others would be tried");
        else if (trial->next < CALL_COUNT)
            trial->forbidden[trial->next] = true;
    }
    for (size_t i = 0; i < CALL_COUNT; i++)
        forbidden[i] |= trial->forbidden[i];
    munmap(trial, sizeof *trial);
    return !err->kind;
}

static long filter_count(pid_t tid)
{
    return proc_status(tid, "Seccomp_filters");
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    while (pid > 0 && pid != ancestor)
        pid = (pid_t)proc_status(pid, "PPid");
    return pid == ancestor;
}

// Filters are inherited and never removed, so a process that has as many as its ancestor has the
// same ones. A container's processes all start with those of its first.
static bool shares_our_filters(pid_t pid, long count)
{
    if (count != filter_count(getpid()))
        return false;
    if (count == filter_count(1))
        return true;
    for (pid_t up = getpid(); up > 0 && filter_count(up) == count;
         up = (pid_t)proc_status(up, "PPid"))
        if (descends_from(pid, up))
            return true;
    return false;
}

// Each thread has its own filters. Those that all of them inherited are read once.
static bool try_threads(pid_t pid, bool *forbidden, struct error *err)
{
    SCOPED(vector_free) struct proc_ids threads = proc_threads(pid);
    SCOPED(filters_free) struct filters last = {0};
    long inherited = filter_count((pid_t)proc_status(pid, "PPid"));
    bool tried_inherited = false, tried_ours = false;
    for (size_t i = 0; i < threads.count && !err->kind; i++) {
        pid_t tid = threads.items[i];
        long mode = proc_status(tid, "Seccomp"), count = mode ? filter_count(tid) : 0;
        if (!mode || (count && count == inherited && tried_inherited))
            continue;
        if (mode == SECCOMP_MODE_STRICT) {
            memset(forbidden, true, CALL_COUNT);
            break;
        }
        tried_inherited |= count == inherited;
        if (shares_our_filters(pid, count)) {
            tried_ours = tried_ours || try_calls(&(struct filters){0}, forbidden, err);
            continue;
        }
        struct filters filters = {0};
        if (filters_read(tid, &filters, allows_restart, err) && !filters_equal(&filters, &last))
            try_calls(&filters, forbidden, err);
        filters_free(&last);
        last = filters;
    }
    return !err->kind;
}

// Reading a filter stops a thread, which must not stay so if the recorder is stopped just then.
static bool try_threads_in_child(pid_t pid, bool *forbidden, struct error *err)
{
    struct verdict {
        bool tried, forbidden[CALL_COUNT];
        struct error err;
    } *verdict =
        mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (verdict == MAP_FAILED)
        return error_errno(err, "there is no memory to try it in");
    pid_t child = fork();
    if (child == 0) {
        signals_stand_apart();
        verdict->tried = try_threads(pid, verdict->forbidden, &verdict->err);
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    bool tried = verdict->tried;
    memcpy(forbidden, verdict->forbidden, CALL_COUNT);
    *err = verdict->err;
    munmap(verdict, sizeof *verdict);
    return tried || (!err->kind && error_set(err, ERR_IO, "no process could be run to try it in"));
}

// `chosen` may be NULL, for all. The caller frees the list.
static char *list_calls(const bool *chosen)
{
    char *list = xstrdup("");
    const char *last = "";
    for (size_t i = 0; i < (chosen ? CALL_COUNT : USUAL_COUNT); i++) {
        if ((chosen && !chosen[i]) || strcmp(calls[i].name, last) == 0)
            continue;
        string_append(&list, "%s%s", *list ? ", " : "", last = calls[i].name);
    }
    return list;
}

uint32_t sandbox_safe_filters(void)
{
    long count = filter_count(getpid());
    pid_t child = count ? fork() : -1;
    if (child == 0) {
        confine(&(struct filters){0});
        mprotect(NULL, 0, PROT_READ | PROT_WRITE | PROT_EXEC);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0 ? (uint32_t)count : 0;
}

char *sandbox_needs(void)
{
    return list_calls(NULL);
}

uint32_t sandbox_own_filters_for_capture(void)
{
    bool forbidden[CALL_COUNT] = {0};
    bool allowed = try_threads(getpid(), forbidden, IGNORE_ERROR) && !forbidden[CAPTURING_CALL];
    return allowed ? (uint32_t)filter_count(getpid()) : 0;
}

bool sandbox_allows_recording(pid_t pid, unsigned extras, struct error *err)
{
    bool forbidden[CALL_COUNT] = {0};
    struct error cause = {0};
    bool tried = try_threads_in_child(pid, forbidden, &cause);
    if (!(extras & SANDBOX_PATCHING))
        memset(forbidden + USUAL_COUNT, false, CAPTURING_CALL - USUAL_COUNT);
    forbidden[CAPTURING_CALL] &= (extras & SANDBOX_CAPTURING) != 0;
    SCOPED(free_pointer) char *list = list_calls(tried ? forbidden : NULL);
    if (!tried)
        return error_set(err, ERR_IO,
                         "process %d has a seccomp filter that might kill it once it records, and "
                         "the filter cannot be checked: %.300s. "
                         "Run fluoro as root outside any sandbox, or inside the process's own "
                         "container. The filter has to allow %s",
                         pid, cause.message, list);
    return !*list ||
           error_set(
               err, ERR_IO,
               "process %d has a seccomp filter that forbids system calls which recording needs, "
               "so it was left alone. Allow %s",
               pid, list);
}
