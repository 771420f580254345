// --capture and --trigger-if, in a probe: runs the function's fetch lists (format/fetch.h) and
// writes what they read as RECORD_VALUES, just after the call's entry and just before its exit.
//
// A long call's entry may be overwritten in the flight ring, and a fiber's may lie in another
// stretch. So the values of open calls are also kept aside, and written again as such a call ends.
// Guard held.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// The watch of a function with these flags, or NULL.
const struct watch *values_watch(struct session *session, uint16_t flags);
// For the frame above the top one, after its entry is written. Returns whether a condition holds.
bool values_enter(struct tracer *tracer, const struct frame *frame, const struct probe *probe);
// For the top frame, before its exit is written. Returns whether a condition holds for the call.
bool values_leave(struct tracer *tracer, const struct frame *frame, enum word_kind kind,
                  uint64_t now);
