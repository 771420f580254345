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
    WORD_TAIL,    // an exit by a jump, under XRay's convention
    WORD_UNWOUND, // an exit that never ran: the frame was found abandoned
    WORD_SUSPEND, // the frame's fiber was switched out
    WORD_BOUNDED, // an exit that came at or before this time: the call had jumped to untraced code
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

// A WORD_RECORD is followed by as many payload words as its size says, so unknown types can be
// skipped. Every buffer opens with RECORD_TIME.
enum record_type {
    RECORD_TIME,     // no payload; its lower half is the upper half of the times that follow
    RECORD_STACK,    // the depth; then, for the innermost frames from outer to inner, id and start
    RECORD_GAP,      // events were lost before this; RECORD_STACK follows
    RECORD_RESUME,   // id, ticks already run or 0: a frame opens and counts no call
    RECORD_ARGUMENT, // the first integer argument of the call just entered
    RECORD_STALL,    // ticks that the thread just spent in the runtime's own waits
    RECORD_MARK,     // value, size in bytes, then the bytes; so are the next two
    RECORD_CUSTOM,
    RECORD_TYPED,
    RECORD_CPU,    // no payload; its lower half is the processor that the events after it ran on
    RECORD_VALUES, // what a fetch list read for the innermost call: see fetch.h
    // Precedes a RECORD_STACK. It holds the RECORD_ARGUMENT and RECORD_VALUES of the listed frames,
    // each with the frame's place in that list for a time.
    RECORD_STACK_VALUES,
    RECORD_JUMP,      // no payload: the innermost call jumps to untraced code
    RECORD_WAIT = 14, // as RECORD_MARK, and its bytes are those of wait_record.h
};

enum { RECORD_TYPE_SHIFT = 24, RECORD_MAX_WORDS = (1 << RECORD_TYPE_SHIFT) - 1 };

static inline uint64_t record_make(enum record_type type, uint32_t words, uint64_t time)
{
    return word_make(WORD_RECORD, (uint32_t)type << RECORD_TYPE_SHIFT | words, time);
}

static inline enum record_type record_type(uint64_t word)
{
    return (enum record_type)(word_id(word) >> RECORD_TYPE_SHIFT);
}

static inline uint32_t record_words(uint64_t word)
{
    return word_id(word) & RECORD_MAX_WORDS;
}
