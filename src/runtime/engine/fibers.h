// Programs that switch stacks. Each machine stack has its own shadow, and suspended ones wait in
// their session, since any thread may resume them.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// Guard held. Switches the tracer to the stack that the event is on, which an entry may start.
// Returns false if there is none.
bool fibers_follow(struct tracer *tracer, const struct probe *probe);

// Lock held.
void fiber_free(struct stack *stack);
void fibers_free(struct session *session);
