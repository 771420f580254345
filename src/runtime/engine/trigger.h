// --trigger: tells the recorder of a call that took too long, and pins the call's history in the
// flight ring until the recorder has copied it. The thread never waits: when the mailbox is full,
// the shortest call there gives way.
#pragma once

#include "runtime/engine/tracer.h"

// Guard held, after the frame's exit has been written.
void trigger_check(struct tracer *tracer, const struct frame *frame, uint64_t now, bool fired);
