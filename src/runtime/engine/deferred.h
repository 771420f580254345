// Signal handlers that land inside a probe. The tracers may be half changed then, so the handler's
// events are noted down, and the thread's next probe replays them in order. Until it does they
// count as lost, which is the truth if the process dies first.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/thread.h"

// For an event that finds the guard up. Returns false, with the guard down, if the probe that
// raised it turns out to have been abandoned by siglongjmp.
bool deferred_add(struct thread *thread, struct probe *probe);
// Lowers the guard and returns true if code running at `sp` cannot be inside that probe.
bool deferred_recover(struct thread *thread, uintptr_t sp);
// Lowers the guard of a probe that is known never to go on.
void deferred_take_over(struct thread *thread);
// Guard held, tracers up to date.
void deferred_replay(struct thread *thread);

static inline bool deferred_pending(const struct thread *thread)
{
    return atomic_load_explicit(&thread->deferred_count, memory_order_relaxed) != 0;
}
