// How sleds are patched on x86-64. The patch destroys no register, and one byte switches it, so
// neither a running thread nor a write through /proc/PID/mem can see it half done.
//
//            dormant   patched
//   entry    eb 09 ..  e8 09 xx xx xx   40 a9 ID   call; test eax, ID
//   tail     eb 09 ..  e8 09 xx xx xx   eb 04 ID   call; jump over ID
//   exit     c3 .. ..  e8 xx xx xx xx   c3 cc ID   call; ret
//   event    eb NN ..  eb 00 ..                    its own call is pointed at the landing block
//
// Since the 09 stays, an entry or tail sled can only call addresses with one particular low byte.
// The landing block therefore has a row of `jmp *target` stubs for each: 128 stubs of 6 bytes
// cover every even low byte.
#pragma once

#include "format/sled_map.h"

enum {
    LANDING_STUB_SIZE = 6,
    LANDING_ROW = 128 * LANDING_STUB_SIZE,
    // Offsets in a landing block, which is aligned to 256 bytes.
    LANDING_ENTRY = 0,
    LANDING_TAIL = LANDING_ROW,
    LANDING_EXIT = 2 * LANDING_ROW,
    LANDING_CUSTOM = LANDING_EXIT + LANDING_STUB_SIZE,
    LANDING_TYPED = LANDING_CUSTOM + LANDING_STUB_SIZE,
    LANDING_SIZE = LANDING_TYPED + LANDING_STUB_SIZE,

    SLED_CALL_SIZE = 5,
    SLED_ID_AT = 7,
    OPCODE_CALL = 0xe8,
    OPCODE_JUMP_SHORT = 0xeb,
    OPCODE_RETURN = 0xc3,
};

#define LANDING_REACH(code_size) ((UINT64_C(1) << 31) - 4096)

static inline size_t sled_size(uint8_t kind)
{
    return kind == SLED_CUSTOM_EVENT ? 17 : kind == SLED_TYPED_EVENT ? 22 : 11;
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

// Where an event sled's call instruction lies: before one pop for each argument.
static inline size_t sled_event_call(uint8_t kind)
{
    return sled_size(kind) - SLED_CALL_SIZE - (kind == SLED_CUSTOM_EVENT ? 2 : 3);
}

// Whether `code` is a sled of this kind, dormant or patched by us.
static inline bool sled_recognised(const volatile uint8_t *code, const struct sled *sled)
{
    if (sled->kind >= SLED_CUSTOM_EVENT)
        return code[0] == OPCODE_JUMP_SHORT && code[sled_event_call(sled->kind)] == OPCODE_CALL &&
               (code[1] == 0 || code[1] == sled_size(sled->kind) - 2);
    if (code[0] == OPCODE_CALL)
        return sled_id_word(code, sled->kind) != 0;
    if (sled->kind == SLED_EXIT)
        return code[0] == OPCODE_RETURN;
    return code[0] == OPCODE_JUMP_SHORT && code[1] == 9 && sled->address % 2 == 0;
}

// Writes all of the patch but its switch. On a live sled, only the id's flag bits can change.
static inline void sled_prepare(volatile uint8_t *code, const struct sled *sled, uint32_t id_word,
                                uint64_t landing)
{
    if (sled->kind >= SLED_CUSTOM_EVENT) {
        size_t call = sled_event_call(sled->kind);
        landing += sled->kind == SLED_CUSTOM_EVENT ? LANDING_CUSTOM : LANDING_TYPED;
        sled_store(code + call + 1, landing - (sled->address + call + SLED_CALL_SIZE), 4);
        return;
    }
    uint64_t next = sled->address + SLED_CALL_SIZE;
    if (sled->kind == SLED_EXIT) {
        landing += LANDING_EXIT;
    } else {
        // Stub k lies at 6k, and 3 * 43 = 1 (mod 128).
        uint64_t stub = ((next + 9) & 0xff) / 2 * 43 % 128;
        landing += (sled->kind == SLED_TAIL ? LANDING_TAIL : LANDING_ENTRY);
        landing += stub * LANDING_STUB_SIZE;
    }
    sled_store(code + 1, landing - next, 4);
    sled_store(code + SLED_CALL_SIZE, sled_joint(sled->kind), 2);
    sled_store(code + SLED_ID_AT, id_word, 4);
}

static inline void sled_switch(volatile uint8_t *code, const struct sled *sled, bool on)
{
    if (sled->kind >= SLED_CUSTOM_EVENT)
        sled_store(code + 1, on ? 0 : sled_size(sled->kind) - 2, 1);
    else if (on)
        sled_store(code, OPCODE_CALL, 1);
    else
        sled_store(code, sled->kind == SLED_EXIT ? OPCODE_RETURN : OPCODE_JUMP_SHORT, 1);
}
