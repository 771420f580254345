// How sleds are patched on AArch64. The patch destroys no register. One byte switches it, between
// two branches, which the architecture allows while other threads run them.
//
//   dormant    patched
//   b +32      b +12
//   nop        ID
//   nop        the function's counter, once it has been counted
//   nop        stp  x16, x30, [sp, #-16]!
//   nop        adrp x16, stub
//   nop        add  x16, x16, :lo12:stub
//   nop        blr  x16
//   nop        ldp  x16, x30, [sp], #16
//
// An event sled opens with a branch over itself, which becomes `b +4`, and its own `bl` is pointed
// at the landing block. A counted entry differs from a timed one only in a bit of its id.
#pragma once

#include "format/site.h"

enum {
    LANDING_STUB_SIZE = 16,
    // Offsets in a landing block.
    LANDING_ENTRY = 0,
    LANDING_EXIT = LANDING_STUB_SIZE,
    LANDING_TAIL = 2 * LANDING_STUB_SIZE,
    LANDING_CUSTOM = 3 * LANDING_STUB_SIZE,
    LANDING_TYPED = 4 * LANDING_STUB_SIZE,
    LANDING_SIZE = 5 * LANDING_STUB_SIZE,
    LANDING_MARGIN = 0,

    SLED_SIZE = 32,
    SLED_ID_AT = 4,
    SLED_COUNTER_AT = 8,
    SLED_PUSH_AT = 12,
    SLED_RESUMES_AT = 28, // where the trampoline returns to
};

#define OPCODE_BRANCH 0x14000000U
#define OPCODE_CALL 0x94000000U
#define OPCODE_BRANCH_MASK 0xfc000000U
#define OPCODE_NOP 0xd503201fU
#define OPCODE_PUSH_X16_X30 0xa9bf7bf0U
#define OPCODE_POP_X16_X30 0xa8c17bf0U
#define OPCODE_ADRP_X16 0x90000010U
#define OPCODE_ADD_X16 0x91000210U
#define OPCODE_CALL_X16 0xd63f0200U

#define CALL_REACH (UINT64_C(1) << 27)
// Event sleds need the block within reach of a `bl`. In an object too large for that, those that
// are too far away keep calling the empty function that they were linked with.
#define LANDING_REACH(code_size) \
    (((code_size) < CALL_REACH * 3 / 4 ? CALL_REACH : UINT64_C(1) << 32) - 8192)

static inline size_t sled_size(uint8_t kind)
{
    return kind == SLED_CUSTOM_EVENT ? 24 : kind == SLED_TYPED_EVENT ? 36 : SLED_SIZE;
}

// The bytes that patching reads.
static inline size_t sled_window(uint8_t kind)
{
    return sled_size(kind);
}

// A recorder's copy of the code need not be aligned as the code is.
typedef uint32_t __attribute__((may_alias, aligned(1))) sled_word;

static inline uint32_t sled_load32(const volatile uint8_t *code)
{
    return *(const volatile sled_word *)code;
}

// Writes only a word that differs, which keeps clean pages clean.
static inline void sled_store(volatile uint8_t *code, uint32_t word)
{
    if (sled_load32(code) != word)
        *(volatile sled_word *)code = word;
}

static inline uint32_t sled_first_word(uint8_t kind, bool on)
{
    size_t distance = !on ? sled_size(kind) : kind < SLED_CUSTOM_EVENT ? SLED_PUSH_AT : 4;
    return OPCODE_BRANCH | (uint32_t)distance / 4;
}

// The id word of a function sled that has been prepared, or 0.
static inline uint32_t sled_id_word(const volatile uint8_t *code, uint8_t kind)
{
    bool prepared =
        kind < SLED_CUSTOM_EVENT && sled_load32(code + SLED_PUSH_AT) == OPCODE_PUSH_X16_X30;
    return prepared ? sled_load32(code + SLED_ID_AT) : 0;
}

// Whether the first four words here are those of a function sled, on or off.
static inline bool sled_lies_at(const uint8_t *code)
{
    uint32_t first = sled_load32(code), fourth = sled_load32(code + SLED_PUSH_AT);
    return (first == sled_first_word(SLED_ENTRY, false) ||
            first == sled_first_word(SLED_ENTRY, true)) &&
           (fourth == OPCODE_PUSH_X16_X30 ||
            (fourth == OPCODE_NOP && sled_load32(code + SLED_ID_AT) == OPCODE_NOP));
}

// No tail call is conditional here.
static inline bool sled_precedes_branch(const uint8_t *code)
{
    (void)code;
    return false;
}

static inline uint32_t sled_held_id(const struct code_access *access, const uint8_t *code,
                                    const struct site *site, uint64_t entry)
{
    (void)access;
    (void)entry;
    return sled_id_word(code, site->kind);
}

// Where an event sled's call lies: before the instructions that restore its arguments.
static inline size_t sled_event_call(uint8_t kind)
{
    return sled_size(kind) - (kind == SLED_CUSTOM_EVENT ? 8 : 12);
}

// Whether `code` is a sled of this kind, dormant or patched by us.
static inline bool sled_recognised(const volatile uint8_t *code, const struct site *site,
                                   uint64_t entry)
{
    (void)entry;
    uint32_t first = sled_load32(code);
    bool dormant = first == sled_first_word(site->kind, false);
    if (site->address % 4 || (!dormant && first != sled_first_word(site->kind, true)))
        return false;
    if (site->kind >= SLED_CUSTOM_EVENT)
        return (sled_load32(code + sled_event_call(site->kind)) & OPCODE_BRANCH_MASK) ==
               OPCODE_CALL;
    return dormant || sled_id_word(code, site->kind);
}

// Every entry calls the same stub, so there is always room to count.
static inline uint64_t sled_counting_stub(const struct code_access *access, const struct site *site,
                                          uint64_t landing, struct counter_place place, bool create)
{
    uint8_t *code = access->at(access->context, site->address, SLED_SIZE);
    if (create)
        sled_store(code + SLED_COUNTER_AT, place.counter);
    return landing + LANDING_ENTRY;
}

// Writes all of a dormant sled's patch but its switch.
static inline void sled_prepare(volatile uint8_t *code, const struct site *site, uint64_t entry,
                                uint32_t id_word, uint64_t landing)
{
    (void)entry;
    if (sled_load32(code) != sled_first_word(site->kind, false))
        return;
    static const uint8_t stubs[SLED_KINDS] = {LANDING_ENTRY, LANDING_EXIT,   LANDING_TAIL,
                                              LANDING_ENTRY, LANDING_CUSTOM, LANDING_TYPED};
    uint64_t stub = landing + stubs[site->kind];
    if (site->kind >= SLED_CUSTOM_EVENT) {
        size_t call = sled_event_call(site->kind);
        uint64_t distance = stub - (site->address + call);
        if (distance + CALL_REACH < 2 * CALL_REACH)
            sled_store(code + call, OPCODE_CALL | ((uint32_t)(distance / 4) & ~OPCODE_BRANCH_MASK));
        return;
    }
    uint32_t pages = (uint32_t)((stub >> 12) - ((site->address + SLED_PUSH_AT + 4) >> 12));
    const uint32_t words[] = {
        OPCODE_PUSH_X16_X30, OPCODE_ADRP_X16 | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5,
        OPCODE_ADD_X16 | (uint32_t)(stub & 0xfff) << 10, OPCODE_CALL_X16, OPCODE_POP_X16_X30};
    sled_store(code + SLED_ID_AT, id_word);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        sled_store(code + SLED_PUSH_AT + 4 * i, words[i]);
}

// For a prepared sled.
static inline void sled_switch_on(volatile uint8_t *code, const struct site *site, uint32_t id_word,
                                  uint64_t landing, uint64_t stub)
{
    (void)landing;
    (void)stub;
    if (site->kind < SLED_CUSTOM_EVENT)
        sled_store(code + SLED_ID_AT, id_word);
    sled_store(code, sled_first_word(site->kind, true));
}

static inline void sled_switch_off(volatile uint8_t *code, const struct site *site)
{
    sled_store(code, sled_first_word(site->kind, false));
}
