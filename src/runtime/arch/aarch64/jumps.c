// Decodes just enough AArch64 to say where a jump goes. Code is read only inside objects with
// sleds.
#include "format/sled.h"
#include "runtime/arch/arch.h"
#include "runtime/engine/objects.h"

enum {
    MAX_STUB_HOPS = 4,
    LONGEST_SEARCH = 16384,
    LONGEST_PROLOGUE = 20, // a landing pad, and the sled as far as its push
    LONGEST_STUB = 6,      // instructions
};

static uint32_t instruction(uintptr_t address)
{
    return sled_load32((const uint8_t *)address);
}

static uintptr_t signed_field(uint32_t word, int lowest, int width)
{
    return (uintptr_t)((int64_t)((uint64_t)word << (64 - lowest - width)) >> (64 - width));
}

// nop, bti and the instructions that sign and check pointers in place.
static bool is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == 0xd503201f;
}

static bool is_direct_jump(uint32_t word)
{
    return (word & OPCODE_BRANCH_MASK) == OPCODE_BRANCH;
}

// br, and its forms that check a signature.
static bool is_register_jump(uint32_t word)
{
    return (word & 0xfefff000) == 0xd61f0000;
}

// The id word of a sled that is on, or 0.
static uint32_t entry_word(uintptr_t address)
{
    if (instruction(address) != sled_first_word(SLED_ENTRY, true))
        return 0;
    return sled_id_word((const uint8_t *)address, SLED_ENTRY);
}

static uintptr_t past_landing_pad(uintptr_t address)
{
    return address + (is_hint(instruction(address)) ? 4 : 0);
}

uint32_t arch_traced_function(uintptr_t address)
{
    bool readable = address % 4 == 0 && objects_hold(address, LONGEST_PROLOGUE);
    uint32_t word = readable ? entry_word(past_landing_pad(address)) : 0;
    return word & SLED_COUNTED ? 0 : word & WORD_ID_MASK;
}

// The linker's stubs work in x16 and x17 alone. Returns where the one at `address` leads, or 0 if
// it is none. A slot is read only once the stub's jump has been seen, as that is about to do the
// same.
static uintptr_t follow_stub(uintptr_t address, const uintptr_t **slot)
{
    uintptr_t x16 = 0, place = 0;
    for (int i = 0; i < LONGEST_STUB && objects_hold(address, 4); i++, address += 4) {
        uint32_t word = instruction(address);
        if ((word & 0x9f00001f) == OPCODE_ADRP_X16) {
            x16 = ((address >> 12) + (signed_field(word, 5, 19) << 2 | (word >> 29 & 3))) << 12;
        } else if (x16 && (word & 0xffc003ff) == OPCODE_ADD_X16) {
            x16 += word >> 10 & 0xfff;
        } else if (x16 && (word & 0xffc003ff) == 0xf9400211) { // ldr x17, [x16, #offset]
            place = x16 + (word >> 10 & 0xfff) * sizeof x16;
        } else if (word == (place ? 0xd61f0220 : 0xd61f0200)) { // br x17, or br x16
            *slot = place ? (const uintptr_t *)place : *slot;
            return place ? arch_unsigned(**slot) : x16;
        } else if (!is_hint(word)) {
            break;
        }
    }
    return 0;
}

static uintptr_t jump_target(const struct registers *registers)
{
    uintptr_t address = (uintptr_t)registers->sled - SLED_RESUMES_AT + SLED_SIZE;
    uint32_t word = instruction(address), number = word >> 5 & 31;
    if (is_direct_jump(word))
        return address + signed_field(word, 0, 26) * 4;
    if (!is_register_jump(word) || number >= 30)
        return 0;
    return arch_unsigned(number == 16 ? registers->pushed[0] : registers->general[number]);
}

enum tail_outcome arch_tail_target(const struct registers *registers, const uintptr_t **slot)
{
    uintptr_t target = jump_target(registers);
    *slot = NULL;
    for (int hops = 0; hops < MAX_STUB_HOPS && target % 4 == 0 && objects_hold(target, 8); hops++) {
        if (arch_traced_function(target))
            return TAIL_TRACED;
        // The binder's stub starts by saving what the PLT entry has set.
        if (*slot && instruction(past_landing_pad(target)) == OPCODE_PUSH_X16_X30)
            return TAIL_UNBOUND;
        target = follow_stub(target, slot);
    }
    return TAIL_UNTRACED;
}

// Every sled of a function holds its id, so the nearest of any kind will do.
uint32_t arch_function_around(uintptr_t address)
{
    if (!objects_hold(address, LONGEST_PROLOGUE))
        return 0;
    uintptr_t lowest = address - MIN(objects_code_before(address), (uintptr_t)LONGEST_SEARCH);
    for (uintptr_t at = address - address % 4; at >= lowest; at -= 4)
        if (entry_word(at))
            return entry_word(at) & WORD_ID_MASK;
    return 0;
}
