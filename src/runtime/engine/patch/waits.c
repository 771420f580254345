// The runtime's part of --waits: notes the system calls in which a thread slept, and who woke it.
//
// Every lock, condition variable and channel that sleeps does so on a futex. A thread that wakes
// one first leaves its id in a table, under the futex's address. Each thread that was woken then
// takes one share of the oldest such wake. Everything here is async-signal-safe and takes no lock.
#include <errno.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <time.h>

#include "runtime/engine/patch/hooks.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"

enum {
    BUCKET_BITS = 7,
    BUCKET_SIZE = 16,
    // A ticket is a count of the row's uses, above the number of threads that may yet claim it.
    SHARES = 0xffff,
    BEING_WRITTEN = SHARES,
    FUTEX_LOCK_PI_MONOTONIC = 13,
    // Either clock has between 1 and 6 ticks to the nanosecond. No thread sleeps and wakes in the
    // first of these times, and a count of its sleeps is renewed after the second.
    SHORTEST_SLEEP = 1 << 12,
    COUNT_LIFETIME = 1 << 20,
};

struct recent_wake {
    _Atomic uint64_t ticket, address, time;
    _Atomic uint32_t waker;
};

static struct recent_wake wakes[1 << BUCKET_BITS][BUCKET_SIZE];

// How often the thread had gone to sleep, when it last asked the kernel.
static __thread __attribute__((tls_model("initial-exec"))) struct {
    uint64_t asked_at;
    uint32_t count;
} sleeps;

static struct recent_wake *bucket_of(uint64_t address)
{
    return wakes[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static uint32_t operation_of(const struct wait_record *call)
{
    return (uint32_t)call->arguments[1] & FUTEX_CMD_MASK;
}

// How many threads the call means to wake.
static uint32_t wanted_wakes(const struct wait_record *call)
{
    switch (operation_of(call)) {
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_WAKE_OP:
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return MIN((uint32_t)call->arguments[2], SHARES - 1U);
    default:
        return operation_of(call) == FUTEX_UNLOCK_PI;
    }
}

static bool is_futex_wait(const struct wait_record *call)
{
    uint32_t operation = operation_of(call);
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
           operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI_MONOTONIC;
}

// Takes a row that is used up, or else the oldest.
static void announce_wake(struct wait_record *call)
{
    struct recent_wake *bucket = bucket_of(call->arguments[0]);
    call->wake = NULL;
    for (int tries = 0; tries < BUCKET_SIZE; tries++) {
        struct recent_wake *row = NULL;
        for (struct recent_wake *at = bucket; at < bucket + BUCKET_SIZE; at++) {
            uint64_t shares = at->ticket & SHARES;
            if (shares != BEING_WRITTEN && (!row || !shares || at->time < row->time))
                row = at;
            if (!shares)
                break;
        }
        uint64_t ticket = row ? row->ticket : BEING_WRITTEN;
        if ((ticket & SHARES) == BEING_WRITTEN ||
            !atomic_compare_exchange_strong(&row->ticket, &ticket, ticket | BEING_WRITTEN))
            continue;
        atomic_store_explicit(&row->address, call->arguments[0], memory_order_relaxed);
        atomic_store_explicit(&row->time, call->start, memory_order_relaxed);
        atomic_store_explicit(&row->waker, (uint32_t)sys(SYS_gettid), memory_order_relaxed);
        call->wake = row;
        call->woken = (ticket | SHARES) + 1;
        // Release: pairs with the first load in claim_wake().
        atomic_store_explicit(&row->ticket, call->woken + wanted_wakes(call), memory_order_release);
        return;
    }
}

// Takes back the shares of the threads that were not there to be woken.
static void settle_wake(const struct wait_record *call)
{
    uint64_t wanted = wanted_wakes(call), woken = (int64_t)call->result < 0 ? 0 : call->result;
    if (!call->wake || woken >= wanted || operation_of(call) == FUTEX_UNLOCK_PI)
        return;
    for (uint64_t ticket = call->wake->ticket;
         (ticket & ~(uint64_t)SHARES) == call->woken && (ticket & SHARES) != BEING_WRITTEN;)
        if (atomic_compare_exchange_weak(&call->wake->ticket, &ticket,
                                         ticket - MIN(wanted - woken, ticket & SHARES)))
            return;
}

// A wake gets its time before it takes effect, so one from before the wait may be the one. It comes
// after all others, the latest first.
static uint64_t rank_of(uint64_t time, uint64_t start)
{
    return time >= start ? time - start : UINT64_MAX - time;
}

static void claim_wake(struct wait_record *call)
{
    struct recent_wake *bucket = bucket_of(call->arguments[0]), *best;
    uint64_t best_ticket = 0;
    do {
        best = NULL;
        call->woken = call->waker = 0;
        for (struct recent_wake *at = bucket; at < bucket + BUCKET_SIZE; at++) {
            uint64_t ticket = at->ticket, time = at->time;
            if (!(ticket & SHARES) || (ticket & SHARES) == BEING_WRITTEN ||
                at->address != call->arguments[0] ||
                (best && rank_of(time, call->start) >= rank_of(call->woken, call->start)))
                continue;
            best = at;
            best_ticket = ticket;
            call->woken = time;
            call->waker = at->waker;
        }
    } while (best && !atomic_compare_exchange_strong(&best->ticket, &best_ticket, best_ticket - 1));
}

static void count_sleeps(uint64_t now)
{
    struct rusage usage;
    bool known = sys(SYS_getrusage, RUSAGE_THREAD, &usage) == 0;
    sleeps.count = known ? (uint32_t)usage.ru_nvcsw : sleeps.count + 1;
    sleeps.asked_at = now;
}

static void submit(const struct wait_record *call, size_t size)
{
    probe_submit(&(struct probe){.kind = SLED_CUSTOM_EVENT,
                                 .record = RECORD_WAIT,
                                 .withheld = FUNCTION_XRAY,
                                 .sp = (uintptr_t)__builtin_frame_address(0),
                                 .data = call,
                                 .size = size});
}

static bool ensure_thread(void)
{
    HOLD_SIGNALS();
    return current_thread || thread_create();
}

bool waits_begin(struct wait_record *call)
{
    enum system_call_class class = system_call_class(call->number);
    bool futex = class == SYSTEM_CALL_FUTEX;
    if (!class || (futex && !is_futex_wait(call) && !wanted_wakes(call)))
        return false;
    // A process that was attached to may have no probe at which to join.
    if (control.request != process.request_taken && ensure_thread())
        probe_settle();
    if (control.owner != OWNER_RECORDER || control.request != process.request_taken)
        return false;
    // An empty record puts the thread in the recording, where it may be needed as a waker. It
    // also ends a call that jumped out and has returned, which would seem to hold this wait.
    if (!current_thread || !current_thread->tracers[0].limit)
        submit(call, 0);
    call->start = clock_read(process.clock);
    if (futex && wanted_wakes(call))
        announce_wake(call);
    if (!futex && call->start - sleeps.asked_at > COUNT_LIFETIME)
        count_sleeps(call->start);
    call->sleeps = sleeps.count;
    return true;
}

// The stack may end at any page. A futex that holds another value is read and not waited for.
static size_t readable_stack(uintptr_t sp)
{
    uintptr_t next_page = (sp | (sys_page_size() - 1)) + 1;
    bool whole =
        next_page - sp >= WAIT_STACK_SIZE || sys(SYS_futex, next_page, FUTEX_WAIT_PRIVATE,
                                                 INT32_MIN + 1, &(struct timespec){0}) == -EAGAIN;
    return whole ? WAIT_STACK_SIZE : next_page - sp;
}

static bool has_slept(struct wait_record *call)
{
    int64_t result = (int64_t)call->result;
    call->woken = call->waker = 0;
    if (system_call_class(call->number) == SYSTEM_CALL_FUTEX) {
        if (!result)
            claim_wake(call);
        return !result || result == -ETIMEDOUT || result == -EINTR;
    }
    uint64_t now = clock_read(process.clock);
    if (now - call->start < SHORTEST_SLEEP)
        return false;
    count_sleeps(now);
    return sleeps.count != call->sleeps;
}

void waits_end(struct wait_record *call)
{
    bool futex = system_call_class(call->number) == SYSTEM_CALL_FUTEX;
    // The count no longer tells whether a later call slept.
    sleeps.asked_at = futex ? 0 : sleeps.asked_at;
    if (futex && wanted_wakes(call))
        settle_wake(call);
    else if (has_slept(call))
        submit(call, sizeof *call + WAIT_RED_ZONE + readable_stack(call->sp));
}
