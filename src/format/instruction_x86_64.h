// The lengths and the direct jumps of x86-64. See instruction.h, which includes this.
#pragma once

enum { JUMP_UNIT = 1 };

// What follows each opcode:
//   .  nothing             m  ModRM           j  8-bit distance, conditional      p  it is a prefix
//   b  8-bit immediate     B  ModRM and b     J  32-bit distance, conditional     x  the path ends
//   z  16 or 32 bits       Z  ModRM and z     k  8-bit distance                   0  escape
//   v  16, 32 or 64 bits   t  m, B or Z       K  32-bit distance                  V  VEX or EVEX
//   f  m, or x for an indirect call or jump, or a push     c  B or Z, or x for a transaction
static inline char opcode_form(unsigned map, uint8_t opcode)
{
    static const char forms[2][257] = {"mmmmbzxxmmmmbzx0mmmmbzxxmmmmbzxx"  // 00
                                       "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"  // 20
                                       "ppppppppppppppppxxxxxxxxxxxxxxxx"  // 40
                                       "xxVmppppxZxBxxxxjjjjjjjjjjjjjjjj"  // 60
                                       "BZxBmmmmmmmmmmmx..........x.xx.."  // 80
                                       "xxxx....bz......bbbbbbbbvvvvvvvv"  // a0
                                       "BBxxVVccxxxxxxxxmmmmxxx.mmmmmmmm"  // c0
                                       "jjjjxxxxxKxkxxxxpxppx.tt..xx..mf", // e0
                                       "xxxxx.xxxxxxxmxxmmmmmmmmmmmmmmmm"  // 0f 00
                                       "xxxxxxxxmmmmmmmmx.xxxxxx0x0xxxxx"  // 0f 20
                                       "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"  // 0f 40
                                       "mmmmmmmmmmmmmmmmBBBBmmm.xxxxmmmm"  // 0f 60
                                       "JJJJJJJJJJJJJJJJmmmmmmmmmmmmmmmm"  // 0f 80
                                       "xx.mBmxxxxxmBmmmmmxmxxmmmxBmmmmm"  // 0f a0
                                       "mmBmBBBm........mmmmmmmmmmmmmmmm"  // 0f c0
                                       "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx"};
    return map < 2 ? forms[map][opcode] : map == 2 ? 'm' : map == 3 ? 'B' : 'x';
}

static inline size_t modrm_size(const uint8_t *modrm)
{
    unsigned mod = modrm[0] >> 6;
    bool sib = mod != 3 && (modrm[0] & 7) == 4;
    bool absolute = mod == 0 && (modrm[sib] & 7) == 5;
    return 1U + sib + (mod == 1 ? 1 : mod == 2 || absolute ? 4 : 0);
}

// Steps over the escape bytes or the VEX prefix at `*at`, and gives the form of the opcode there.
static inline char escaped_form(const uint8_t *code, size_t *at)
{
    uint8_t first = code[*at], second = code[*at + 1];
    unsigned map = first == 0x0f   ? (second == 0x38   ? 2
                                      : second == 0x3a ? 3
                                                       : 1)
                   : first == 0xc5 ? 1
                                   : second & (first == 0xc4 ? 31 : 7);
    *at += first == 0x0f ? 1 + (map > 1) : first == 0xc5 ? 2 : first == 0xc4 ? 3 : 4;
    return map ? opcode_form(map, code[*at]) : 'x';
}

// Reads up to twice LONGEST_INSTRUCTION bytes.
static inline struct instruction instruction_decode(const uint8_t *code)
{
    size_t at = 0, word = 4;
    for (; at < LONGEST_INSTRUCTION && opcode_form(0, code[at]) == 'p'; at++)
        word = code[at] == 0x66 ? 2 : word;
    bool wide = at && (code[at - 1] & 0xf8) == 0x48;
    word = wide ? 4 : word;
    char form = opcode_form(0, code[at]);
    if (form == '0' || form == 'V')
        form = escaped_form(code, &at);
    const uint8_t *operands = code + ++at;
    unsigned group = *operands >> 3 & 7;
    if (form == 'f')
        form = group < 2 ? 'm' : 'x';
    else if (form == 't' || form == 'c')
        form = group < 2 ? "BZ"[operands[-1] & 1] : form == 't' ? 'm' : 'x';

    uint8_t bits = form == 'j' || form == 'k' ? 8 : form == 'J' || form == 'K' ? 32 : 0;
    size_t size = at + bits / 8;
    size += form == 'm' || form == 'B' || form == 'Z' ? modrm_size(operands) : 0;
    size += form == 'b' || form == 'B' ? 1 : form == 'z' || form == 'Z' ? word : 0;
    size += form == 'v' ? (wide ? 8 : word) : 0;
    if (form == 'x' || form == '0' || form == 'p' || size > LONGEST_INSTRUCTION)
        return (struct instruction){0};
    int32_t near;
    __builtin_memcpy(&near, operands, sizeof near);
    return (struct instruction){.size = (uint8_t)size,
                                .falls_through = form != 'k' && form != 'K',
                                .bits = bits,
                                .field = (uint8_t)at,
                                .distance = (int64_t)size + (bits == 8 ? (int8_t)*operands : near)};
}
