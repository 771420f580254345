// The slow path: everything that a trampoline does not settle by itself.
#pragma once

#include "format/event.h"
#include "runtime/arch/arch.h"
#include "runtime/os/process.h"

struct thread;

// One event, with all that is needed to act on it later.
struct probe {
    uint8_t kind;                 // enum sled_kind, but never SLED_ENTRY_WITH_ARGUMENT
    uint8_t tail;                 // enum tail_outcome
    uint8_t record;               // the enum record_type of an event with a payload
    uint8_t withheld;             // sessions with these `wants` do not get it
    uint32_t id_word;             // as in the sled
    uintptr_t sp, return_address; // for an event with a payload, the latter is its own place
    uint64_t value;               // an entry's first argument, or an event's type
    uint64_t time;
    union {
        const uintptr_t *slot; // see TAIL_UNBOUND
        const void *data;
    };
    size_t size;
    const struct registers *registers; // NULL if the event is not acted on in its own probe
};

static inline uint32_t probe_id(const struct probe *probe)
{
    return probe->id_word & WORD_ID_MASK;
}

// Called by the slow trampolines.
void probe_dispatch(const struct registers *registers, enum sled_kind kind);
// Shows an event to the observer, and then submits it.
void probe_offer(struct probe *probe);
// Gives an event to the running sessions.
void probe_submit(struct probe *probe);

// Lock held. Points the sleds at the right trampolines, after the sessions have changed.
void probes_reconfigure(void);
// Lock held. The observer may withhold an event from sessions. It sees all that is meant for those
// whose `wants` are among `observed`, since they take the slow path.
void probes_observe(void (*observer)(struct probe *), uint16_t observed);
// While no session runs, a function's sleds may call this in place of probe_dispatch, with every
// register saved. It returns false to have the event dispatched after all, which it must unless
// probes_idle(). Set it before probes_observe(), and never clear it.
typedef bool direct_observer_t(const struct registers *registers, enum sled_kind kind);
extern __attribute__((visibility("hidden"))) direct_observer_t *_Atomic direct_observer;

// With nothing running, a thread needs no state, unless there is a fork or a request to act on.
// The owner shows a request that another thread has taken, and is still acting on.
static inline bool probes_idle(void)
{
    return !process.sessions[0] && !process.sessions[1] &&
           control.request == process.request_taken && control.owner != OWNER_RECORDER;
}

// Whether the caller is a signal handler that interrupted a probe.
bool probe_interrupted(void);
// Accounts for a stall of the calling thread now, and not at its next slow event.
void probe_settle(void);
// The calling thread is ending, or is ending the process.
void probe_thread_ends(void *argument);
void probe_process_ends(void);
