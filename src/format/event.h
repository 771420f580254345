// Events as the runtime writes them into a buffer: 64-bit words, each committed whole.
//
//   bits 0-31   the lower half of the time, in ticks
//   bits 32-59  a function id, or for WORD_RECORD its type and size
//   bits 60-63  the kind
//
// Exits carry their function's id, and in a recording they always end the innermost frame.
#pragma once

#include <stdint.h>

enum word_kind {
    WORD_ENTER,
    WORD_EXIT,
    WORD_TAIL,    // an exit by a jump
    WORD_UNWOUND, // an exit that never ran: the frame was found abandoned
    WORD_SUSPEND, // the frame's fiber was switched out
    WORD_RECORD = 15,
};

enum { WORD_KIND_SHIFT = 60, WORD_ID_BITS = 28, WORD_ID_MASK = (1 << WORD_ID_BITS) - 1 };

static inline uint64_t word_make(enum word_kind kind, uint32_t id, uint64_t time)
{
    return (uint64_t)kind << WORD_KIND_SHIFT | (uint64_t)id << 32 | (uint32_t)time;
}

static inline enum word_kind word_kind(uint64_t word)
{
    return (enum word_kind)(word >> WORD_KIND_SHIFT);
}

static inline uint32_t word_id(uint64_t word)
{
    return (uint32_t)(word >> 32) & WORD_ID_MASK;
}
