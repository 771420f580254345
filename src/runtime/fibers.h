// Programs that switch stacks. Each machine stack has its own shadow, and suspended ones wait in
// their session, since any thread may resume them.
#pragma once

#include "runtime/lane.h"
#include "runtime/probe.h"

// Guard held. Switches the lane to the stack that the event is on, which an entry may start.
// Returns false if there is none.
bool fibers_follow(struct lane *lane, const struct probe *probe);

// Lock held.
void fiber_free(struct stack *stack);
void fibers_free(struct session *session);
