// Finds the arguments that an x86-64 function is seen to read, along the path from its entry that
// takes no branch. Its callers must pass those, whatever the debug information leaves unsaid.
#pragma once

#include "base/cursor.h"
#include "capture/convention.h"

// Zero is none.
struct reads {
    uint32_t registers[2]; // by FETCH_INTEGER_REGISTER or FETCH_FLOAT_REGISTER: a bit for each
    uint64_t stack;        // a bit for each word, from the first argument on the stack
};

struct reads reads_find(struct cursor code);
// The part of a place that is read. Its kind is PLACE_NONE if that is nothing.
struct place reads_narrow(const struct reads *reads, struct place place, uint64_t size);
