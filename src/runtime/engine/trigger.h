// --trigger: tells the recorder of a call that took too long, and pins the flight buffers until it
// has copied them.
#pragma once

#include "runtime/engine/tracer.h"

// Guard held, after the frame's exit has been written.
void trigger_check(struct tracer *tracer, const struct frame *frame, uint64_t now);
