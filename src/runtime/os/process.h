// The runtime's state in this process, and the one lock that guards all of its cold work.
//
// The lock is held with signals blocked, so no handler can meet it in its own thread. Nobody waits
// for the recorder's buffers while holding it. Whatever it guards that another thread could have
// left half changed at a fork lies in `page`, which the child finds zeroed.
#pragma once

#include "format/control.h"
#include "runtime/os/sys.h"

enum { HEAP_CLASSES = 11, MAX_SESSIONS = 2 };

struct probe;
struct thread;
struct session;

struct process_page {
    _Alignas(SYS_MAX_PAGE_SIZE) struct control_page shared;
    _Atomic uint32_t pid; // 0 in a child that has not yet noticed its fork
    uint64_t forked_at;   // by process.clock, if fork() made this process; otherwise 0

    _Alignas(64) _Atomic uint32_t lock;
    _Atomic uint32_t lock_waiters;
    // Threads that count on the seccomp filters as they are: in a call, or with signals to unblock.
    _Atomic int32_t in_kernel;
    _Atomic bool filter_overdue; // a filter was installed before they had all finished
    void *heap_free[HEAP_CLASSES];
    char *heap_next, *heap_end;
    intptr_t *cells; // see counters.c
    uint32_t cells_left;
    struct thread *threads;            // a ring of all those not known to be dead
    struct thread *dying, *dying_last; // a queue of those whose destructor has run
    struct thread *spare_threads;      // ready for reuse
    struct session *_Atomic retired;   // stopped, and perhaps still touched by a straggler
};

struct process {
    bool started;
    size_t page_size;
    char **arguments, **environment;
    bool secure; // set-uid or the like: the environment is not to be trusted
    uintptr_t main_stack_low, main_stack_high;
    uint32_t generation;      // the upper half of the gate
    uint64_t request_taken;   // the last control.request that was acted on
    _Atomic uint64_t left_at; // its second, if it was to leave and sites may still be on; or 0
    // A recording and an XRay log can run side by side. Each thread has a tracer for either.
    struct session *_Atomic sessions[MAX_SESSIONS];
    uint32_t clock; // that of the latest session
    _Atomic bool recording_builds_trie;
    // Sees each event of the slow path before the sessions do, with no guard held.
    void (*_Atomic observer)(struct probe *);
    uint16_t observed; // sessions with these `wants` take no fast path
};

#pragma GCC visibility push(hidden)
extern struct process process;
extern struct control control;
// The trampolines read the gate here.
extern struct process_page page;
#pragma GCC visibility pop

// Each returns the signal mask that its partner restores.
uint64_t signals_block(void);
void signals_restore(const uint64_t *mask);
// Whether the thread is between those two, and a seccomp filter has kept it from blocking anything.
// A probe that finds it so is in a signal handler, and must not ask for the lock.
extern __thread
    __attribute__((tls_model("initial-exec"), visibility("hidden"))) volatile uint32_t exposures;
static inline bool signals_exposed(void)
{
    return exposures;
}

uint64_t process_lock(void);
void process_unlock(const uint64_t *mask);
#define HOLD_SIGNALS() \
    SCOPED(signals_restore) __attribute__((unused)) uint64_t mask_ = signals_block()
#define HOLD_LOCK() SCOPED(process_unlock) __attribute__((unused)) uint64_t held_ = process_lock()

// The same under HOLD_SIGNALS, for paths that every thread takes: it saves two system calls.
int process_lock_alone(void);
void process_unlock_alone(const int *unused);
#define HOLD_LOCK_ALONE() \
    SCOPED(process_unlock_alone) __attribute__((unused)) int held_ = process_lock_alone()

// Lock held. Keeps a recorder's hands off the sleds, the flags and `control`. May be nested. Waits
// for two leases at most, whatever has become of the recorder.
int patching_lock(void);
void patching_unlock(const int *unused);
#define HOLD_PATCHING() \
    SCOPED(patching_unlock) __attribute__((unused)) int patching_ = patching_lock()

// Lock held. Sends every thread's next event down the slow path.
void gate_advance(void);

// Whether the caller is a child that has not been noticed. False if it may not ask.
bool process_is_another(void);
// For kernels and emulators without MADV_WIPEONFORK. Not for a child that shares its parent's
// memory.
void process_wipe_if_forked(void);

// The value of an environment variable as the process began; NULL if unset or untrusted.
const char *process_variable(const char *name);
