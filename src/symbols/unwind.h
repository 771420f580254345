// Finds a frame's caller from the call frame information, so that no frame pointer is needed.
//
// libdw runs a function's CFI program to find the rules for an address, which is slow. A rule is
// therefore looked up once, kept by the caller, and applied here to any number of stacks.
#pragma once

#include "symbols/registers.h"
#include "symbols/symbols.h"

// Reads a word of the stack, or returns false.
struct stack_memory {
    bool (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

enum unwind_result {
    UNWIND_CALLER,      // the state is now the caller's, at the return address
    UNWIND_INTERRUPTED, // it is that of the code which a signal interrupted, at its next
                        // instruction
    UNWIND_OUTERMOST,   // there is no caller
    UNWIND_STUCK,       // the state is unchanged, and the caller is unknown
};

struct unwind_rule;

// The rule for an address at link time, or NULL. The caller frees it, before closing the binary.
struct unwind_rule *binary_unwind_rule(struct binary *binary, uint64_t address);
// With no rule, this follows the frame pointer, as code that was made at run time often has one.
enum unwind_result unwind_step(const struct unwind_rule *rule, struct machine_state *state,
                               const struct stack_memory *memory);
// For code that has been called, and has not touched the stack since.
enum unwind_result unwind_leaf(struct machine_state *state, const struct stack_memory *memory);
