// What the runtime knows of a thread. It is made at the thread's first event, and reused only once
// the kernel says that the thread is gone, since calls can follow every destructor.
#pragma once

#include "runtime/arch/arch.h"
#include "runtime/engine/tracer.h"

#define GATE_CLOSED UINT64_MAX

enum { THREAD_NAME_CHECKS = 3 };

// See counters.h.
struct thread_counts {
    intptr_t *cells;
    uint64_t session_serial; // whose buffers these are
    uint32_t pid;
    uint32_t newest, filled; // the first of its chain of buffers, and the bytes in that
};

struct thread {
    // While the thread is inside a probe, the address of the probe's return address; otherwise 0.
    // A signal handler that finds it set defers its events.
    _Atomic uintptr_t guard;
    _Atomic uint64_t gates[FAST_PATHS]; // each is `gate` if that path is open
    struct tracer tracers[MAX_SESSIONS];

    _Atomic uint64_t gate;    // the value that the tracers are up to date with
    enum fast_path fast_path; // the one that goes with `gate`
    uint32_t pid, tid;
    uintptr_t stack_low, stack_high; // its native stack
    struct thread_counts counts;
    struct probe *_Atomic deferred;
    _Atomic uint32_t deferred_count;
    uint8_t name_checks; // events until it stops checking its name
    bool dying;
    struct thread *next, *previous, *next_dying;
};

extern __thread
    __attribute__((tls_model("initial-exec"), visibility("hidden"))) struct thread *current_thread;

// `on_end` runs in each thread that ends, among its key destructors.
void threads_start(void (*on_end)(void *thread));
// Makes the state of the calling thread, which has none. NULL if it cannot. Signals blocked.
struct thread *thread_create(void);

// The rest need the lock held.

// Enters the calling thread in the books of a forked child, if that is still to be done.
void thread_notice_fork(struct thread *thread);
void thread_mark_dying(struct thread *thread);
// Hands in the buffers of every dying thread that is dead by now. Returns whether there was one.
bool threads_reap_dying(void);
// Of the threads that are inside a probe, the one that acts on the oldest gate; or NULL.
const struct thread *threads_furthest_behind(void);
// The thread's tracer in a running session, or NULL.
struct tracer *thread_tracer(struct thread *thread, const struct session *session);

static inline bool thread_on_native_stack(const struct thread *thread, uintptr_t sp)
{
    return sp >= thread->stack_low && sp < thread->stack_high;
}

static inline void thread_close_gates(struct thread *thread)
{
    for (size_t i = 0; i < FAST_PATHS; i++)
        atomic_store_explicit(&thread->gates[i], GATE_CLOSED, memory_order_relaxed);
}

// The calling thread's id, also where a sandbox forbids asking the kernel.
uint32_t thread_own_id(void);
