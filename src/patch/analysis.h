// What the steps of the analysis share. plan.c runs them in the order in which they appear here.
//
// The analysis must know every way into every instruction that it moves. So each step marks more
// places as entered than may be, and refuses a function whenever it cannot tell.
#pragma once

#include <Zydis/Zydis.h>

#include "base/index.h"
#include "patch/code.h"
#include "patch/plan.h"

enum instruction_kind {
    // The kinds of enum move_kind come first. The others never move.
    KIND_CALL = MOVE_CALL,
    KIND_FIXED,        // goes on to the next: a system call, endbr64, an interrupt
    KIND_FIXED_BRANCH, // a conditional jump that has no long form, as `loop`
    KIND_STOP,         // never goes on: ud2 and hlt
    KIND_INVALID,
};

enum instruction_traits {
    // From decoding.
    IS_PADDING = 1 << 0,     // a nop or int3
    IS_ENDBR = 1 << 1,       // endbr64
    TAKES_ADDRESS = 1 << 2,  // `target` is computed, not read: lea, or a number that may be one
    USES_RED_ZONE = 1 << 3,  // has an operand below the stack pointer
    READS_RED_ZONE = 1 << 4, // and reads it
    LOADS_STACK = 1 << 5,    // gives the stack pointer a new value
    ODD_RETURN = 1 << 6,     // a far return, or one that pops more
    HAS_NUMBER = 1 << 7,     // ends in a 32-bit number, which may be a second address
    // The ways in, other than from the instruction before.
    JUMPED_TO = 1 << 8, // by a direct jump that can be moved
    PINNED = 1 << 9,    // in a way that cannot be redirected, so a detour must stay at this address
    IN_TABLE = 1 << 10, // by a jump table
    LABEL = 1 << 11,    // its address is in the data, or is a number in the code
    COMPUTED_LABEL = 1 << 12, // its address is computed by a lea
    // What becomes of it.
    IS_EXIT = 1 << 13,
    MAY_WAIT = 1 << 14, // a system call that is not known to be of no interest to --waits
};

struct instruction {
    uint32_t address;
    uint32_t target; // of a direct jump or call, or an address among its operands; or 0
    uint16_t traits;
    uint8_t length, kind;
    uint8_t displacement_at;
    uint8_t flags_read, flags_written; // the six status flags, one bit each
};

// The code that one entry of .eh_frame covers: a function, or a part of one that the compiler put
// elsewhere because it seldom runs.
struct part {
    uint32_t start, end;
    uint32_t order;        // its place in .eh_frame, where a cold part follows its function
    uint32_t exceptions;   // the address of its exception table, or 0
    uint32_t first, limit; // its instructions
    uint32_t owner;        // the part that starts its function, which may be itself
    uint32_t next;         // another part of the same function, or NO_INDEX
    uint32_t jumper;       // the only other part that jumps to it, NO_INDEX or MANY_PARTS
    uint8_t refusal, hook; // these two count in the owner
    bool starts_frame;     // it starts with just a return address on the stack
    bool called, named, named_cold, address_taken, resolver;
    bool surely_cold, likely_cold; // from the way in which `jumper` comes and goes
    bool odd_entry;                // it takes flags or data in the red zone
    bool has_table;
};

#define MANY_PARTS (NO_INDEX - 1)

struct analysis {
    const struct code *code;
    ZydisDecoder decoder;
    Dwarf_CFI *cfi;
    VECTOR(struct part) parts;               // in order of address, and disjoint
    VECTOR(struct instruction) instructions; // all of the code, in order of address
    uint32_t *block_starts; // for each 64 bytes of code, the first instruction in or after them
    VECTOR(struct plan_function) loose_functions; // function symbols that no part covers
    enum refusal refusal;                         // of every function in the file
};

#define EACH_PART_OF(part, analysis, function)   \
    for (struct part *part = (function); (part); \
         (part) = (part)->next == NO_INDEX ? NULL : &(analysis)->parts.items[(part)->next])
#define EACH_INSTRUCTION_OF(at, analysis, part)                                   \
    for (struct instruction *at = (analysis)->instructions.items + (part)->first; \
         (at) < (analysis)->instructions.items + (part)->limit; (at)++)

static inline struct part *owner_of(const struct analysis *analysis, const struct part *part)
{
    return &analysis->parts.items[part->owner];
}

// A function keeps the first reason that it is given.
static inline void refuse(const struct analysis *analysis, const struct part *part,
                          enum refusal refusal)
{
    struct part *owner = owner_of(analysis, part);
    owner->refusal = owner->refusal ? owner->refusal : refusal;
}

static inline bool is_direct_jump(const struct instruction *at)
{
    return at->kind == MOVE_JUMP || at->kind == MOVE_BRANCH || at->kind == KIND_FIXED_BRANCH;
}

// Whether the next instruction may run after this one.
static inline bool goes_on(const struct instruction *at)
{
    return at->kind != MOVE_JUMP && at->kind != MOVE_INDIRECT && at->kind != MOVE_RETURN &&
           at->kind != KIND_STOP;
}

// The function's first instruction after any endbr64, which is where its entry sled goes.
static inline struct instruction *entry_of(const struct analysis *analysis, const struct part *part)
{
    struct instruction *first = &analysis->instructions.items[part->first];
    return first + (first->traits & IS_ENDBR && part->limit - part->first > 1);
}

// eh_frame.c
void parts_read(struct analysis *analysis);
// The part that holds `address`, or NULL.
struct part *part_at(const struct analysis *analysis, uint64_t address);
// Gives `visit` each landing pad in the part's exception table. False if that cannot be read.
bool part_landing_pads(struct analysis *analysis, struct part *part,
                       void (*visit)(struct analysis *, struct part *, uint64_t));
enum stack_state {
    STACK_UNKNOWN,
    STACK_AT_RETURN,     // the stack pointer is at the return address
    STACK_DEEPER,        // it is at a known distance from there
    STACK_FRAME_POINTER, // another register finds the frame
};
// What the unwind information says of the stack before the instruction at `address` runs.
enum stack_state stack_state_at(const struct analysis *analysis, uint64_t address);

// decode.c
void instructions_decode(struct analysis *analysis);
// The instruction that starts at `address`, or NULL.
struct instruction *instruction_at(const struct analysis *analysis, uint64_t address);
struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};
bool instruction_decode(const struct analysis *analysis, const struct instruction *at,
                        struct decoded *decoded);

// symbols.c
// Notes what the file's symbols and sections say of its parts.
void symbols_apply(struct analysis *analysis);

// references.c
// Joins cold parts to their functions, and marks every way into every instruction.
void references_find(struct analysis *analysis);

// checks.c
// Marks the exits of each function, and refuses those that are not safe to patch.
void functions_check(struct analysis *analysis);

// indirect.c
enum indirect_kind { INDIRECT_UNKNOWN, INDIRECT_INSIDE, INDIRECT_TAIL_CALL };
// Where an indirect jump goes.
enum indirect_kind indirect_classify(const struct analysis *analysis, const struct part *part,
                                     const struct instruction *jump);

// room.c
// Adds each function to the plan, with its moves and detours if there is room for them.
void room_find(struct analysis *analysis, struct plan *plan);

// cache.c
bool cache_read(struct plan *plan);
void cache_write(const struct plan *plan);
