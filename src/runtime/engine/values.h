// --capture and --trigger-if, in a probe: runs the function's fetch lists (format/fetch.h) and
// writes what they read as RECORD_VALUES, just after the call's entry and just before its exit.
//
// A long call's entry may be overwritten in the flight ring, and a fiber's may lie in another
// stretch. So the values of open calls are also kept aside, and written again as such a call ends.
// They and --arg's arguments also go with the stack that opens each flight buffer.
// Guard held.
#pragma once

#include "runtime/engine/probe.h"
#include "runtime/engine/tracer.h"

// The watch of a function with these flags, or NULL.
const struct watch *values_watch(struct session *session, uint16_t flags);
// For the top frame, which has just been entered. Returns whether a condition holds.
bool values_enter(struct tracer *tracer, const struct frame *frame, const struct probe *probe);
// For the top frame, before its exit is written. Returns whether a condition holds for the call.
bool values_leave(struct tracer *tracer, const struct frame *frame, enum word_kind kind,
                  uint64_t now);
// For a frame with FRAME_ARGUMENT: after its entry is written, and after its exit is.
void values_keep_argument(struct tracer *tracer, const struct frame *frame, uint64_t argument);
void values_drop_argument(struct tracer *tracer, const struct frame *frame);
// The most words that a RECORD_STACK_VALUES can take now, with its own.
uint32_t values_room_for_stack(const struct tracer *tracer);
// Writes the payload of one for these frames, the latest call first. Returns its size in words.
uint32_t values_of_stack(const struct tracer *tracer, const struct frame *frames, uint32_t count,
                         uint64_t *words);
