// Holds the runtime's small decoder against Zydis.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <Zydis/Zydis.h>
#include <cmocka.h>

#include "format/instruction.h"

#ifdef __x86_64__
static void compare(const ZydisDecoder *decoder, const uint8_t *code, size_t *understood)
{
    ZydisDecodedInstruction truth;
    struct instruction ours = instruction_decode(code);
    if (!ours.size || !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decoder, NULL, code,
                                                                  LONGEST_INSTRUCTION, &truth)))
        return;
    ++*understood;
    if (ours.size != truth.length)
        fail_msg("%02x %02x %02x %02x %02x %02x has %d bytes, not %d", code[0], code[1], code[2],
                 code[3], code[4], code[5], truth.length, ours.size);
    ZydisInstructionCategory kind = truth.meta.category;
    assert_true(kind != ZYDIS_CATEGORY_CALL && kind != ZYDIS_CATEGORY_RET);
    assert_int_equal(ours.falls_through, kind != ZYDIS_CATEGORY_UNCOND_BR);
    assert_int_equal(ours.bits, truth.raw.imm[0].is_relative ? truth.raw.imm[0].size : 0);
    if (ours.bits) {
        assert_int_equal(ours.field, truth.raw.imm[0].offset);
        assert_int_equal(ours.distance, truth.length + truth.raw.imm[0].value.s);
    }
}

static void every_opcode_has_the_length_that_zydis_gives(void **state)
{
    (void)state;
    static const char *const heads[] = {"",
                                        "\x66",
                                        "\x48",
                                        "\x66\x48",
                                        "\xf3",
                                        "\x67",
                                        "\x0f",
                                        "\x66\x0f",
                                        "\xf2\x0f",
                                        "\xf3\x48\x0f",
                                        "\x0f\x38",
                                        "\x66\x0f\x38",
                                        "\x66\x0f\x3a",
                                        "\xc5\xf9",
                                        "\xc4\xe2\x79",
                                        "\xc4\xe3\x79",
                                        "\x62\xf1\x7d\x48",
                                        "\x62\xf2\x7d\x48",
                                        "\x62\xf3\x7d\x48"};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    unsigned seed = 1;
    size_t understood = 0;
    for (size_t head = 0; head < sizeof heads / sizeof *heads; head++) {
        for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
            uint8_t code[2 * LONGEST_INSTRUCTION];
            size_t at = 0;
            for (; heads[head][at]; at++)
                code[at] = (uint8_t)heads[head][at];
            code[at++] = (uint8_t)(pair >> 8);
            code[at++] = (uint8_t)pair;
            while (at < sizeof code)
                code[at++] = (uint8_t)(rand_r(&seed) >> 8);
            compare(&decoder, code, &understood);
        }
    }
    assert_true(understood > 400000);
}
#define TEST cmocka_unit_test(every_opcode_has_the_length_that_zydis_gives)
#else
static void jumps_have_their_distances(void **state)
{
    (void)state;
    // b -4; b.ne -8; cbz x0, +12; tbnz w0, #0, -16
    const uint32_t words[] = {0x17ffffff, 0x54ffffc1, 0xb4000060, 0x3707ff80};
    const int64_t distances[] = {-4, -8, 12, -16};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        assert_int_equal(instruction_decode((const uint8_t *)&words[i]).distance, distances[i]);
}
#define TEST cmocka_unit_test(jumps_have_their_distances)
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {TEST};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
