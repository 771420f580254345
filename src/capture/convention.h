// The calling conventions: where a caller leaves each argument, and where a result comes back.
// They follow the System V ABI for x86-64 and the AAPCS64.
#pragma once

#include "capture/types.h"
#include "format/fetch.h"

enum place_kind {
    PLACE_NONE,      // nothing can be read; `why_not` says why
    PLACE_REGISTERS, // each eight bytes of the value are in one of `parts`
    PLACE_STACK,     // at `offset` from the first argument on the stack
};

struct place {
    enum place_kind kind;
    struct {
        bool present;
        uint8_t base, number; // as in struct fetch
    } parts[2];
    int32_t offset;
    bool indirect; // the place holds the value's address
    const char *why_not;
};

// The state of handing out registers and stack to one function's arguments.
struct convention {
    uint16_t machine; // EM_X86_64 or EM_AARCH64
    bool rust;        // only Rust's scalars and slices are passed as C's are
    unsigned integers, floats, stack;
    bool lost; // a type's passing was not known, so no later argument's place is
};

// Call this first, since a large result takes an argument's register for its address.
struct place convention_result(struct convention *convention, struct type *type);
// Then this, for each parameter in order.
struct place convention_argument(struct convention *convention, struct type *type);

// Finds which argument register DWARF's register `number` is, if any.
bool convention_register(uint16_t machine, uint64_t number, uint8_t *base, uint8_t *index);
// How many integer registers take arguments.
unsigned convention_integer_registers(uint16_t machine);
