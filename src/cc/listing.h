// GCC's x86-64 assembly output, as lines that are classified just enough to find functions and
// their profiling hooks. Text between #APP and #NO_APP is the user's, and is never interpreted.
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "cc/policy.h"

enum line_kind {
    LINE_OTHER,
    LINE_FUNCTION,    // the label that opens a function; not that of its .cold part
    LINE_LABEL,       // any other label
    LINE_SECTION,     // a change of section
    LINE_INSTRUCTION, // one that the compiler chose
    LINE_USER,        // inline assembly
    LINE_ENTRY,       // the first line of an entry hook
    LINE_ENTRY_REST,  // its other lines, with a push and a pop of the static chain around it
    LINE_RETURN,      // a return hook
};

struct line {
    const char *text; // without the newline
    uint8_t kind;     // enum line_kind
    // LINE_ENTRY only:
    uint8_t demand;   // enum demand
    bool saves_chain; // the hook keeps a nested function's static chain, r10, on the stack
    bool is_late;     // a call to mcount, after the prologue, where no sled can go
};

struct listing {
    VECTOR(struct line);
    const char *file; // the quoted operand of .file, or NULL
    bool intel;       // the syntax
};

// Whether `text` may hold a hook at all.
bool listing_mentions_hooks(const char *text);
// Cuts `text` into lines in place. The listing points into it.
void listing_parse(struct listing *listing, char *text);

// What follows the mnemonic if `text` is that instruction or directive, or else NULL.
const char *operands_of(const char *text, const char *mnemonic);
// Whether an instruction only marks, pads or traps.
bool is_filler(const char *text);
// A hash of the symbol or section name that `text` starts with.
uint64_t name_hash(const char *text);
