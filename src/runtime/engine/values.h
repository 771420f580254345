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

enum { STASH_WORDS = 1015, STASH_SHORTCUTS = 8 };

// Follows each call's words in the stash.
struct stash_label {
    uintptr_t sp;
    uint32_t id;
    uint16_t words, type; // enum record_type
    uint64_t sequence;    // of the buffer that the words went to
};

// A function whose one value is an argument register, which the x86-64 trampolines capture by
// themselves. They give its frame FRAME_VALUES and no other flag.
struct stash_shortcut {
    _Alignas(8) uint32_t id_word;
    uint16_t list, argument;
};

struct value_stash {
    struct stash_shortcut shortcuts[STASH_SHORTCUTS]; // by id
    uint64_t used;
    uint64_t words[STASH_WORDS];
};

// As the tracer is bound to another session, or to none.
void values_forget_session(struct tracer *tracer);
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
