// Tells a switch or a computed goto from a tail call through a pointer.
//
// Two things decide: how the jump's operand was made, and how deep the stack is. A jump leaves the
// stack as it is, so it can only reach places that expect the same depth. references.c has marked
// the places that tables and pointers can lead to; any other arithmetic could lead anywhere.
#include "patch/analysis.h"

enum { LONGEST_LOOK_BACK = 48 };

enum origin {
    ORIGIN_ELSEWHERE,  // the value is made in another block, or by the caller
    ORIGIN_POINTER,    // it is an address as it was stored or taken
    ORIGIN_OFFSET,     // a 32-bit number, widened
    ORIGIN_TABLE,      // an address plus such an offset
    ORIGIN_ARITHMETIC, // anything else
};

static ZydisRegister whole(ZydisRegister name)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
}

// The nearest instruction before `at` in its straight run of code that writes `name`, or NULL.
static const struct instruction *find_writer(const struct analysis *analysis,
                                             const struct part *part, const struct instruction *at,
                                             ZydisRegister name, struct decoded *decoded)
{
    const struct instruction *first = &analysis->instructions.items[part->first];
    for (int steps = 0; at > first && steps < LONGEST_LOOK_BACK; steps++) {
        if (!goes_on(--at) || !instruction_decode(analysis, at, decoded))
            return NULL;
        if (at->kind == KIND_CALL && name == ZYDIS_REGISTER_RAX)
            return at;
        for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
            const ZydisDecodedOperand *operand = &decoded->operands[i];
            if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && whole(operand->reg.value) == name &&
                operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                return at;
        }
    }
    return NULL;
}

// Follows copies back to where the value in `name` was made. For a sum of two registers, it gives
// the instruction in `*at` and the two in `terms`, and returns ORIGIN_TABLE.
static enum origin trace_value(const struct analysis *analysis, const struct part *part,
                               const struct instruction **at, ZydisRegister name,
                               ZydisRegister terms[2])
{
    struct decoded decoded;
    const ZydisDecodedOperand *source = &decoded.operands[1];
    while ((*at = find_writer(analysis, part, *at, name, &decoded))) {
        ZydisMnemonic mnemonic = decoded.instruction.mnemonic;
        bool from_register = decoded.instruction.operand_count_visible == 2 &&
                             source->type == ZYDIS_OPERAND_TYPE_REGISTER;
        if (mnemonic == ZYDIS_MNEMONIC_MOV && from_register && source->size == 64) {
            name = source->reg.value;
            continue;
        }
        if (mnemonic == ZYDIS_MNEMONIC_MOVSXD || mnemonic == ZYDIS_MNEMONIC_CDQE)
            return ORIGIN_OFFSET;
        if (mnemonic == ZYDIS_MNEMONIC_ADD && from_register) {
            terms[0] = name;
            terms[1] = source->reg.value;
            return ORIGIN_TABLE;
        }
        if (mnemonic == ZYDIS_MNEMONIC_LEA && source->mem.scale == 1 && !source->mem.disp.value) {
            terms[0] = source->mem.base;
            terms[1] = source->mem.index;
            return ORIGIN_TABLE;
        }
        bool is_pointer = mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_POP ||
                          mnemonic == ZYDIS_MNEMONIC_MOVQ || mnemonic == ZYDIS_MNEMONIC_VMOVQ ||
                          decoded.instruction.meta.category == ZYDIS_CATEGORY_CMOV ||
                          (*at)->kind == KIND_CALL ||
                          (mnemonic == ZYDIS_MNEMONIC_LEA && (*at)->displacement_at);
        return is_pointer ? ORIGIN_POINTER : ORIGIN_ARITHMETIC;
    }
    return ORIGIN_ELSEWHERE;
}

static enum origin origin_of(const struct analysis *analysis, const struct part *part,
                             const struct instruction *jump)
{
    struct decoded decoded;
    ZydisRegister terms[2], ignored[2];
    if (!instruction_decode(analysis, jump, &decoded))
        return ORIGIN_ARITHMETIC;
    if (decoded.operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER)
        return ORIGIN_POINTER;
    const struct instruction *sum = jump;
    enum origin origin = trace_value(analysis, part, &sum, decoded.operands[0].reg.value, terms);
    for (size_t i = 0; origin == ORIGIN_TABLE && i < COUNT_OF(terms); i++) {
        const struct instruction *at = sum;
        if (trace_value(analysis, part, &at, terms[i], ignored) == ORIGIN_OFFSET)
            return ORIGIN_TABLE;
    }
    return origin == ORIGIN_TABLE || origin == ORIGIN_OFFSET ? ORIGIN_ARITHMETIC : origin;
}

// Whether the function has an instruction with any of the `traits`. With `at_return`, only one
// counts at which the function has nothing on the stack.
static bool has_place(const struct analysis *analysis, struct part *function, uint16_t traits,
                      bool at_return)
{
    EACH_PART_OF (part, analysis, function)
        EACH_INSTRUCTION_OF (at, analysis, part)
            if (at->traits & traits &&
                (!at_return || stack_state_at(analysis, at->address) == STACK_AT_RETURN))
                return true;
    return false;
}

// Whether the jump itself indexes a table of addresses in its own function.
static bool indexes_table(const struct analysis *analysis, const struct part *function,
                          const struct instruction *jump)
{
    struct cursor table = code_at(analysis->code, jump->traits & TAKES_ADDRESS ? jump->target : 0);
    uint64_t address = cursor_u64(&table);
    const struct part *first = part_at(analysis, address);
    return first && owner_of(analysis, first) == function && address != function->start;
}

enum indirect_kind indirect_classify(const struct analysis *analysis, const struct part *part,
                                     const struct instruction *jump)
{
    struct part *function = owner_of(analysis, part);
    enum origin origin = origin_of(analysis, part, jump);
    enum stack_state stack = stack_state_at(analysis, jump->address);
    if (origin == ORIGIN_ARITHMETIC || stack == STACK_UNKNOWN)
        return INDIRECT_UNKNOWN;
    // A label whose address is computed may be the base of offsets that no table here shows.
    if (origin != ORIGIN_POINTER && has_place(analysis, function, COMPUTED_LABEL, false))
        return INDIRECT_UNKNOWN;
    if (origin == ORIGIN_TABLE)
        return function->has_table ? INDIRECT_INSIDE : INDIRECT_UNKNOWN;
    if (indexes_table(analysis, function, jump))
        return INDIRECT_INSIDE;
    uint16_t places = LABEL | COMPUTED_LABEL | (origin == ORIGIN_ELSEWHERE ? IN_TABLE : 0);
    if (stack != STACK_AT_RETURN)
        return has_place(analysis, function, places, false) ? INDIRECT_INSIDE : INDIRECT_UNKNOWN;
    bool may_stay = has_place(analysis, function, places, true);
    return may_stay || jump->traits & USES_RED_ZONE ? INDIRECT_UNKNOWN : INDIRECT_TAIL_CALL;
}
