// The shadow stack, checked against the machine's. Each frame keeps its stack pointer and return
// address, which shows the frames that longjmp and exceptions left behind, with no hooks and no
// rewritten return addresses. Guard held, but for stack_reset and the signal_stack functions.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// A call this near to a frame is on that frame's stack: any other has a guard page between.
enum { STACK_REACH = 4096 };

// Lock held. Forgets every frame.
bool stack_reset(struct tracer *tracer, const struct session *session);
void stack_enter(struct tracer *tracer, const struct probe *probe);
// For exit and tail sleds.
void stack_leave(struct tracer *tracer, const struct probe *probe);
// Adds the calls of signal handlers that have already returned.
void stack_replay(struct tracer *tracer, const struct probe *probes, size_t count);

// Whether `above` is known to lie on the same machine stack as `sp`, and so can be read.
bool stack_can_read(const struct tracer *tracer, uintptr_t sp, uintptr_t above);
// Whether a call at `sp` shows that the frame is gone.
bool stack_abandoned(const struct tracer *tracer, const struct frame *frame, uintptr_t sp);

// In a forked child, opens the parent's frames again.
void stack_inherit(struct tracer *tracer, uint64_t now);
// Ends the frames of functions that have become counted, and so lost their exit probes: at the time
// of the change, or else with the timed call that they are making.
void stack_end_untimed(struct tracer *tracer, uint64_t now);
void stack_end_all(struct tracer *tracer, uint64_t now);
// Takes `tracer->stall` out of the open frames' time.
void stack_discount_stall(struct tracer *tracer, uint64_t now);

// The calling thread's alternate signal stack; empty if it has none.
struct signal_stack signal_stack(void);

static inline bool signal_stack_holds(struct signal_stack stack, uintptr_t sp)
{
    return sp >= stack.low && sp < stack.high;
}
