// Calls that end in a jump to code with no exit probe, such as `return usleep(n)`.
//
// Such a call lasts until that code returns. No return address is rewritten, so nothing tells of
// that moment, and it can only be bounded: the frame stays open, with FRAME_JUMPED_OUT, until the
// thread's next event shows that it is gone. The caller may compute or sleep for long before that
// event, so the jump is also published in the thread's buffer, where a recorder that sees the
// thread back in its caller notes the time (struct arena_buffer). Guard held.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// The top frame has reached its tail sled, and the target is not known to be timed.
void jump_begin(struct tracer *tracer, const struct probe *probe);
// Given the thread's next event, ends the calls that have returned since they jumped out.
void jumps_settle(struct tracer *tracer, const struct probe *probe);
// Ends the top frame, which has jumped out, at `now` or when the recorder found it over.
void jump_end(struct tracer *tracer, uint64_t now);
// A jump is published while its frame is the top one. The fast path pushes nothing meanwhile.
void jump_publish(struct tracer *tracer, uint64_t now);
void jump_withdraw(struct tracer *tracer);

static inline bool jump_is_open(const struct tracer *tracer)
{
    return frame_flags(tracer->top) & FRAME_JUMPED_OUT;
}
