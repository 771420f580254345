// A function's parameters and result, each with the place where a probe can read it.
//
// Probes run before the prologue, so the calling convention gives the places, and the debug
// information only the types. But an optimiser may change the convention of a function whose
// callers it sees all of. Where there is any sign of that, a value is read only from a register
// that the debug information names for it at the very first instruction, and is otherwise refused.
#pragma once

#include "capture/convention.h"
#include "symbols/symbols.h"

struct parameter {
    const char *name; // NULL if it has none
    struct type type;
    struct place place;
};

struct signature {
    uint16_t machine;
    bool typed; // false if there is no debug information for the function
    bool clone; // the compiler made it from another function, and so chose its convention freely
    VECTOR(struct parameter) parameters; // `this` is the first
    struct parameter result;
};

// Of the function at that link-time address. With no debug information it has no parameters.
struct signature signature_read(struct binary *binary, uint64_t address, const char *symbol);
void signature_free(struct signature *signature);
