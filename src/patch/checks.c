// Finds each function's exits, and refuses the functions that a sled would harm.
//
// A sled makes a call, which overwrites the red zone and may change the flags. The ABI says that
// both are dead at a function's entry and exits, but hand-written code need not follow it.
#include "patch/analysis.h"

enum { LONGEST_LOOK_AHEAD = 32, ALL_FLAGS = 0xd7, LONGEST_TAIL_CHAIN = 8 };

// Whether the code from `at` on tests a flag before it sets it.
static bool takes_flags(const struct analysis *analysis, const struct instruction *at)
{
    const struct instruction *end = analysis->instructions.items + analysis->instructions.count;
    uint8_t written = 0;
    for (int steps = 0; at && at < end && steps < LONGEST_LOOK_AHEAD; steps++) {
        if (at->flags_read & ~written)
            return true;
        written |= at->flags_written;
        if (written == ALL_FLAGS || at->kind == KIND_CALL ||
            (!goes_on(at) && at->kind != MOVE_JUMP))
            break;
        at = at->kind == MOVE_JUMP ? instruction_at(analysis, at->target) : at + 1;
    }
    return false;
}

static bool reads_red_zone_first(const struct analysis *analysis, const struct part *part)
{
    EACH_INSTRUCTION_OF (at, analysis, part)
        if (at->traits & USES_RED_ZONE)
            return at->traits & READS_RED_ZONE;
    return false;
}

static void check_entry(const struct analysis *analysis, struct part *function)
{
    enum refusal refusal = REFUSAL_NONE;
    if (!function->starts_frame || function->named_cold)
        refusal = REFUSAL_NOT_CALLED;
    else if (takes_flags(analysis, entry_of(analysis, function)))
        refusal = REFUSAL_LIVE_FLAGS;
    else if (reads_red_zone_first(analysis, function))
        refusal = REFUSAL_RED_ZONE;
    function->odd_entry = refusal != REFUSAL_NONE;
    refuse(analysis, function, refusal);
}

// Refuses the function at `address`, and those whose exits stand for its own after a tail call.
// NOLINTNEXTLINE(misc-no-recursion): LONGEST_TAIL_CHAIN bounds it
static void refuse_callee(struct analysis *analysis, uint64_t address, enum refusal refusal,
                          int depth)
{
    struct part *callee = part_at(analysis, address);
    if (!callee || depth == LONGEST_TAIL_CHAIN || owner_of(analysis, callee)->refusal == refusal)
        return;
    owner_of(analysis, callee)->refusal = refusal;
    EACH_PART_OF (part, analysis, owner_of(analysis, callee))
        EACH_INSTRUCTION_OF (at, analysis, part)
            if (is_direct_jump(at) && (at->target < part->start || at->target >= part->end))
                refuse_callee(analysis, at->target, refusal, depth + 1);
}

// Looks at the calls among some instructions for what they expect of their callees.
static void check_calls(struct analysis *analysis, size_t first, size_t limit)
{
    const struct instruction *all = analysis->instructions.items;
    bool keeps_red_zone = false;
    for (size_t i = first; i < limit; i++)
        keeps_red_zone |= all[i].traits & READS_RED_ZONE;
    for (size_t i = first; i < limit; i++) {
        if (all[i].kind != KIND_CALL || !all[i].target)
            continue;
        // What follows a call that never returns belongs to another path.
        size_t next = i + 1;
        while (next < limit && all[next].traits & IS_PADDING)
            next++;
        if (keeps_red_zone)
            refuse_callee(analysis, all[i].target, REFUSAL_RED_ZONE, 0);
        else if (next < limit && !(all[next].traits & JUMPED_TO) &&
                 takes_flags(analysis, &all[next]))
            refuse_callee(analysis, all[i].target, REFUSAL_LIVE_FLAGS, 0);
    }
}

static enum refusal check_direct_jump(const struct analysis *analysis, const struct part *part,
                                      struct instruction *at)
{
    bool near = at->target >= part->start && at->target < part->end;
    const struct part *to = near ? part : part_at(analysis, at->target);
    // A jump to its own start is a loop, unless the function has just taken down its frame.
    bool calls_itself = at->kind == MOVE_JUMP && at->target == owner_of(analysis, part)->start &&
                        at->address != part->start && goes_on(at - 1) &&
                        stack_state_at(analysis, at[-1].address) != STACK_AT_RETURN;
    if (to && to->owner == part->owner && !calls_itself)
        return REFUSAL_NONE;
    at->traits |= IS_EXIT;
    const struct section *section = code_section(analysis->code, at->target);
    bool to_function = to ? at->target == owner_of(analysis, to)->start && !to->odd_entry
                          : section && section->executable &&
                                (strstr(section->name, "plt") ||
                                 !takes_flags(analysis, instruction_at(analysis, at->target)));
    return to_function && at->kind != KIND_FIXED_BRANCH &&
                   stack_state_at(analysis, at->address) == STACK_AT_RETURN
               ? REFUSAL_NONE
               : REFUSAL_LEAVES_INSIDE;
}

// Whether `at` gives the stack pointer a value from elsewhere. Compilers restore it from a frame
// pointer, or from a register to which they have copied it.
static bool switches_stacks(const struct analysis *analysis, const struct part *part,
                            const struct instruction *at)
{
    struct decoded load, save;
    if (stack_state_at(analysis, at->address) == STACK_FRAME_POINTER)
        return false;
    if (!instruction_decode(analysis, at, &load) ||
        load.instruction.mnemonic != ZYDIS_MNEMONIC_MOV ||
        load.operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER)
        return true;
    EACH_INSTRUCTION_OF (other, analysis, owner_of(analysis, part))
        if (other->length == at->length && instruction_decode(analysis, other, &save) &&
            save.instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
            save.operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            save.operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            save.operands[0].reg.value == load.operands[1].reg.value &&
            save.operands[1].reg.value == ZYDIS_REGISTER_RSP)
            return false;
    return true;
}

static enum refusal check_instruction(const struct analysis *analysis, const struct part *part,
                                      struct instruction *at)
{
    if (at->kind == KIND_INVALID)
        return REFUSAL_UNDECODABLE;
    if (at->traits & ODD_RETURN ||
        (at->traits & LOADS_STACK && switches_stacks(analysis, part, at)))
        return REFUSAL_ODD_RETURN;
    if (is_direct_jump(at))
        return check_direct_jump(analysis, part, at);
    if (at->kind == MOVE_RETURN) {
        at->traits |= IS_EXIT;
        if (stack_state_at(analysis, at->address) != STACK_AT_RETURN)
            return REFUSAL_ODD_RETURN;
    } else if (at->kind == MOVE_INDIRECT) {
        enum indirect_kind kind = indirect_classify(analysis, part, at);
        at->traits |= kind == INDIRECT_TAIL_CALL ? IS_EXIT : 0;
        if (kind == INDIRECT_UNKNOWN)
            return REFUSAL_UNKNOWN_TARGETS;
    }
    return REFUSAL_NONE;
}

// Code that nothing leads to is data, or the target of a jump that was missed.
static enum refusal check_part(const struct analysis *analysis, const struct part *part)
{
    bool reached = owner_of(analysis, part) == part;
    const struct instruction *last = NULL;
    EACH_INSTRUCTION_OF (at, analysis, part) {
        reached |= at->traits & (JUMPED_TO | PINNED);
        if (at->traits & IS_PADDING)
            continue;
        // Compilers put a trap after what cannot go on.
        if (!reached && at->kind != KIND_STOP)
            return REFUSAL_UNREACHED;
        enum refusal refusal = check_instruction(analysis, part, at);
        if (refusal)
            return refusal;
        reached = goes_on(at);
        last = at;
    }
    return last && goes_on(last) && last->kind != KIND_CALL ? REFUSAL_RUNS_ON : REFUSAL_NONE;
}

// A label that the function never jumps to is there for other code, such as a signal handler that
// looks at where it stopped. Without relocations, a number that only looks like one is likelier.
static bool has_idle_label(const struct analysis *analysis, struct part *function)
{
    uint16_t labels = COMPUTED_LABEL | (analysis->code->position_dependent ? 0 : LABEL);
    bool found = false;
    EACH_PART_OF (part, analysis, function) {
        EACH_INSTRUCTION_OF (at, analysis, part) {
            if (at->kind == MOVE_INDIRECT && !(at->traits & IS_EXIT))
                return false;
            found |= at->traits & labels;
        }
    }
    return found;
}

static void check_function(struct analysis *analysis, struct part *function)
{
    EACH_PART_OF (part, analysis, function)
        if (!function->refusal)
            function->refusal = check_part(analysis, part);
    // The entry's detour counts a call, so nothing else may come by it.
    const struct instruction *first = &analysis->instructions.items[function->first];
    if (!function->refusal && ((first->traits | entry_of(analysis, function)->traits) & PINNED ||
                               has_idle_label(analysis, function)))
        function->refusal = REFUSAL_ENTERED_INSIDE;
}

void functions_check(struct analysis *analysis)
{
    struct part *parts = analysis->parts.items;
    size_t count = analysis->parts.count;
    for (size_t i = 0; i < count; i++)
        if (parts[i].owner == i)
            check_entry(analysis, &parts[i]);
    for (size_t i = 0; i < count; i++) {
        check_calls(analysis, i ? parts[i - 1].limit : 0, parts[i].first);
        check_calls(analysis, parts[i].first, parts[i].limit);
    }
    check_calls(analysis, count ? parts[count - 1].limit : 0, analysis->instructions.count);
    for (size_t i = 0; i < count; i++) {
        if (parts[i].owner != i)
            continue;
        bool has_sleds = parts[i].refusal == REFUSAL_SLEDS;
        if (analysis->refusal && !has_sleds && parts[i].hook != HOOK_LOADER)
            parts[i].refusal = analysis->refusal;
        check_function(analysis, &parts[i]);
    }
}
