#include "runtime/engine/confinement.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/probe.h"
#include "runtime/os/clock.h"
#include "runtime/os/sandbox.h"

#ifdef __x86_64__
enum { CAN_FORBID_COUNTER = true }; // strict mode does that too
#else
enum { CAN_FORBID_COUNTER = false };
#endif

// Address space for a process that will get no more. It is committed as it is used.
enum { SPARE_BUFFERS = 32 << 20, SPARE_HEAP = 32 << 20 };

struct request {
    bool filters, strict, all_threads, forbids_counter;
    const struct sock_fprog *program; // NULL in strict mode
};

static struct request understand(long number, const long arguments[6])
{
    int operation = (int)arguments[0];
    bool by_prctl = number == SYS_prctl && operation == PR_SET_SECCOMP;
    bool strict = by_prctl ? arguments[1] == SECCOMP_MODE_STRICT
                           : number == SYS_seccomp && operation == SECCOMP_SET_MODE_STRICT &&
                                 !(int)arguments[1] && !arguments[2];
    bool filter = by_prctl ? arguments[1] == SECCOMP_MODE_FILTER
                           : number == SYS_seccomp && operation == SECCOMP_SET_MODE_FILTER;
    bool counter =
        number == SYS_prctl && operation == PR_SET_TSC && (int)arguments[1] == PR_TSC_SIGSEGV;
    // Libraries ask what the kernel can do by passing no program.
    return (struct request){.filters = strict || (filter && arguments[2]),
                            .strict = strict,
                            .all_threads =
                                filter && !by_prctl && arguments[1] & SECCOMP_FILTER_FLAG_TSYNC,
                            .forbids_counter = CAN_FORBID_COUNTER && (strict || counter),
                            .program = filter ? (const struct sock_fprog *)arguments[2] : NULL};
}

// A futex that waits for no time tells whether its word can be read.
static bool is_readable(const void *start, size_t size)
{
    uintptr_t at = (uintptr_t)start & -sys_page_size();
    for (size += (uintptr_t)start - at; size; size -= MIN(size, sys_page_size())) {
        if (!at || sys(SYS_futex, at, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0}) == -EFAULT)
            return false;
        at += sys_page_size();
    }
    return true;
}

static bool can_copy(const struct sock_fprog *program)
{
    return !program ||
           (is_readable(program, sizeof *program) && program->len && program->len <= BPF_MAXINSNS &&
            is_readable(program->filter, program->len * sizeof *program->filter));
}

static void note_fault(enum arena_fault fault)
{
    HOLD_LOCK();
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (process.sessions[i])
            atomic_fetch_or(&process.sessions[i]->view.header->faults, fault);
}

// Gets what the filter is about to put out of reach. Returns whether it limits the recording.
static bool prepare_for(filter_set filter)
{
    enum { WRITABLE = PROT_READ | PROT_WRITE };
    enum { PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };
    bool maps = FILTERS_ALLOW(filter, SYS_mmap, 0, ARENA_SEGMENT_SIZE, WRITABLE, PRIVATE, -1);
    bool grows = maps &&
                 FILTERS_ALLOW(filter, SYS_mremap, 0, SYS_MAX_PAGE_SIZE, ARENA_SEGMENT_SIZE,
                               MREMAP_MAYMOVE) &&
                 FILTERS_ALLOW(filter, SYS_mprotect, 0, ARENA_SEGMENT_SIZE, WRITABLE);
    HOLD_LOCK();
    sessions_notice_fork();
    if (!maps)
        sys_reserve(SPARE_HEAP);
    for (size_t i = 0; !grows && i < MAX_SESSIONS; i++)
        if (process.sessions[i])
            pool_reserve(process.sessions[i], SPARE_BUFFERS);
    return !grows || !FILTERS_ALLOW(filter, SYS_rt_sigprocmask, 0);
}

static bool is_timed(void)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (process.sessions[i] && process.sessions[i]->config.mode != ARENA_COUNT)
            return true;
    return false;
}

// Returns whether a session times calls, and will go on by the kernel's clock.
static bool leave_counter(void)
{
    HOLD_LOCK();
    bool timed = is_timed();
    clock_avoid_counter(timed);
    probes_reconfigure();
    return timed;
}

// Nothing here needs a system call, so the kernel checks the program before it is read.
static long call_unrecorded(const struct request *request, long result)
{
    if (result != -1 && request->filters) {
        filter_set filter = filters_copy(request->program);
        filters_enforce(filter, request->all_threads);
        sandbox_bequeath(filter);
    }
    if (result != -1 && request->forbids_counter)
        clock_avoid_counter(false);
    return result;
}

long confinement_call(long number, const long arguments[6], long (*call)(long, const long[6]))
{
    struct request request = understand(number, arguments);
    if (!request.filters && !request.forbids_counter)
        return call(number, arguments);
    if (probes_idle() || probe_interrupted() || signals_exposed())
        return call_unrecorded(&request, call(number, arguments));
    if (!can_copy(request.program))
        return call(number, arguments);

    filter_set filter = request.filters ? filters_copy(request.program) : 0;
    bool limits = filter && prepare_for(filter);
    bool slower = request.forbids_counter && leave_counter();
    if (slower)
        note_fault(FAULT_NO_COUNTER);
    struct filter_change change = filters_enforce(filter, request.all_threads);
    if (request.all_threads)
        sys_await_others();
    long result = call(number, arguments);
    if (result == -1) {
        filters_retract(change);
        return result;
    }
    if (filter)
        sandbox_bequeath(filter);
    if (limits)
        note_fault(FAULT_SANDBOXED);
    return result;
}
