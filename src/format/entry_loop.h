// Takes an entry sled out of a loop. sled.h includes this after the architecture's header.
//
// LLVM puts the entry sled in a function's first block that is not empty. In a function that needs
// no stack frame, that can be the head of a loop, and every turn would then count as a call. So
// before the sled goes on, the jumps back to it are pointed just past it. They do the same as
// before whether the sled is on or off, and are never put back.
//
// The jumps are found by following the code from the sled. A path ends at another sled, so a tail
// call is never taken for a loop; and at a call or a push, since a frame is made outside all loops.
#pragma once

#include "format/instruction.h"

enum {
    LOOP_BLOCKS = 256,
    CACHE_LINE = 64,
    LOOP_WINDOW = 16 /* holds any instruction, and tells a sled */
};

struct loop_search {
    const struct code_access *access;
    const struct control_object *object;
    uint64_t entry;
    bool failed;
    size_t count;
    uint64_t blocks[LOOP_BLOCKS];
};

// Copies the code at `address`, as far as there is any, and returns its place; or NULL.
static inline uint8_t *loop_fetch(const struct loop_search *search, uint64_t address,
                                  uint8_t copy[2 * LOOP_WINDOW], size_t *size)
{
    const struct control_object *object = search->object;
    if (address < object->code || address >= object->code_end)
        return NULL;
    uint8_t *code = NULL;
    *size = object->code_end - address < LOOP_WINDOW ? object->code_end - address : LOOP_WINDOW;
    while (*size && !(code = search->access->at(search->access->context, address, *size)))
        --*size;
    for (size_t i = 0; i < *size; i++)
        copy[i] = code[i];
    return code;
}

// A thread may be running the jump, so the change must be one store: of a byte, or, where the code
// is reached in place, of a few within a cache line.
static inline bool loop_retarget(uint8_t *code, uint64_t address, const struct instruction *jump,
                                 uint64_t by)
{
    uint8_t *field = code + jump->field;
    if (jump->bits == 8) {
        *(volatile uint8_t *)field = (uint8_t)(*field + by);
        return true;
    }
    typedef uint32_t __attribute__((may_alias, aligned(1))) word;
    uint32_t before = *(const word *)field;
    uint32_t mask = (uint32_t)((UINT64_C(1) << jump->bits) - 1) << jump->shift;
    uint32_t after =
        (before & ~mask) | ((before + (uint32_t)(by / JUMP_UNIT << jump->shift)) & mask);
    uint32_t changed = before ^ after;
    bool one_byte = changed >> (__builtin_ctz(changed) & -8) <= UINT8_MAX;
    bool whole =
        (uintptr_t)code == address && (address + jump->field) % CACHE_LINE <= CACHE_LINE - 4;
    if (one_byte || whole)
        *(volatile word *)field = after;
    return one_byte || whole;
}

static inline void loop_add_block(struct loop_search *search, uint64_t address)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->blocks[i] == address)
            return;
    if (search->count < LOOP_BLOCKS)
        search->blocks[search->count++] = address;
}

static inline void loop_follow(struct loop_search *search, uint64_t address)
{
    for (bool goes_on = true, leaves = false; goes_on;) {
        uint8_t copy[2 * LOOP_WINDOW] = {0};
        size_t size;
        uint8_t *code = loop_fetch(search, address, copy, &size);
        if (!code)
            return;
        if (sled_lies_at(copy)) {
            // Only a conditional tail call may not be made.
            leaves = goes_on = sled_precedes_branch(copy);
            address += SLED_SIZE;
            continue;
        }
        struct instruction next = instruction_decode(copy);
        if (next.size > size)
            return;
        uint64_t target = address + (uint64_t)next.distance;
        // A byte of padding may lie between the head of the loop and the sled.
        if (next.bits && !leaves && search->entry - target <= 1)
            search->failed |=
                !loop_retarget(code, address, &next, search->entry + SLED_SIZE - target);
        else if (next.bits && !leaves)
            loop_add_block(search, target);
        address += next.size;
        goes_on = next.falls_through;
        leaves = false;
    }
}

// Returns false if the entry sled is still in a loop. Not inlined, as a probe may patch on a small
// stack.
__attribute__((noinline, unused)) static bool entry_leave_loops(const struct code_access *access,
                                                                const struct control_object *object,
                                                                uint64_t entry)
{
    struct loop_search search;
    search.access = access;
    search.object = object;
    search.entry = entry;
    search.failed = false;
    search.blocks[0] = entry + SLED_SIZE;
    search.count = 1;
    for (size_t i = 0; i < search.count; i++)
        loop_follow(&search, search.blocks[i]);
    return !search.failed;
}
