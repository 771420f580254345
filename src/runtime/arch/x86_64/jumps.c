// Decodes just enough x86-64 to say where a jump goes. Code is read only inside objects with sites.
#include "format/sled.h"
#include "runtime/arch/arch.h"
#include "runtime/engine/objects.h"

enum {
    ENDBR64 = (int)0xfa1e0ff3,
    MAX_STUB_HOPS = 3,
    LONGEST_SEARCH = 8192,
    LONGEST_PROLOGUE = 16, // endbr64, a byte of alignment and the sled
};

static intptr_t displacement32(const uint8_t *code)
{
    return (int32_t)sled_load32(code);
}

static const uint8_t *past_landing_pad(uintptr_t address)
{
    const uint8_t *code = (const uint8_t *)address;
    return displacement32(code) == ENDBR64 ? code + 4 : code;
}

static uintptr_t general(const struct registers *registers, unsigned number)
{
    return number == RSP ? arch_sp(registers) : registers->general[number];
}

// The value of the operand that starts at a ModRM byte. The jump is about to read the same memory.
static uintptr_t operand(const struct registers *registers, const uint8_t *code, uint8_t rex,
                         const uintptr_t **slot)
{
    unsigned mod = *code >> 6, base = *code & 7;
    code++;
    if (mod == 3)
        return general(registers, base | (rex & 1) << 3);
    uintptr_t address = 0;
    bool indexed = base == RSP;
    if (indexed) {
        unsigned index = (*code >> 3 & 7) | (rex & 2) << 2;
        address = index == RSP ? 0 : general(registers, index) << (*code >> 6);
        base = *code++ & 7;
    }
    if (mod == 0 && base == RBP)
        address += displacement32(code) + (indexed ? 0 : (uintptr_t)code + 4);
    else
        address += general(registers, base | (rex & 1) << 3);
    address += mod == 1 ? (int8_t)*code : mod == 2 ? displacement32(code) : 0;
    *slot = (const uintptr_t *)address;
    return **slot;
}

// Steps over prefixes that change nothing for a jump: segment, notrack and bnd.
static const uint8_t *past_prefixes(const uint8_t *code)
{
    while (*code == 0x2e || *code == 0x3e || *code == 0xf2)
        code++;
    return code;
}

// An unknown instruction has target 0. A conditional jump's sled calls only if it will be taken.
static uintptr_t jump_target(const struct registers *registers, const uint8_t *code,
                             const uintptr_t **slot)
{
    code = past_prefixes(code);
    uint8_t rex = (*code & 0xf0) == 0x40 ? *code++ : 0;
    if (code[0] == 0xe9)
        return (uintptr_t)code + 5 + displacement32(code + 1);
    if (code[0] == OPCODE_JUMP_SHORT || (code[0] & 0xf0) == OPCODE_JUMP_IF)
        return (uintptr_t)code + 2 + (int8_t)code[1];
    if (code[0] == 0x0f && (code[1] & 0xf0) == 0x80)
        return (uintptr_t)code + 6 + displacement32(code + 2);
    if (code[0] == 0xff && (code[1] >> 3 & 7) == 4)
        return operand(registers, code + 1, rex, slot);
    return 0;
}

// The id word of an entry sled that is on, or 0.
static uint32_t entry_word(const uint8_t *code)
{
    code += (uintptr_t)code % 2;
    return code[0] == OPCODE_CALL ? sled_id_word(code, SLED_ENTRY) : 0;
}

static uint32_t entry_id(const uint8_t *code)
{
    uint32_t word = entry_word(code);
    return word & SLED_COUNTED ? 0 : word & WORD_ID_MASK;
}

// Where the function at `address` would have its entry sled, which for a patched one is at the end
// of its detour. NULL if the code there may not be read.
static const uint8_t *entry_code(uintptr_t address)
{
    const struct object *patched = objects_stand_for(address, LONGEST_PROLOGUE);
    if (!patched)
        return objects_hold(address, LONGEST_PROLOGUE) ? past_landing_pad(address) : NULL;
    const uint8_t *code = past_landing_pad(address);
    const uint8_t *jump = code[0] == OPCODE_JUMP_SHORT ? code + 2 + (int8_t)code[1] : code;
    while (*jump == CALL_DETOUR_PREFIX && jump - code < LONGEST_CALL_DETOUR - SLED_CALL_SIZE)
        jump++;
    const uint8_t *stub =
        *jump == 0xe9 || *jump == OPCODE_CALL ? jump + 5 + displacement32(jump + 1) : NULL;
    if (*jump == OPCODE_CALL)
        stub += CALL_STUB_SLED_AT;
    return object_segment(patched, (uintptr_t)stub, LONGEST_PROLOGUE) ? stub : code;
}

uint32_t arch_traced_function(uintptr_t address)
{
    const uint8_t *code = entry_code(address);
    return code ? entry_id(code) : 0;
}

enum tail_outcome arch_tail_target(const struct registers *registers, const uintptr_t **slot)
{
    *slot = NULL;
    // The sled ends with a short jump over the rest of itself.
    uintptr_t target = jump_target(registers, registers->sled + 2 + registers->sled[1], slot);
    const uint8_t *code;
    for (int hops = 0; hops < MAX_STUB_HOPS && (code = entry_code(target)); hops++) {
        if (entry_id(code))
            return TAIL_TRACED;
        // The binder's stubs start by pushing a number: an immediate, or with mold r11.
        if (*slot && (code[0] == 0x68 || (code[0] == 0x41 && code[1] == 0x53)))
            return TAIL_UNBOUND;
        // A PLT entry is `jmp *slot(%rip)`, which mold precedes with `mov $number, %r11d`.
        code = past_prefixes(code[0] == 0x41 && code[1] == 0xbb ? code + 6 : code);
        if (code[0] != 0xff || code[1] != 0x25)
            break;
        target = operand(registers, code + 1, 0, slot);
    }
    return TAIL_UNTRACED;
}

uint32_t arch_function_around(uintptr_t address)
{
    uint32_t patched = objects_patched_around(address);
    if (patched || !objects_hold(address, LONGEST_PROLOGUE))
        return patched;
    uintptr_t lowest = address - MIN(objects_code_before(address), (uintptr_t)LONGEST_SEARCH);
    for (uintptr_t at = address - address % 2; at >= lowest; at -= 2) {
        const uint8_t *code = (const uint8_t *)at;
        if (code[1] == 9 && entry_word(code))
            return entry_word(code) & WORD_ID_MASK;
    }
    return 0;
}
