// Coroutines that take turns on one machine stack, which is copied out and in at each switch, as
// greenlet and libco do.
//
// To the shadow stack, such a switch looks like a longjmp: frames are found abandoned. So they are
// kept aside, and put back if an event fits them and not the frames that are open, and their return
// addresses are on the stack again. The first time that happens proves that the thread copies
// stacks. From then on, abandoned frames count as suspended, and every event is checked. Until
// then only a limited number of events are, so programs that merely throw pay for it once.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// Guard held. Makes the current stack's frames those of the coroutine that the event is in.
void copies_follow(struct tracer *tracer, const struct probe *probe);
// Lock held. Takes over a suspended stack whose memory another coroutine has begun to use.
void copies_keep(struct copies *copies, struct stack *stack);
// Lock held.
void copies_reset(struct copies *copies);

// Whether every event has to take the slow path.
static inline bool copies_watched(const struct copies *copies)
{
    return copies->proven || (copies->first && copies->patience);
}
