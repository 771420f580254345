// A tracer is one thread's share of one session: its shadow stack, and the buffer that it fills.
// Only its thread uses it, with the guard held. Which buffers it holds changes only under the
// lock, so that another thread can hand them in once this one is dead.
//
// A signal handler can leave by siglongjmp from between any two instructions outside the lock, so
// every change is made in an order that leaves the tracer usable if it stops halfway.
#pragma once

#include "runtime/engine/session.h"

// Set in a frame's id when `flags`, `links` and `earlier` mean something. No sled's id has it, so
// the frame's exit takes the slow path.
#define FRAME_MARKED 0x10000000U

enum { MAX_TAIL_LINKS = 64, UNTRACED_BITS = 5, UNTRACED_HASH = 0x61c88647 };

enum frame_flags {
    FRAME_TAIL = 1,       // has jumped to a traced function, whose entry comes next
    FRAME_LINKED = 2,     // its end is its parent's too
    FRAME_FILTERED = 4,   // too deep to be logged
    FRAME_LOST = 8,       // there was no room for its node
    FRAME_SIGNAL = 16,    // the first on an alternate signal stack
    FRAME_RESUMED = 32,   // `earlier` is how long it ran before
    FRAME_INHERITED = 64, // it began in the parent process
    FRAME_ARGUMENT = 128, // its entry has an argument
    FRAME_TRIGGER = 256,
    FRAME_REPLAYED = 512,    // its machine frame is already gone
    FRAME_CUT = 1024,        // it lost its exit probe, so its duration is unknown
    FRAME_VALUES = 2048,     // it has values to capture: see values.h
    FRAME_FIRED = 4096,      // a condition held at its entry
    FRAME_JUMPED_OUT = 8192, // see stacks/jumps.h
    FRAME_CALLBACK = 16384,  // its parent has jumped out
    FRAME_HIDDEN = FRAME_FILTERED | FRAME_LOST,
};

struct frame {
    uintptr_t sp, return_address;
    union {
        struct trie_node *node;
        uint64_t start;
    };
    uint32_t id;
    uint16_t flags;
    uint16_t links; // tail calls that led to it
    union {
        uint64_t earlier;
        uint64_t position; // under a minimum time: where its entry ends in the thread's events
    };
};

struct signal_stack {
    uintptr_t low, high;
};

// The shadow of one machine stack. frames[0] is no call: it stands just above the last root.
struct stack {
    struct frame *frames;
    uint32_t capacity;
    uint32_t depth;        // while it is suspended
    uint32_t signal_depth; // of its FRAME_SIGNAL, or 0
    bool announced;        // makecontext started it
    struct signal_stack signal;
    struct stack *left, *right; // see fibers.c
};

// See stacks/copies.h.
struct copies {
    struct stack *first, *last;
    uint32_t count;
    uint32_t patience; // events to check before giving up on a proof
    uint32_t tries;    // copies that were looked at since one last fitted
    bool proven;
};

struct trie_entry {
    uint64_t key; // 0: free
    union {
        struct trie_node *node;
        uint64_t value;
    };
};

struct tracer {
    // The trampolines use these, down to `stash`.
    struct frame *top;
    struct frame *limit;    // the fast path pushes nothing on this frame, or on any if it is NULL
    uintptr_t reach;        // a call this near to the top frame is on the same stack
    uintptr_t fiber_return; // see arch_fiber_return()
    struct arena_buffer *buffer;
    uint32_t filled; // our own copy, since the arena is not trusted
    uint32_t room;   // a word may start below this; 0 with no buffer
    uint32_t time_high;
    uint32_t histogram_count;
    struct trie_entry *table;
    uint64_t table_mask;                 // in bytes
    uint64_t **histograms;               // each points at the word before a histogram's counts
    const volatile uint32_t *cpu_source; // the thread's processor; or `cpu`, if nobody cares
    uint32_t cpu;                        // what that held at the last RECORD_CPU
    uint32_t sequence;                   // of the next buffer
    uint64_t min_ticks;                  // the session's
    bool jumps_end_calls;                // XRay's convention
    uintptr_t untraced[1 << UNTRACED_BITS][2]; // functions with no sleds that have been jumped to
    struct frame *usual_limit;
    struct value_stash *stash; // see values.h; it stays with the thread's record

    struct session *session; // valid only while the thread has seen the current gate
    uint64_t session_serial;
    uint32_t pid;
    struct thread *thread;
    uint64_t serial; // the thread's number in the arena

    struct stack *stack, native;
    uintptr_t embedded_low, embedded_high; // around the fibers that lie in the native stack
    struct copies copies;
    const uintptr_t *unbound; // see TAIL_UNBOUND
    uint64_t unbound_time;
    const struct registers *returning; // set during an exit probe, for the result

    uint32_t current;  // the index of `buffer`
    uint32_t previous; // a trie's earlier buffers, or the one that a flight tracer keeps back
    uint32_t patience; // events to lose before asking again for a buffer
    uint32_t queued;   // arena_process.queued when it last asked in vain
    uint32_t table_count, histogram_capacity;
    bool gap;                  // events have been lost since the last one written
    bool unsure;               // an event may have been written without its frame moving
    uint64_t forked_at;        // until the child's first buffer
    uint64_t stall;            // ticks spent waiting, not yet accounted for
    _Atomic uint64_t deferred; // our share of arena_process.deferred
};

static inline uint32_t frame_id(const struct frame *frame)
{
    return frame->id & ~FRAME_MARKED;
}

static inline uint16_t frame_flags(const struct frame *frame)
{
    return frame->id & FRAME_MARKED ? frame->flags : 0;
}

static inline void frame_mark(struct frame *frame, uint16_t flags)
{
    if (!(frame->id & FRAME_MARKED))
        frame->flags = frame->links = 0;
    frame->flags |= flags;
    signal_fence();
    frame->id |= FRAME_MARKED;
}

// Lock held. Binds the tracer to `session`, which may be NULL, and forgets any other without
// touching its memory. Returns true if the tracer keeps its frames from before a fork.
bool tracer_bind(struct tracer *tracer, struct thread *thread, struct session *session);
// Lock held. Gives up the tracer's buffers: for good if its thread is `dead`.
void tracer_hand_in(struct tracer *tracer, bool dead);
// Gives up the buffers of a thread that is ending, and may yet need another.
void tracer_hand_in_early(struct tracer *tracer);
// Lock held. Saves a new thread's first event from taking the lock, if it can.
void tracer_take_first_buffer(struct tracer *tracer);
// Moves on to a buffer with room for `needed` bytes, which only a lossless trace waits for. On
// failure an event tracer is left with no buffer, and a trie with the one that it had.
//
// The buffer begins by `event_time`, since a trigger keeps only those that began before its call's
// end.
bool tracer_refill(struct tracer *tracer, uint32_t needed, uint64_t event_time);

static inline void tracer_commit(struct tracer *tracer, uint32_t filled)
{
    signal_fence();
    tracer->filled = filled;
    // Release: pairs with a reader's acquire, which therefore copies only whole records.
    atomic_store_explicit(&tracer->buffer->filled, filled, memory_order_release);
}

static inline void tracer_lose(struct tracer *tracer, uint64_t events)
{
    atomic_fetch_add_explicit(&tracer->session->row->lost_events, events, memory_order_relaxed);
}

static inline void tracer_count_filtered(struct tracer *tracer)
{
    if (tracer->buffer)
        tracer->buffer->filtered_calls++;
    else
        atomic_fetch_add(&tracer->session->row->filtered_calls, 1);
}
