// Changes of tier for a recorder that may not write to the process. It leaves them in a buffer of
// the arena and raises arena_process.tiers_asked; the next probe to take the slow path makes them.
// The first request finds no buffer, and is answered by taking one.
#pragma once

#include "runtime/engine/tracer.h"

static inline bool tiers_asked(const struct session *session)
{
    return atomic_load_explicit(&session->row->tiers_asked, memory_order_relaxed) !=
           atomic_load_explicit(&session->row->tiers_answered, memory_order_relaxed);
}

// Guard held.
void tiers_answer(struct tracer *tracer);
