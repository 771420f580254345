// Finds every way into every instruction: direct jumps and calls, landing pads, jump tables, and
// addresses of code that are computed, relocated or stored. On the way it joins each cold part to
// its function, since a jump between the two is no call and may keep any state alive.
#include "patch/analysis.h"

enum {
    RELR_SECTION = 19, // SHT_RELR, which older C libraries lack
    // A table has no stated length. It is read until so many entries in a row make no sense.
    TABLE_PATIENCE = 16,
    LONGEST_TABLE = 1 << 16,
    LOCK_PREFIX = 0xf0,
};

static uint32_t number_of(const struct analysis *analysis, const struct part *part)
{
    return (uint32_t)(part - analysis->parts.items);
}

static bool in_part(const struct part *part, uint64_t address)
{
    return part && address >= part->start && address < part->end;
}

// Calls `visit` for each instruction, with its part, or with NULL between parts.
static void sweep(struct analysis *analysis,
                  void (*visit)(struct analysis *, struct part *, struct instruction *))
{
    size_t next = 0;
    for (uint32_t i = 0; i < analysis->instructions.count; i++) {
        next += next < analysis->parts.count && i == analysis->parts.items[next].limit;
        struct part *part = next < analysis->parts.count ? &analysis->parts.items[next] : NULL;
        struct instruction *at = &analysis->instructions.items[i];
        if (at->target)
            visit(analysis, part && i >= part->first ? part : NULL, at);
    }
}

// An address of code that lies in the data or is a number in the code. It may be neither, unless
// it is `certain`.
static void note_address(struct analysis *analysis, uint64_t address, bool certain)
{
    if (address < analysis->code->start || address >= analysis->code->end)
        return;
    struct instruction *at = instruction_at(analysis, address);
    struct part *part = at || certain ? part_at(analysis, address) : NULL;
    if (part && part->start == address)
        part->address_taken = true;
    else if (at)
        at->traits |= PINNED | LABEL;
    else if (part)
        refuse(analysis, part, REFUSAL_UNDECODABLE);
}

static void note_stored_address(struct analysis *analysis, uint64_t place)
{
    struct cursor cursor = code_at(analysis->code, place);
    note_address(analysis, cursor_u64(&cursor), true);
}

static void read_relocations(struct analysis *analysis, struct cursor cursor)
{
    while (cursor_left(&cursor) >= sizeof(Elf64_Rela)) {
        cursor_u64(&cursor);
        uint64_t type = ELF64_R_TYPE(cursor_u64(&cursor)), addend = cursor_u64(&cursor);
        if (type == R_X86_64_RELATIVE || type == R_X86_64_IRELATIVE)
            note_address(analysis, addend, true);
    }
}

// An even word is a place to relocate. An odd one is a bitmap of the 63 places that follow.
static void read_packed_relocations(struct analysis *analysis, struct cursor cursor)
{
    for (uint64_t next = 0; cursor_left(&cursor);) {
        uint64_t word = cursor_u64(&cursor);
        if (word % 2 == 0) {
            note_stored_address(analysis, word);
            next = word + 8;
            continue;
        }
        for (unsigned bit = 1; bit < 64; bit++, next += 8)
            if (word >> bit & 1)
                note_stored_address(analysis, next);
    }
}

static void read_data(struct analysis *analysis, const struct section *section)
{
    struct cursor cursor = cursor_make(section->bytes, section->size);
    if (section->type == SHT_RELA) {
        read_relocations(analysis, cursor);
    } else if (section->type == RELR_SECTION) {
        read_packed_relocations(analysis, cursor);
    } else if (analysis->code->position_dependent && !section->executable &&
               section->type != SHT_DYNSYM && section->type != SHT_STRTAB &&
               strncmp(section->name, ".eh_frame", strlen(".eh_frame")) != 0) {
        for (cursor_take(&cursor, -section->address % 8); cursor_left(&cursor);)
            note_address(analysis, cursor_u64(&cursor), false);
    }
}

// The kernel restarts a sequence by the address at which it was stopped, so none of it may move.
static void read_restartable_sequences(struct analysis *analysis)
{
    const struct section *section = code_section_named(analysis->code, "__rseq_cs");
    for (size_t i = 0; section && i < analysis->parts.count; i++)
        EACH_INSTRUCTION_OF (at, analysis, &analysis->parts.items[i])
            if (at->target - section->address < section->size)
                refuse(analysis, &analysis->parts.items[i], REFUSAL_ENTERED_INSIDE);
}

// Whether `part` lies where a compiler would put the cold part of `function`: next in the unwind
// information, but elsewhere in the code.
static bool placed_as_cold(const struct part *part, const struct part *function)
{
    return part->order == function->order + 1 && part != function + 1;
}

static void note_jumper(struct analysis *analysis, const struct part *from, struct part *to)
{
    uint32_t number = from ? number_of(analysis, from) : MANY_PARTS;
    to->jumper = to->jumper == NO_INDEX || to->jumper == number ? number : MANY_PARTS;
}

static void note_crossing(struct analysis *analysis, struct part *from, struct instruction *at)
{
    if (at->traits & HAS_NUMBER) {
        struct cursor number = code_at(analysis->code, at->address + at->length - 4);
        note_address(analysis, cursor_u32(&number), false);
    }
    if (at->traits & TAKES_ADDRESS && !at->displacement_at)
        note_address(analysis, at->target, false);
    struct part *to = in_part(from, at->target) ? from : part_at(analysis, at->target);
    if (!to)
        return;
    bool to_start = at->target == to->start;
    to->called |= to_start && at->kind == KIND_CALL;
    to->address_taken |= to_start && at->traits & TAKES_ADDRESS;
    if (to == from || !is_direct_jump(at))
        return;
    note_jumper(analysis, from, to);
    to->surely_cold |= !to_start;
    to->likely_cold |= from && (at->kind != MOVE_JUMP || placed_as_cold(to, from));
    // Only a cold part goes back into the middle of the function that jumped to it.
    if (from && !to_start)
        from->surely_cold |= placed_as_cold(from, to);
}

static void note_landing_pad(struct analysis *analysis, struct part *from, uint64_t address)
{
    struct part *to = part_at(analysis, address);
    if (to && to != from) {
        note_jumper(analysis, from, to);
        to->surely_cold = true;
    }
}

static bool may_be_cold(const struct part *part)
{
    return !part->named && !part->called;
}

static void join(struct analysis *analysis, struct part *cold, struct part *function)
{
    function = owner_of(analysis, function);
    if (function == cold || owner_of(analysis, cold) != cold || cold->next != NO_INDEX)
        return;
    cold->owner = function->owner;
    cold->next = function->next;
    function->next = number_of(analysis, cold);
    refuse(analysis, function, cold->refusal);
}

static void join_if_cold(struct analysis *analysis, struct part *part)
{
    if (!may_be_cold(part) || part->jumper >= MANY_PARTS)
        return;
    struct part *jumper = &analysis->parts.items[part->jumper];
    // A function that its own cold part jumps back to is not the cold one of the two.
    if (part->starts_frame && !part->named_cold &&
        (placed_as_cold(jumper, part) || !jumper->starts_frame) && may_be_cold(jumper) &&
        jumper->jumper != MANY_PARTS &&
        (jumper->jumper == NO_INDEX || jumper->jumper == number_of(analysis, part)))
        return;
    if (part->named_cold || !part->starts_frame || part->surely_cold ||
        (part->likely_cold && !part->address_taken))
        join(analysis, part, jumper);
}

// Marks one target of a table, and returns whether it made sense.
static bool mark_case(struct analysis *analysis, struct part *part, uint64_t address)
{
    struct part *to = in_part(part, address) ? part : part_at(analysis, address);
    struct instruction *at = instruction_at(analysis, address);
    if (to && at && may_be_cold(to) && placed_as_cold(to, owner_of(analysis, part)) &&
        (to->named_cold || !to->starts_frame || to->jumper != MANY_PARTS))
        join(analysis, to, part);
    if (to && at && to->owner == part->owner) {
        at->traits |= PINNED | IN_TABLE;
        owner_of(analysis, part)->has_table = true;
        return true;
    }
    // Clang gives the end of the function for a case that cannot happen.
    return address == part->end;
}

// Any data whose address a function takes is tried as a table of offsets from its own start, or
// of addresses. Reading too far, or reading what is no table, only pins more than is needed.
static void try_table(struct analysis *analysis, struct part *part, const struct instruction *at)
{
    const struct section *section = code_section(analysis->code, at->target);
    if (!section || section->executable)
        return;
    struct cursor cursor = code_at(analysis->code, at->target);
    for (unsigned read = 0, misses = 0; cursor_left(&cursor) && read < LONGEST_TABLE; read++) {
        uint64_t address = at->displacement_at ? at->target + (uint64_t)(int32_t)cursor_u32(&cursor)
                                               : cursor_u64(&cursor);
        if (address < analysis->code->start || address > analysis->code->end)
            return;
        misses = mark_case(analysis, part, address) ? 0 : misses + 1;
        if (misses == TABLE_PATIENCE)
            return;
    }
}

static void find_tables(struct analysis *analysis, struct part *function)
{
    bool jumps = false;
    EACH_PART_OF (part, analysis, function)
        EACH_INSTRUCTION_OF (at, analysis, part)
            jumps |= at->kind == MOVE_INDIRECT && !at->displacement_at;
    EACH_PART_OF (part, analysis, jumps ? function : NULL)
        EACH_INSTRUCTION_OF (at, analysis, part)
            if (at->traits & TAKES_ADDRESS)
                try_table(analysis, part, at);
}

// Marks a way from `from`, which may be NULL, to `address`, other than a call of a function.
static void mark_entered(struct analysis *analysis, const struct part *from, uint64_t address,
                         uint16_t way)
{
    const struct part *to = in_part(from, address) ? from : part_at(analysis, address);
    struct instruction *at = instruction_at(analysis, address);
    bool inside = from && to && from->owner == to->owner;
    if (!inside && to && address == owner_of(analysis, to)->start)
        return;
    if (at)
        at->traits |= inside ? way : PINNED;
    if (to && !at)
        refuse(analysis, to, REFUSAL_UNDECODABLE);
    else if (to && !inside)
        refuse(analysis, to, REFUSAL_ENTERED_INSIDE);
    // Something starts in the middle of what was decoded there, so that is no padding.
    for (uint64_t back = 1; !at && back < ZYDIS_MAX_INSTRUCTION_LENGTH; back++)
        if ((at = instruction_at(analysis, address - back)))
            at->traits |= PINNED;
}

static void mark_target(struct analysis *analysis, struct part *from, struct instruction *at)
{
    if (at->target < analysis->code->start || at->target >= analysis->code->end)
        return;
    struct instruction *next = at + 1;
    if (at->kind == MOVE_BRANCH && in_part(from, at->target) &&
        at->target == at->address + at->length + 1U && next->kind == MOVE_COPY &&
        *code_at(analysis->code, next->address).base == LOCK_PREFIX) {
        // glibc jumps over a lock prefix while it has one thread. Both stay where they are.
        at->kind = KIND_FIXED_BRANCH;
        next->kind = KIND_FIXED;
    } else if (is_direct_jump(at)) {
        mark_entered(analysis, from, at->target,
                     at->kind == KIND_FIXED_BRANCH ? PINNED : JUMPED_TO);
    } else if (at->kind == KIND_CALL && !at->displacement_at && !(at->traits & TAKES_ADDRESS)) {
        mark_entered(analysis, NULL, at->target, PINNED);
    } else if (at->displacement_at && at->traits & TAKES_ADDRESS) {
        bool own_start = from && at->target == owner_of(analysis, from)->start;
        mark_entered(analysis, own_start ? NULL : from, at->target, PINNED | COMPUTED_LABEL);
    } else if (at->displacement_at) {
        // The code is read as data, so it must stay as it is.
        mark_entered(analysis, NULL, at->target, PINNED);
        const struct part *to = part_at(analysis, at->target);
        if (to)
            refuse(analysis, to, REFUSAL_UNDECODABLE);
    }
}

static void mark_landing_pad(struct analysis *analysis, struct part *from, uint64_t address)
{
    // A pad that no exception can reach may lie at the very end.
    if (address != from->end)
        mark_entered(analysis, from, address, PINNED);
}

void references_find(struct analysis *analysis)
{
    struct part *parts = analysis->parts.items;
    size_t count = analysis->parts.count;
    for (size_t i = 0; i < analysis->code->sections.count; i++)
        read_data(analysis, &analysis->code->sections.items[i]);
    read_restartable_sequences(analysis);
    sweep(analysis, note_crossing);
    for (size_t i = 0; i < count; i++)
        part_landing_pads(analysis, &parts[i], note_landing_pad);
    for (size_t i = 0; i < count; i++)
        join_if_cold(analysis, &parts[i]);
    for (size_t i = 0; i < count; i++)
        if (parts[i].owner == i)
            find_tables(analysis, &parts[i]);
    sweep(analysis, mark_target);
    for (size_t i = 0; i < count; i++) {
        if (!part_landing_pads(analysis, &parts[i], mark_landing_pad))
            refuse(analysis, &parts[i], REFUSAL_UNKNOWN_TARGETS);
        if (parts[i].owner != i && parts[i].address_taken)
            analysis->instructions.items[parts[i].first].traits |= PINNED | LABEL;
    }
}
