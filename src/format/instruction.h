// Just enough of an instruction to follow a function's control flow. The runtime needs this while
// it patches, where it can use no library. Whatever is not understood ends the path.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_INSTRUCTION = 15 };

struct instruction {
    uint8_t size;
    bool falls_through; // false too for a call, and for the start of a stack frame
    // A direct jump keeps its distance in `bits` bits, from bit `shift` of the word at byte
    // `field`.
    uint8_t bits, shift, field;
    int64_t distance; // from the instruction's start
};

#if defined(__x86_64__)
#include "format/instruction_x86_64.h"
#elif defined(__aarch64__)
#include "format/instruction_aarch64.h"
#endif
