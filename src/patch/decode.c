// Decodes all of a file's code, and keeps the little that the analysis needs of each instruction.
// Decoding starts afresh at each part, so data between functions cannot put it out of step.
#include "format/wait_record.h"
#include "patch/analysis.h"

enum { BLOCK_SHIFT = 6, RED_ZONE_SIZE = 128, NUMBER_OF_RSP = 4, NUMBER_OF_RBP = 5 };

static uint8_t status_flags(ZydisAccessedFlagsMask mask)
{
    // The others lie in the low byte already. The overflow flag takes an unused bit there.
    const ZydisAccessedFlagsMask low = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF |
                                       ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF;
    return (uint8_t)((mask & low) | (mask & ZYDIS_CPUFLAG_OF ? 2 : 0));
}

static uint8_t kind_of(const ZydisDecodedInstruction *in)
{
    bool direct = in->raw.imm[0].is_relative;
    switch (in->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return KIND_CALL;
    case ZYDIS_CATEGORY_RET:
        return MOVE_RETURN;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return KIND_FIXED;
    default:
        break;
    }
    if (in->mnemonic == ZYDIS_MNEMONIC_JMP)
        return direct ? MOVE_JUMP : MOVE_INDIRECT;
    if (direct) {
        bool is_jcc = (in->opcode & 0xf0) == (in->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70);
        return is_jcc ? MOVE_BRANCH : KIND_FIXED_BRANCH;
    }
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return KIND_STOP;
    case ZYDIS_MNEMONIC_ENDBR64:
        return KIND_FIXED;
    default:
        return MOVE_COPY;
    }
}

// Decoding operands costs as much again, so the raw fields first say whether rsp may be among them.
static bool may_use_stack_pointer(const ZydisDecodedInstruction *in)
{
    if (!(in->attributes & ZYDIS_ATTRIB_HAS_MODRM) || in->mnemonic == ZYDIS_MNEMONIC_LEA)
        return false;
    if (in->attributes & ZYDIS_ATTRIB_HAS_SIB && in->raw.sib.base == NUMBER_OF_RSP &&
        in->raw.disp.value < 0)
        return true;
    return (in->mnemonic == ZYDIS_MNEMONIC_MOV || in->mnemonic == ZYDIS_MNEMONIC_XCHG) &&
           (in->raw.modrm.reg == NUMBER_OF_RSP ||
            (in->raw.modrm.mod == 3 && in->raw.modrm.rm == NUMBER_OF_RSP));
}

static uint16_t stack_traits(const struct analysis *analysis, const ZydisDecoderContext *context,
                             const ZydisDecodedInstruction *in)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint8_t count = in->operand_count_visible;
    uint16_t traits = 0;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&analysis->decoder, context, in, operands, count)))
        return LOADS_STACK;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->reg.value == ZYDIS_REGISTER_RSP &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            traits |= LOADS_STACK;
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.base != ZYDIS_REGISTER_RSP ||
            operand->mem.disp.value >= 0 || operand->mem.disp.value < -RED_ZONE_SIZE ||
            // A locked `or $0` down there is a memory barrier, and changes nothing.
            in->attributes & ZYDIS_ATTRIB_HAS_LOCK)
            continue;
        // An indexed operand may well lie above the stack pointer, as `array[i - 1]` does.
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            traits |= USES_RED_ZONE;
        else if (operand->mem.index == ZYDIS_REGISTER_NONE)
            traits |= USES_RED_ZONE | READS_RED_ZONE;
    }
    return traits;
}

static void find_target(const struct code *code, const ZydisDecodedInstruction *in,
                        struct instruction *at)
{
    uint32_t next = at->address + at->length;
    bool has_memory = in->attributes & ZYDIS_ATTRIB_HAS_MODRM && in->raw.modrm.mod != 3;
    if (in->raw.imm[0].is_relative) {
        at->target = next + (uint32_t)in->raw.imm[0].value.s;
    } else if (has_memory && in->raw.modrm.mod == 0 && in->raw.modrm.rm == NUMBER_OF_RBP) {
        at->target = next + (uint32_t)in->raw.disp.value;
        at->displacement_at = in->raw.disp.offset;
        at->traits |= in->mnemonic == ZYDIS_MNEMONIC_LEA ? TAKES_ADDRESS : 0;
        at->traits |= code->position_dependent && in->raw.imm[0].size == 32 ? HAS_NUMBER : 0;
        if (in->address_width != 64)
            at->kind = KIND_INVALID;
    } else if (code->position_dependent) {
        uint64_t number = in->raw.imm[0].size >= 32 ? in->raw.imm[0].value.u : 0;
        if (!number && in->raw.disp.size == 32)
            number = (uint64_t)in->raw.disp.value;
        if (number && code_section(code, number)) {
            at->target = (uint32_t)number;
            at->traits |= TAKES_ADDRESS;
        }
    }
}

// A function may fill its red zone through such a pointer before it reads from there.
static bool points_into_red_zone(const ZydisDecodedInstruction *in)
{
    return in->mnemonic == ZYDIS_MNEMONIC_LEA && in->attributes & ZYDIS_ATTRIB_HAS_SIB &&
           in->raw.sib.base == NUMBER_OF_RSP && !in->raw.rex.B && in->raw.disp.value < 0 &&
           (in->raw.modrm.reg != NUMBER_OF_RSP || in->raw.rex.R);
}

// Looks back from the system call at `address` for a `mov $NUMBER, %eax` that surely precedes it.
static bool may_wait(const struct analysis *analysis, uint32_t address)
{
    enum { MOV_TO_EAX = 0xb8, LONGEST_LOOK_BACK = 4 };
    const struct instruction *all = analysis->instructions.items;
    for (size_t i = analysis->instructions.count, seen = 0; i-- && seen++ < LONGEST_LOOK_BACK;) {
        if (all[i].address + all[i].length != address || all[i].kind != MOVE_COPY)
            break;
        struct cursor bytes = code_at(analysis->code, address = all[i].address);
        if (all[i].length == 5 && cursor_u8(&bytes) == MOV_TO_EAX)
            return system_call_class(cursor_u32(&bytes)) != SYSTEM_CALL_OTHER;
    }
    return true;
}

static struct instruction decode(const struct analysis *analysis, const uint8_t *bytes,
                                 uint32_t address, uint32_t end)
{
    ZydisDecoderContext context;
    ZydisDecodedInstruction in;
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&analysis->decoder, &context, bytes, end - address, &in)))
        return (struct instruction){.address = address, .length = 1, .kind = KIND_INVALID};
    struct instruction at = {.address = address, .length = in.length, .kind = kind_of(&in)};
    find_target(analysis->code, &in, &at);
    if (in.cpu_flags && at.kind != KIND_FIXED) {
        const ZydisAccessedFlags *flags = in.cpu_flags;
        at.flags_read = status_flags(flags->tested);
        at.flags_written =
            status_flags(flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
    }
    if (in.mnemonic == ZYDIS_MNEMONIC_NOP || in.mnemonic == ZYDIS_MNEMONIC_INT3)
        at.traits |= IS_PADDING;
    if (in.mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        at.traits |= IS_ENDBR;
    if ((at.kind == MOVE_RETURN && in.opcode != 0xc3) ||
        in.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        at.traits |= ODD_RETURN;
    if (may_use_stack_pointer(&in))
        at.traits |= stack_traits(analysis, &context, &in);
    if (points_into_red_zone(&in))
        at.traits |= USES_RED_ZONE;
    if (in.mnemonic == ZYDIS_MNEMONIC_SYSCALL && may_wait(analysis, address))
        at.traits |= MAY_WAIT;
    return at;
}

static void decode_run(struct analysis *analysis, const struct section *section, uint32_t address,
                       uint32_t end)
{
    while (address < end) {
        struct instruction at =
            decode(analysis, section->bytes + (address - section->address), address, end);
        vector_push(&analysis->instructions, at);
        address += at.length;
    }
}

static void index_blocks(struct analysis *analysis)
{
    const struct code *code = analysis->code;
    size_t blocks = ((code->end - code->start) >> BLOCK_SHIFT) + 1, block = 0;
    analysis->block_starts = xcalloc(blocks, sizeof *analysis->block_starts);
    for (uint32_t i = 0; i < analysis->instructions.count; i++)
        while (block <= (analysis->instructions.items[i].address - code->start) >> BLOCK_SHIFT)
            analysis->block_starts[block++] = i;
    while (block < blocks)
        analysis->block_starts[block++] = (uint32_t)analysis->instructions.count;
}

void instructions_decode(struct analysis *analysis)
{
    const struct code *code = analysis->code;
    ZydisDecoderInit(&analysis->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    size_t next = 0;
    for (size_t i = 0; i < code->sections.count; i++) {
        const struct section *section = &code->sections.items[i];
        uint32_t address = section->address, end = address + section->size;
        for (; next < analysis->parts.count && analysis->parts.items[next].start < end; next++) {
            struct part *part = &analysis->parts.items[next];
            decode_run(analysis, section, address, part->start);
            part->first = (uint32_t)analysis->instructions.count;
            decode_run(analysis, section, part->start, address = part->end);
            part->limit = (uint32_t)analysis->instructions.count;
        }
        if (section->executable)
            decode_run(analysis, section, address, end);
    }
    index_blocks(analysis);
}

struct instruction *instruction_at(const struct analysis *analysis, uint64_t address)
{
    if (address < analysis->code->start || address >= analysis->code->end)
        return NULL;
    struct instruction *all = analysis->instructions.items;
    size_t i = analysis->block_starts[(address - analysis->code->start) >> BLOCK_SHIFT];
    while (i < analysis->instructions.count && all[i].address < address)
        i++;
    return i < analysis->instructions.count && all[i].address == address ? &all[i] : NULL;
}

bool instruction_decode(const struct analysis *analysis, const struct instruction *at,
                        struct decoded *decoded)
{
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&analysis->decoder, code_at(analysis->code, at->address).base,
                               at->length, &decoded->instruction, decoded->operands));
}
