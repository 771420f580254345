#include "symbols/unwind.h"

#include <dwarf.h>

#include "symbols/binary.h"

// The registers that a call preserves, and so the only ones by which a caller can find its frame.
// A signal's frame holds them all.
#if defined(__x86_64__)
#define PRESERVED 0xf048U
#define ADDRESS_MASK UINT64_MAX
enum { REGISTER_RETURN = 16 };
#else
#define PRESERVED 0x3ff80000U
// Pointer authentication signs a return address in its upper bits.
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
enum { REGISTER_RETURN = 30 };
#endif

enum { WORD = sizeof(uint64_t), EXPRESSION_DEPTH = 16 };

// A register plus an offset, unless it takes an expression. libdw owns those.
struct place {
    const Dwarf_Op *ops;
    uint32_t op_count;
    int32_t offset;
    uint8_t base;  // a register, or BASE_FRAME
    bool is_value; // otherwise it is the address of the value
    uint8_t target;
};

enum { BASE_FRAME = REGISTER_COUNT };

struct unwind_rule {
    struct place frame; // the canonical frame address: the caller's stack pointer
    bool outermost, signal;
    uint8_t return_register, saved_count;
    struct place saved[];
};

// Expressions of the plain kinds may lie in the caller's memory, and all others in libdw's.
static struct place place_of(const Dwarf_Op *ops, size_t count)
{
    struct place place = {.is_value = count && ops[count - 1].atom == DW_OP_stack_value};
    count -= place.is_value;
    if (count == 1 && (ops->atom == DW_OP_bregx || ops->atom == DW_OP_regx)) {
        place.base = ops->number < REGISTER_COUNT ? (uint8_t)ops->number : REGISTER_SP;
        place.offset = ops->atom == DW_OP_bregx ? (int32_t)ops->number2 : 0;
        place.is_value |= ops->atom == DW_OP_regx;
    } else if (count && ops->atom == DW_OP_call_frame_cfa &&
               (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst))) {
        place.base = BASE_FRAME;
        place.offset = count == 2 ? (int32_t)ops[1].number : 0;
    } else {
        place.ops = ops;
        place.op_count = (uint32_t)count;
    }
    return place;
}

static struct unwind_rule *rule_of(Dwarf_Frame *frame)
{
    bool signal;
    Dwarf_Op plain[3], *ops;
    size_t count;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &signal);
    if (return_register < 0 || return_register >= REGISTER_COUNT ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || !count)
        return NULL;
    struct unwind_rule *rule = xcalloc(1, sizeof *rule + REGISTER_COUNT * sizeof *rule->saved);
    rule->frame = place_of(ops, count);
    rule->signal = signal;
    rule->return_register = (uint8_t)return_register;
    for (int number = 0; number < REGISTER_COUNT; number++) {
        bool wanted = signal || number == return_register || PRESERVED >> number & 1;
        if (!wanted || number == REGISTER_SP ||
            dwarf_frame_register(frame, number, plain, &ops, &count) != 0)
            continue;
        // With no operations, the register is unchanged if `ops` is NULL, and otherwise undefined.
        rule->outermost |= number == return_register && !count && ops;
        if (!count)
            continue;
        struct place *place = &rule->saved[rule->saved_count];
        *place = place_of(ops, count);
        place->target = (uint8_t)number;
        rule->saved_count += place->ops != plain;
    }
    return xrealloc(rule, 1, sizeof *rule + rule->saved_count * sizeof *rule->saved);
}

struct unwind_rule *binary_unwind_rule(struct binary *binary, uint64_t address)
{
    if (!binary->cfi_sought && !elf_file_changed(&binary->file))
        binary->cfi = dwarf_getcfi_elf(binary->file.elf);
    binary->cfi_sought = true;
    SCOPED(free_pointer) Dwarf_Frame *frame = NULL;
    GElf_Shdr header;
    // Code that was built without unwind tables may still have them for debuggers.
    if ((!binary->cfi || dwarf_cfi_addrframe(binary->cfi, address, &frame) != 0) &&
        section_named(&binary->file, NULL, ".debug_frame", &header))
        dwarf_cfi_addrframe(dwarf_getcfi(binary_dwarf(binary)), address, &frame);
    return frame ? rule_of(frame) : NULL;
}

struct evaluation {
    const struct machine_state *state;
    const struct stack_memory *memory;
    uint64_t frame;
    uint64_t stack[EXPRESSION_DEPTH];
    size_t depth;
};

static bool push(struct evaluation *run, uint64_t value)
{
    if (run->depth == EXPRESSION_DEPTH)
        return false;
    run->stack[run->depth++] = value;
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

// The operations that PLTs, signal frames, realigned stacks and hand-written assembly use.
static bool operate(struct evaluation *run, const Dwarf_Op *op)
{
    unsigned atom = op->atom, base = atom - DW_OP_breg0;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        return push(run, atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        return push(run, op->number);
    if (base < REGISTER_COUNT)
        return push(run, run->state->registers[base] + op->number);
    if (atom == DW_OP_call_frame_cfa)
        return push(run, run->frame);
    if (!run->depth)
        return false;
    uint64_t *top = &run->stack[run->depth - 1];
    if (atom == DW_OP_deref)
        return run->memory->read(run->memory->context, *top, top);
    if (atom == DW_OP_plus_uconst)
        return combine(DW_OP_plus, top, op->number);
    run->depth--;
    return atom == DW_OP_drop || (run->depth && combine(op->atom, top - 1, *top));
}

static bool locate(const struct place *place, const struct machine_state *state, uint64_t frame,
                   const struct stack_memory *memory, uint64_t *result)
{
    if (likely(!place->ops)) {
        *result = (place->base == BASE_FRAME ? frame : state->registers[place->base]) +
                  (uint64_t)(int64_t)place->offset;
        return true;
    }
    struct evaluation run = {.state = state, .memory = memory, .frame = frame};
    for (size_t i = 0; i < place->op_count; i++)
        if (!operate(&run, &place->ops[i]))
            return false;
    *result = run.depth ? run.stack[run.depth - 1] : 0;
    return run.depth;
}

static enum unwind_result follow_frame_pointer(struct machine_state *state,
                                               const struct stack_memory *memory)
{
    uint64_t frame = state->registers[REGISTER_FP], above, pc;
    if (frame < state->registers[REGISTER_SP] || frame % WORD ||
        !memory->read(memory->context, frame, &above) ||
        !memory->read(memory->context, frame + WORD, &pc))
        return UNWIND_STUCK;
    state->registers[REGISTER_FP] = above;
    state->registers[REGISTER_SP] = frame + WORD + WORD;
    state->pc = pc & ADDRESS_MASK;
    return UNWIND_CALLER;
}

enum unwind_result unwind_leaf(struct machine_state *state, const struct stack_memory *memory)
{
#if defined(__x86_64__)
    if (!memory->read(memory->context, state->registers[REGISTER_SP], &state->pc))
        return UNWIND_STUCK;
    state->registers[REGISTER_SP] += WORD;
#else
    (void)memory;
    state->pc = state->registers[REGISTER_RETURN] & ADDRESS_MASK;
#endif
    return UNWIND_CALLER;
}

enum unwind_result unwind_step(const struct unwind_rule *rule, struct machine_state *state,
                               const struct stack_memory *memory)
{
    if (!rule)
        return follow_frame_pointer(state, memory);
    if (rule->outermost)
        return UNWIND_OUTERMOST;
#if defined(__x86_64__)
    state->registers[REGISTER_RETURN] = state->pc; // a PLT's rule asks for it
#endif
    uint64_t frame, bottom = state->registers[REGISTER_SP], values[REGISTER_COUNT];
    if (!locate(&rule->frame, state, 0, memory, &frame) || (frame < bottom && !rule->signal))
        return UNWIND_STUCK;
    for (size_t i = 0; i < rule->saved_count; i++) {
        const struct place *place = &rule->saved[i];
        if (!locate(place, state, frame, memory, &values[i]))
            return UNWIND_STUCK;
        // In an epilogue, the rules still point to the slots that have been popped.
        if (!place->is_value && values[i] < bottom)
            values[i] = state->registers[place->target];
        else if (!place->is_value && !memory->read(memory->context, values[i], &values[i]))
            return UNWIND_STUCK;
    }
    for (size_t i = 0; i < rule->saved_count; i++)
        state->registers[rule->saved[i].target] = values[i];
    uint64_t pc = state->registers[rule->return_register] & ADDRESS_MASK;
    if (frame == bottom && pc == state->pc)
        return UNWIND_STUCK;
    state->registers[REGISTER_SP] = frame;
    state->pc = pc;
    return !pc ? UNWIND_OUTERMOST : rule->signal ? UNWIND_INTERRUPTED : UNWIND_CALLER;
}
