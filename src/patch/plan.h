// How to trace the functions of an x86-64 executable or library that has no sleds.
//
// A function is patched by moving a few of its instructions, at its entry and at each exit, to a
// stub that also holds a sled. A jump, called a detour, takes their place. No return address
// changes, so unwinders and exception tables stay valid.
//
// Calls do not move, but for one that comes too soon after the entry to leave room for a jump. The
// detour is then itself a call, which ends where that one did and so pushes the same return
// address.
//
// A plan says what moves and where the detours go, for every function of a file, or why a function
// is refused. No two functions use the same bytes, so any subset of them can be patched. Addresses
// are the file's own, as linked. stubs.h turns a plan into code for one process.
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "format/stubs.h"
#include "symbols/functions.h"

#define REFUSALS(X)                                                                           \
    X(SLEDS, "it has sleds, and needs no patch")                                              \
    X(LOADER, "it is part of the dynamic loader, which the runtime depends on")               \
    X(RUNTIME, "it is part of Fluoro's runtime, or the runtime calls it")                     \
    X(START_UP, "it is the toolchain's start-up code, whose exits are unknown")               \
    X(FOREIGN, "Go, OCaml and Haskell run code on stacks that have no room for a probe")      \
    X(CHANGING_CODE, "its file's code is writable or is relocated as it loads")               \
    X(NO_UNWIND_INFO, "it has no unwind information, which tells where its exits are")        \
    X(NOT_CALLED, "it does not start with a return address on top of the stack")              \
    X(UNDECODABLE, "some of its bytes are data, or instructions that overlap or are unknown") \
    X(UNREACHED, "nothing that is known leads to some of its code")                           \
    X(ENTERED_INSIDE, "other code enters it in the middle, or refers to a place inside it")   \
    X(LEAVES_INSIDE, "it jumps to a place that is not the start of an ordinary function")     \
    X(RUNS_ON, "it runs past its own end")                                                    \
    X(UNKNOWN_TARGETS, "it has an indirect jump whose targets are unknown")                   \
    X(ODD_RETURN, "it switches stacks, returns twice or returns to another place")            \
    X(LIVE_FLAGS, "it takes or returns a value in the flags")                                 \
    X(RED_ZONE, "it shares data below the stack pointer with its caller")                     \
    X(NO_ROOM_AT_ENTRY, "there is no room for a jump at its entry")                           \
    X(NO_ROOM_AT_EXIT, "there is no room for a jump at one of its exits")

enum refusal {
    REFUSAL_NONE,
#define NAME(name, text) REFUSAL_##name,
    REFUSALS(NAME)
#undef NAME
        REFUSAL_COUNT,
    // Nobody means to trace these by a wide pattern, so their refusal goes without saying.
    REFUSAL_LAST_EXPECTED = REFUSAL_START_UP,
};

enum { LONG_JUMP_SIZE = 5, SHORT_JUMP_SIZE = 2 };

enum move_kind {
    MOVE_COPY,     // works anywhere once its rip-relative operand, if any, is adjusted
    MOVE_JUMP,     // a direct jump
    MOVE_BRANCH,   // a conditional jump
    MOVE_INDIRECT, // an indirect jump, which is copied
    MOVE_RETURN,
    MOVE_KINDS,
    MOVE_CALL = MOVE_KINDS, // only at the end of a detour that is a call
    MOVE_SYSTEM_CALL,       // stays where it is, and is reached by way of HOOK_SYSTEM_CALL
};

enum move_flags {
    MOVE_ENTRY = 1,   // the entry sled goes before it
    MOVE_EXIT = 2,    // a return or a tail call, which gets a sled
    MOVE_RESUMES = 4, // the next instruction has not moved, so the stub jumps back to it
};

// An instruction that runs in the stub.
struct move {
    uint32_t address;
    uint32_t target; // of a direct jump, or of a rip-relative operand
    uint8_t length, kind, flags;
    uint8_t displacement_at; // the offset of a rip-relative displacement, or 0
};

// A jump that replaces moved instructions. Where five bytes do not fit, a short jump leads to a
// `slot` of five unused bytes nearby, which holds the long one.
struct detour {
    uint32_t move; // the instruction that it replaces and leads to, counted within the function
    uint32_t slot; // or 0
    uint32_t call_size; // the bytes that it takes if it is a call; otherwise 0
};

struct plan_function {
    uint32_t address;
    uint32_t first_move, move_count; // in order of address
    uint32_t first_detour, detour_count;
    uint16_t refusal;
    uint8_t hook;
    bool may_wait; // it has a system call that --waits wants, as a MOVE_SYSTEM_CALL if it can
};

struct plan {
    VECTOR(struct plan_function) functions; // in order of address
    VECTOR(struct move) moves;
    VECTOR(struct detour) detours;
    VECTOR(struct ifunc_choice) choices;
    struct code *code; // the file's bytes
};

// Analyses the file, or with `cached` first looks for its plan in the user's cache, and leaves it
// there. Fails if the file is not of a kind that can be patched. `binary` must outlive the plan.
struct plan *plan_open(const struct binary *binary, bool cached, struct error *err);
void plan_close(struct plan **address);

// Whether the file is the loader or the C library, which have hooks whatever else is patched.
bool plan_has_hooks(const struct binary *binary);

// A clause such as "it runs past its own end".
const char *refusal_text(enum refusal refusal);

// Gives the plan's functions ids and names in its binary, where binary_id_at() then finds them.
void plan_add_functions(const struct plan *plan, struct binary *binary);
