// How sleds are patched on x86-64. The patch destroys no register, and each change of a live sled
// is one byte, so neither a running thread nor a write through /proc/PID/mem can see it half done.
//
//            dormant   patched
//   entry    eb 09 ..  e8 09 xx xx xx   40 a9 ID   call; test eax, ID
//   tail     eb 09 ..  e8 09 xx xx xx   eb 04 ID   call; jump over ID
//   branch   eb 09 ..  7x 09 e8 xx xx xx xx eb 02 NN
//   exit     c3 .. ..  e8 xx xx xx xx   c3 cc ID   call; ret
//   event    eb NN ..  eb 00 ..                    its own call is pointed at the landing block
//
// A branch is a tail sled before a conditional jump. If that falls through, the function goes on
// and may still need its red zone, so the patch tests the opposite condition before it calls. That
// leaves no room for the id; NN is half the distance back to the entry sled, which has it.
//
// Since the 09 stays, an entry or tail sled can only call addresses with one particular low byte.
// The landing block therefore has a row of `jmp *target` stubs for each: 128 stubs of 6 bytes
// cover every even low byte. A counted entry calls a stub of its own instead, which lies a multiple
// of 256 bytes away, in the block's margins: the call's next byte alone chooses between the two.
#pragma once

#include "format/site.h"

enum {
    LANDING_STUB_SIZE = 6,
    LANDING_ROW = 128 * LANDING_STUB_SIZE,
    // Offsets in a landing block, which is aligned to 256 bytes.
    LANDING_ENTRY = 0,
    LANDING_TAIL = LANDING_ROW,
    LANDING_EXIT = 2 * LANDING_ROW,
    LANDING_CUSTOM = LANDING_EXIT + LANDING_STUB_SIZE,
    LANDING_TYPED = LANDING_CUSTOM + LANDING_STUB_SIZE,
    LANDING_BRANCH = LANDING_TYPED + LANDING_STUB_SIZE,
    LANDING_COUNTER = LANDING_BRANCH + LANDING_STUB_SIZE,
    LANDING_SIZE = LANDING_COUNTER + LANDING_STUB_SIZE,
    LANDING_MARGIN = 64 << 10, // zeros on each side of it, which counting stubs replace

    SLED_SIZE = 11,
    SLED_CALL_SIZE = 5,
    SLED_ID_AT = 7,
    BRANCH_CALL_AT = 2,
    BRANCH_RESUMES_AT = 7,
    BRANCH_JOINT = 0x02eb,
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP_SHORT = 0xeb,
    OPCODE_JUMP_IF = 0x70,
    OPCODE_RETURN = 0xc3,
};

#define LANDING_REACH(code_size) ((UINT64_C(1) << 31) - 2 * LANDING_MARGIN)

static inline size_t sled_size(uint8_t kind)
{
    return kind == SLED_CUSTOM_EVENT ? 17 : kind == SLED_TYPED_EVENT ? 22 : SLED_SIZE;
}

// The bytes that patching reads: a tail sled's include the start of its jump.
static inline size_t sled_window(uint8_t kind)
{
    return sled_size(kind) + (kind == SLED_TAIL ? 2 : 0);
}

static inline uint32_t sled_load32(const volatile uint8_t *code)
{
    return code[0] | code[1] << 8 | code[2] << 16 | (uint32_t)code[3] << 24;
}

// Writes only the bytes that differ, which keeps clean pages clean.
static inline void sled_store(volatile uint8_t *code, uint32_t value, int size)
{
    for (int i = 0; i < size; i++, value >>= 8)
        if (code[i] != (uint8_t)value)
            code[i] = (uint8_t)value;
}

// The two bytes between the call and the id.
static inline uint32_t sled_joint(uint8_t kind)
{
    return kind == SLED_EXIT ? 0xccc3 : kind == SLED_TAIL ? 0x04eb : 0xa940;
}

// The id word of a function sled that has been prepared, or 0.
static inline uint32_t sled_id_word(const volatile uint8_t *code, uint8_t kind)
{
    bool prepared = kind < SLED_CUSTOM_EVENT &&
                    (sled_load32(code + SLED_CALL_SIZE) & 0xffff) == sled_joint(kind);
    return prepared ? sled_load32(code + SLED_ID_AT) : 0;
}

// For a branch, the short jump that skips it when its own jump is not taken; otherwise 0.
static inline uint8_t sled_branch_opcode(const volatile uint8_t *code, uint8_t kind)
{
    const volatile uint8_t *jump = code + SLED_SIZE;
    if (kind == SLED_TAIL && (jump[0] & 0xf0) == OPCODE_JUMP_IF)
        return jump[0] ^ 1;
    bool near = kind == SLED_TAIL && jump[0] == 0x0f && (jump[1] & 0xf0) == 0x80;
    return near ? OPCODE_JUMP_IF | ((jump[1] & 0xf) ^ 1) : 0;
}

static inline bool sled_branch_prepared(const volatile uint8_t *code)
{
    return code[BRANCH_CALL_AT] == OPCODE_CALL &&
           (sled_load32(code + BRANCH_RESUMES_AT) & 0xffff) == BRANCH_JOINT;
}

// Whether these bytes are an entry or a tail sled, on or off. An exit sled begins with a return or
// a call, which is enough for the one who asks.
static inline bool sled_lies_at(const uint8_t *code)
{
    static const uint32_t LONG_NOP = 0x841f0f66;
    bool jumps_over = (code[0] == OPCODE_JUMP_SHORT || (code[0] & 0xf0) == OPCODE_JUMP_IF) &&
                      code[1] == SLED_SIZE - 2;
    bool untouched = code[0] == OPCODE_JUMP_SHORT && sled_load32(code + 2) == LONG_NOP;
    return jumps_over && (untouched || sled_branch_prepared(code) ||
                          sled_id_word(code, SLED_ENTRY) || sled_id_word(code, SLED_TAIL));
}

static inline bool sled_precedes_branch(const uint8_t *code)
{
    return sled_branch_opcode(code, SLED_TAIL);
}

// The id word that a site has been prepared with, or 0.
static inline uint32_t sled_held_id(const struct code_access *access, const uint8_t *code,
                                    const struct site *site, uint64_t entry)
{
    if (!sled_branch_opcode(code, site->kind))
        return sled_id_word(code, site->kind);
    code = sled_branch_prepared(code) ? access->at(access->context, entry, SLED_SIZE) : NULL;
    return code ? sled_id_word(code, SLED_ENTRY) : 0;
}

// Where an event sled's call instruction lies: before one pop for each argument.
static inline size_t sled_event_call(uint8_t kind)
{
    return sled_size(kind) - SLED_CALL_SIZE - (kind == SLED_CUSTOM_EVENT ? 2 : 3);
}

// Whether `code` is a sled of this kind, dormant or patched by us.
static inline bool sled_recognised(const volatile uint8_t *code, const struct site *site,
                                   uint64_t entry)
{
    if (site->kind >= SLED_CUSTOM_EVENT)
        return code[0] == OPCODE_JUMP_SHORT && code[sled_event_call(site->kind)] == OPCODE_CALL &&
               (code[1] == 0 || code[1] == sled_size(site->kind) - 2);
    uint8_t branch = sled_branch_opcode(code, site->kind);
    if (branch && (site->address - entry) / 2 > UINT16_MAX)
        return false;
    if (code[0] == (branch ? branch : OPCODE_CALL))
        return branch ? sled_branch_prepared(code) : sled_id_word(code, site->kind) != 0;
    if (site->kind == SLED_EXIT)
        return code[0] == OPCODE_RETURN;
    return code[0] == OPCODE_JUMP_SHORT && code[1] == 9 && site->address % 2 == 0;
}

// The stub of the landing block that a function sled calls when it is timed.
static inline uint64_t sled_timing_stub(const struct site *site, uint64_t landing)
{
    if (site->kind == SLED_EXIT)
        return landing + LANDING_EXIT;
    // Stub k lies at 6k, and 3 * 43 = 1 (mod 128).
    uint64_t stub = ((site->address + SLED_CALL_SIZE + 9) & 0xff) / 2 * 43 % 128;
    return landing + (site->kind == SLED_TAIL ? LANDING_TAIL : LANDING_ENTRY) +
           stub * LANDING_STUB_SIZE;
}

// Finds the stub that counts a function's calls, or with `create` writes it in the free place that
// is nearest to the block. Returns 0 if there is none. runtime/engine/sites/counters.h explains the
// code.
static inline uint64_t sled_counting_stub(const struct code_access *access, const struct site *site,
                                          uint64_t landing, struct counter_place place, bool create)
{
    enum { CELLS_AT = 10, CELL_AT = 17, SPARE_AT = 25, SLOW_AT = 31 };
    uint8_t wanted[] = {0x4c, 0x89, 0x5c, 0x24, 0xf8,             // mov %r11, -8(%rsp)
                        0x64, 0x4c, 0x8b, 0x1c, 0x25, 0, 0, 0, 0, // mov %fs:cells, %r11
                        0x4d, 0x8b, 0x9b, 0,    0,    0, 0,       // mov 8*counter(%r11), %r11
                        0x64, 0x49, 0xff, 0x83, 0,    0, 0, 0,    // incq %fs:spare(%r11)
                        0x0f, 0x88, 0,    0,    0,    0,          // js LANDING_COUNTER
                        0x4c, 0x8b, 0x5c, 0x24, 0xf8,             // mov -8(%rsp), %r11
                        0xc3};
    sled_store(wanted + CELLS_AT, (uint32_t)place.tls, 4);
    sled_store(wanted + CELL_AT, place.counter * 8, 4);
    sled_store(wanted + SPARE_AT, (uint32_t)place.tls + 8, 4);
    uint64_t timing = sled_timing_stub(site, landing);
    int first = (uint8_t)((timing - site->address - SLED_CALL_SIZE) >> 8);
    for (int turn = 2; turn < 512; turn++) {
        int away = turn % 2 ? turn / 2 : -turn / 2;
        uint64_t stub = timing + (uint64_t)(away * 256);
        if (first + away < 0 || first + away > 255 ||
            (stub + sizeof wanted > landing && stub < landing + LANDING_SIZE))
            continue;
        uint8_t *code = access->at(access->context, stub, sizeof wanted);
        sled_store(wanted + SLOW_AT, landing + LANDING_COUNTER - (stub + SLOW_AT + 4), 4);
        bool same = code, unused = code && create;
        for (size_t i = 0; (same || unused) && i < sizeof wanted; i++) {
            same &= code[i] == wanted[i];
            unused &= !code[i];
        }
        for (size_t i = 0; unused && i < sizeof wanted; i++)
            sled_store(code + i, wanted[i], 1);
        if (same || unused)
            return stub;
    }
    return 0;
}

// Writes all of a dormant sled's patch but its switch.
static inline void sled_prepare(volatile uint8_t *code, const struct site *site, uint64_t entry,
                                uint32_t id_word, uint64_t landing)
{
    if (site->kind >= SLED_CUSTOM_EVENT) {
        size_t call = sled_event_call(site->kind);
        landing += site->kind == SLED_CUSTOM_EVENT ? LANDING_CUSTOM : LANDING_TYPED;
        sled_store(code + call + 1, landing - (site->address + call + SLED_CALL_SIZE), 4);
    } else if (sled_branch_opcode(code, site->kind)) {
        sled_store(code + BRANCH_CALL_AT + 1,
                   landing + LANDING_BRANCH - (site->address + BRANCH_RESUMES_AT), 4);
        sled_store(code + BRANCH_RESUMES_AT, BRANCH_JOINT | (site->address - entry) / 2 << 16, 4);
        sled_store(code + BRANCH_CALL_AT, OPCODE_CALL, 1);
    } else if (code[0] != OPCODE_CALL) {
        sled_store(code + 1, sled_timing_stub(site, landing) - site->address - SLED_CALL_SIZE, 4);
        sled_store(code + SLED_ID_AT, id_word, 4);
        sled_store(code + SLED_CALL_SIZE, sled_joint(site->kind), 2);
    }
}

// For a prepared sled. `stub` is a counted entry's, or 0.
static inline void sled_switch_on(volatile uint8_t *code, const struct site *site, uint32_t id_word,
                                  uint64_t landing, uint64_t stub)
{
    uint8_t branch = sled_branch_opcode(code, site->kind);
    if (site->kind >= SLED_CUSTOM_EVENT) {
        sled_store(code + 1, 0, 1);
    } else if (branch) {
        sled_store(code, branch, 1);
    } else {
        uint64_t target = stub ? stub : sled_timing_stub(site, landing);
        sled_store(code + SLED_ID_AT + 3, id_word >> 24, 1);
        sled_store(code + 2, (target - site->address - SLED_CALL_SIZE) >> 8, 1);
        sled_store(code, OPCODE_CALL, 1);
    }
}

static inline void sled_switch_off(volatile uint8_t *code, const struct site *site)
{
    if (site->kind >= SLED_CUSTOM_EVENT)
        sled_store(code + 1, sled_size(site->kind) - 2, 1);
    else
        sled_store(code, site->kind == SLED_EXIT ? OPCODE_RETURN : OPCODE_JUMP_SHORT, 1);
}
