// The direct jumps of AArch64. See instruction.h, which includes this.
#pragma once

enum { JUMP_UNIT = 4 };

static inline struct instruction instruction_decode(const uint8_t *code)
{
    uint32_t word;
    __builtin_memcpy(&word, code, sizeof word);
    bool always = word >> 26 == 0x05;                                  // b
    bool compares = word >> 24 == 0x54 || (word >> 25 & 0x3f) == 0x1a; // b.cond, cbz, cbnz
    bool tests = (word >> 25 & 0x3f) == 0x1b;                          // tbz, tbnz
    bool leaves = word >> 26 == 0x25 || word >> 25 == 0x6b ||          // bl; br, blr, ret
                  (word >> 24 == 0xd4 && word >> 21 != 0x6a0) || word >> 16 == 0; // brk, hlt; udf
    struct instruction result = {.size = 4,
                                 .falls_through = !always && !leaves,
                                 .bits = always     ? 26
                                         : compares ? 19
                                         : tests    ? 14
                                                    : 0,
                                 .shift = always ? 0 : 5};
    if (result.bits) {
        int32_t top = (int32_t)(word << (32 - result.bits - result.shift));
        result.distance = (int64_t)(top >> (32 - result.bits)) * JUMP_UNIT;
    }
    return result;
}
