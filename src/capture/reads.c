#include "capture/reads.h"

#include <Zydis/Zydis.h>

#include "format/compiler.h"

enum { WORD = 8, MOST_INSTRUCTIONS = 256, FLOAT_REGISTERS = 8 };

#define UNKNOWN INT64_MAX

struct scan {
    struct reads reads;
    uint32_t written[2];
    int64_t rsp, rbp; // from the first argument on the stack, or UNKNOWN
};

static ZydisRegister whole(ZydisRegister part)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

static void touch(struct scan *scan, ZydisRegister part, bool writes)
{
    static const ZydisRegister integers[] = {ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI,
                                             ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX,
                                             ZYDIS_REGISTER_R8,  ZYDIS_REGISTER_R9};
    unsigned vector = whole(part) - ZYDIS_REGISTER_ZMM0;
    uint32_t bits[2] = {[FETCH_FLOAT_REGISTER] = vector < FLOAT_REGISTERS ? 1U << vector : 0};
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        bits[FETCH_INTEGER_REGISTER] |= (uint32_t)(whole(part) == integers[i]) << i;
    for (size_t base = 0; base < COUNT_OF(bits); base++) {
        scan->written[base] |= writes ? bits[base] : 0;
        scan->reads.registers[base] |= bits[base] & ~scan->written[base];
    }
}

// Others may name a register whose value does not matter, as `xor` and `push` often do.
static bool needs_its_sources(const ZydisDecodedInstruction *instruction)
{
    ZydisMnemonic name = instruction->mnemonic;
    return instruction->operand_count_visible == 2 &&
           (instruction->meta.category == ZYDIS_CATEGORY_DATAXFER || name == ZYDIS_MNEMONIC_LEA ||
            name == ZYDIS_MNEMONIC_CMP || name == ZYDIS_MNEMONIC_TEST ||
            name == ZYDIS_MNEMONIC_CVTSS2SD);
}

static void note_read(struct scan *scan, const ZydisDecodedOperand *operand)
{
    bool only_read = operand->actions == ZYDIS_OPERAND_ACTION_READ;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && only_read)
        touch(scan, operand->reg.value, false);
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return;
    touch(scan, operand->mem.base, false);
    touch(scan, operand->mem.index, false);
    int64_t base = operand->mem.base == ZYDIS_REGISTER_RSP   ? scan->rsp
                   : operand->mem.base == ZYDIS_REGISTER_RBP ? scan->rbp
                                                             : UNKNOWN;
    if (base == UNKNOWN || !only_read || operand->mem.index != ZYDIS_REGISTER_NONE)
        return;
    uint64_t word = (uint64_t)(base + operand->mem.disp.value) / WORD;
    scan->reads.stack |= word < 64 ? UINT64_C(1) << word : 0;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister which)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && whole(operand->reg.value) == which;
}

static void note_write(struct scan *scan, ZydisMnemonic name, const ZydisDecodedOperand *operands,
                       const ZydisDecodedOperand *written)
{
    touch(scan, written->reg.value, true);
    if (is_register(written, ZYDIS_REGISTER_RBP))
        scan->rbp = name == ZYDIS_MNEMONIC_MOV && is_register(&operands[1], ZYDIS_REGISTER_RSP)
                        ? scan->rsp
                        : UNKNOWN;
    if (!is_register(written, ZYDIS_REGISTER_RSP) || scan->rsp == UNKNOWN ||
        name == ZYDIS_MNEMONIC_CALL)
        return;
    bool constant = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    if (name == ZYDIS_MNEMONIC_PUSH)
        scan->rsp -= WORD;
    else if (constant && (name == ZYDIS_MNEMONIC_SUB || name == ZYDIS_MNEMONIC_ADD))
        scan->rsp +=
            name == ZYDIS_MNEMONIC_ADD ? operands[1].imm.value.s : -operands[1].imm.value.s;
    else
        scan->rsp = UNKNOWN;
}

struct reads reads_find(struct cursor code)
{
    struct scan scan = {.rsp = -WORD, .rbp = UNKNOWN};
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (int count = 0;
         count < MOST_INSTRUCTIONS &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.base + code.at, cursor_left(&code),
                                             &instruction, operands));
         count++) {
        ZydisInstructionCategory category = instruction.meta.category;
        if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_UNCOND_BR)
            break;
        for (size_t i = 0; needs_its_sources(&instruction) && i < instruction.operand_count_visible;
             i++)
            note_read(&scan, &operands[i]);
        for (size_t i = 0; i < instruction.operand_count; i++)
            if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                note_write(&scan, instruction.mnemonic, operands, &operands[i]);
        if (category == ZYDIS_CATEGORY_CALL)
            scan.written[FETCH_INTEGER_REGISTER] = scan.written[FETCH_FLOAT_REGISTER] = UINT32_MAX;
        cursor_take(&code, instruction.length);
    }
    return scan.reads;
}

struct place reads_narrow(const struct reads *reads, struct place place, uint64_t size)
{
    bool any = false;
    for (size_t i = 0; place.kind == PLACE_REGISTERS && i < COUNT_OF(place.parts); i++) {
        place.parts[i].present &=
            reads->registers[place.parts[i].base] >> place.parts[i].number & 1;
        any |= place.parts[i].present;
    }
    if (place.kind == PLACE_STACK && (size <= WORD || place.indirect) && place.offset / WORD < 64)
        any = reads->stack >> place.offset / WORD & 1;
    return any ? place : (struct place){.kind = PLACE_NONE};
}
