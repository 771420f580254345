// A fetch list tells a probe which values to read at a function's entry or exit. The tool compiles
// it from --capture and --trigger-if, so the runtime needs to know nothing about types.
//
// Each fetch starts from a register or the stack pointer, follows up to FETCH_DEPTH pointers, and
// yields a number or a string. What it yields goes into a RECORD_VALUES (format/event.h):
//
//   one word      bits 0-31 the list's id; bits 32-63 one for each fetch that was unreadable
//   for a number  one word
//   for a string  one word with its size and flags, then its bytes, padded to whole words
//
// The first word stands alone if the probe had no registers to read: the call ended by a jump into
// untraced code, or ran in a signal handler that had interrupted another probe.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    FETCH_MOST = 32,        // fetches in a list
    FETCH_MOST_STRINGS = 8, // of those
    FETCH_DEPTH = 6,
    FETCH_STRING_SIZE = 128,
    FETCH_CUT = 1 << 16,  // the string went on past FETCH_STRING_SIZE
    FETCH_NULL = 1 << 17, // the pointer to it was null
    FETCH_MOST_WORDS = 1 + FETCH_MOST + FETCH_MOST_STRINGS * FETCH_STRING_SIZE / 8,
    FETCH_CONDITIONS = 4,
};

enum fetch_base {
    FETCH_INTEGER_REGISTER, // the architecture's Nth for arguments, or at an exit for results
    FETCH_FLOAT_REGISTER,   // likewise; its lowest 64 bits
    FETCH_STACK,            // the address of the first argument that was passed on the stack
};

enum fetch_kind {
    FETCH_UNSIGNED,
    FETCH_SIGNED,
    FETCH_FLOAT,    // of 32 or 64 bits
    FETCH_C_STRING, // up to a NUL, and at most `size` bytes unless that is 0
    FETCH_BYTES,    // as many as the fetch before this one yielded
};

struct fetch {
    uint8_t base, number; // enum fetch_base, and which register
    uint8_t kind;         // enum fetch_kind
    // For each of `loads`, the value becomes what lies at itself plus the next offset. A number's
    // last load takes `size` bytes, and the others take a pointer. A string then starts at the
    // value plus one more offset.
    uint8_t loads;
    uint8_t shift, bits; // the part of a number that counts
    uint16_t size;
    int32_t offsets[FETCH_DEPTH + 1];
};

// A comparison holds if the way in which the two sides relate is among its bits.
enum { FETCH_LESS = 1, FETCH_EQUAL = 2, FETCH_GREATER = 4, FETCH_UNORDERED = 8 };

struct fetch_condition {
    uint8_t fetch;    // the left side, as an index in the list
    uint8_t holds_if; // FETCH_LESS and so on
    uint8_t text_size;
    // The right side, in the form that the fetch yields.
    union {
        uint64_t number;
        char text[FETCH_STRING_SIZE];
    };
};

struct fetch_list {
    uint32_t id; // the recorder's, to find the names and types again
    uint8_t count, condition_count;
    uint16_t most_words; // that its record's payload can take
    struct fetch fetches[FETCH_MOST];
    struct fetch_condition conditions[FETCH_CONDITIONS]; // any one that holds fires the trigger
};

// What probes do for one function, which has FUNCTION_VALUES. The recorder writes it into the arena
// before it gives the function that flag, and never changes it.
struct watch {
    uint64_t trigger_ticks; // its --trigger's threshold, or UINT64_MAX
    struct fetch_list entry, exit;
};

enum { MOST_WATCHES = 256, WATCHES_SIZE = 1 << 20 };
_Static_assert(MOST_WATCHES * sizeof(struct watch) <= WATCHES_SIZE, "they fit their area");

// A number's lowest `bits`, extended. A probe may leave this to the reader.
static inline uint64_t fetch_narrow(const struct fetch *fetch, uint64_t value)
{
    unsigned unused = (64 - fetch->bits) % 64;
    value <<= unused;
    return fetch->kind == FETCH_SIGNED ? (uint64_t)((int64_t)value >> unused) : value >> unused;
}

static inline bool fetch_is_string(const struct fetch *fetch)
{
    return fetch->kind >= FETCH_C_STRING;
}
