// The counted tier: one increment at a function's entry, in memory that the recorder shares.
//
// Each thread has a counter of its own for each counted function that it has called, in a buffer of
// the arena, so the increment needs no lock and outlives the process. The function's stub
// (format/sled_x86_64.h) finds it through the thread's cells, which are indexed by
// function_state.counter. A cell holds the distance from `spare` to the counter.
//
// A cell of 0 therefore leads to `spare` itself, which is negative, and a negative result sends the
// stub down the slow path, to counters_add(). That covers every unusual case with no further check:
// a new thread starts with cells that are all 0, fork wipes them, and so does the end of a session.
//
// The stub holds no guard, so the memory of a counter stays mapped for the life of the process.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

struct thread_counters {
    const intptr_t *cells;
    int64_t spare;
};

static inline bool probe_is_counted(const struct probe *probe, const struct tracer *tracer)
{
    return probe->id_word & SLED_COUNTED && tracer->session->traits->wants == FUNCTION_RECORDED;
}

// Tells a recorder where the stubs find a thread's struct thread_counters.
void counters_start(void);
// Guard held. Counts a call of a function, in the calling thread.
void counters_add(struct tracer *tracer, uint32_t id);
// Guard held. Notes the time, as the calling thread is ending.
void counters_thread_ends(struct tracer *tracer);
// Lock held. Hands in the counters of a dead thread, and readies its state for another.
void counters_hand_in(struct thread *thread);
// Lock held. Sends every thread's next counted call down the slow path, as a session has stopped.
void counters_forget(void);
// For a forked child whose kernel has not wiped the cells.
void counters_forget_own(void);
