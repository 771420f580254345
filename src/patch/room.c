// Decides which instructions of a function move, so that there is room for every detour.
//
// The entry and the exits must move. A moved instruction needs a detour at its old address if
// anything that has not moved can reach it, and the detour's room is the bytes from there to the
// next instruction that is still in use. Room is gained in these ways, cheapest first:
//
//   - the instruction after the room moves too, or the one before it;
//   - the jumps that lead to an instruction move, after which it needs no detour of its own;
//   - two bytes of room hold a short jump to a slot, which is five bytes of padding or of spare
//   room;
//   - unrelated instructions nearby move, only to leave such spare room.
//
// The instructions that lead to a system call which may wait move too, where there is room.
#include <stdlib.h>

#include "patch/analysis.h"

enum {
    SHORT_REACH = 128,
    DONOR_SIZE = 2 * LONG_JUMP_SIZE + 1,
    // A sled starts with a short jump of this length, so a function must not.
    SLED_JUMP = 9,
};

// What a byte of code may be used for.
enum space {
    SPACE_IN_USE,
    SPACE_FREE,     // padding, or the inside of an instruction that has moved
    SPACE_BOUNDARY, // where a moved instruction started; see slot_fits()
    SPACE_TAKEN,    // by a jump of ours
};

// One instruction of the function.
struct step {
    struct instruction *at;
    uint32_t jumps; // direct jumps to it that have not moved
    uint32_t slot;
    bool moved;
    bool in_call;  // within a detour that is a call, so it runs in the stub but gives no room
    bool hooked;   // a system call to which only moved instructions lead
    bool dead;     // padding that nothing reaches
    bool adjacent; // it starts where the step before it ends, in the same part
};

struct change {
    uint32_t address;
    uint8_t was;
};

struct layout {
    const struct analysis *analysis;
    uint8_t *space;                // for each byte of the file's code
    VECTOR(struct change) changes; // to `space`, for the function at hand
    VECTOR(struct step) steps;     // in order of address
    size_t entry;                  // the step that gets the entry sled
    uint32_t start;                // of the function, which may be an endbr64 before that
    bool hooks_waits, enters_by_call;
    uint32_t most_jumps; // that are moved only to avoid a slot
};

static enum space space_at(const struct layout *layout, uint64_t address)
{
    const struct code *code = layout->analysis->code;
    return address >= code->start && address < code->end ? layout->space[address - code->start]
                                                         : SPACE_IN_USE;
}

static bool is_free(const struct layout *layout, uint64_t address)
{
    enum space space = space_at(layout, address);
    return space == SPACE_FREE || space == SPACE_BOUNDARY;
}

static void set_space(struct layout *layout, uint32_t address, size_t size, enum space space)
{
    for (uint8_t *byte = &layout->space[address - layout->analysis->code->start]; size--; byte++) {
        vector_push(&layout->changes, (struct change){address++, *byte});
        *byte = space;
    }
}

// Takes back the changes after the first `kept`, but for the bytes that are taken, if `keep_taken`.
static void undo_space(struct layout *layout, size_t kept, bool keep_taken)
{
    while (layout->changes.count > kept) {
        struct change change = layout->changes.items[--layout->changes.count];
        uint8_t *byte = &layout->space[change.address - layout->analysis->code->start];
        if (!keep_taken || *byte != SPACE_TAKEN)
            *byte = change.was;
    }
}

// The step that a direct jump leads to, or NULL if it leaves the function.
static struct step *target_of(const struct layout *layout, const struct instruction *jump)
{
    if (!is_direct_jump(jump) || jump->traits & IS_EXIT)
        return NULL;
    if (jump->target == layout->start)
        return &layout->steps.items[layout->entry];
    size_t after =
        COUNT_LEADING(i, layout->steps.count, layout->steps.items[i].at->address <= jump->target);
    size_t low = after ? after - 1 : 0;
    return &layout->steps.items[low];
}

static bool can_move(const struct step *step)
{
    return !step->moved && !step->dead && !step->in_call && step->at->kind < MOVE_KINDS;
}

static void move_step(struct layout *layout, struct step *step)
{
    step->moved = true;
    set_space(layout, step->at->address, 1, SPACE_BOUNDARY);
    set_space(layout, step->at->address + 1, step->at->length - 1U, SPACE_FREE);
    struct step *target = target_of(layout, step->at);
    if (target)
        target->jumps--;
}

static bool follows_on(const struct step *step)
{
    return step->adjacent && !step[-1].dead && goes_on(step[-1].at);
}

static bool is_pinned(const struct layout *layout, const struct step *step)
{
    return step->at->traits & PINNED || step == &layout->steps.items[layout->entry];
}

static bool needs_detour(const struct layout *layout, const struct step *step)
{
    return step->moved &&
           (is_pinned(layout, step) || step->jumps || (follows_on(step) && !step[-1].moved));
}

// The bytes that a detour at `step` can use, up to a long jump's. `blocker` receives the step that
// ends them, or NULL.
static size_t room_at(const struct layout *layout, struct step *step, struct step **blocker)
{
    const struct step *end = layout->steps.items + layout->steps.count;
    uint32_t address = step->at->address;
    struct step *next = step + 1;
    size_t room = 1;
    for (*blocker = NULL; room < LONG_JUMP_SIZE; room++) {
        bool starts = next < end && next->at->address == address + room;
        if (!is_free(layout, address + room) || (starts && needs_detour(layout, next))) {
            *blocker = starts && next->adjacent ? next : NULL;
            break;
        }
        next += starts;
    }
    return room;
}

// Moves the jumps that lead to `target`, if there are at most `most`.
static bool move_jumps_to(struct layout *layout, struct step *target, uint32_t most)
{
    uint32_t before = target->jumps;
    for (size_t i = 0; before <= most && target->jumps && i < layout->steps.count; i++) {
        struct step *step = &layout->steps.items[i];
        bool may_lead =
            step->at->target == target->at->address || step->at->target == layout->start;
        if (may_lead && can_move(step) && target_of(layout, step->at) == target)
            move_step(layout, step);
    }
    return target->jumps < before;
}

// Takes one step towards a long jump's room at `step`. False if there is none to take, or no need.
static bool widen(struct layout *layout, struct step *step)
{
    struct step *blocker;
    size_t room = room_at(layout, step, &blocker);
    if (room == LONG_JUMP_SIZE)
        return false;
    bool forward = blocker && !is_pinned(layout, blocker) && (blocker->moved || can_move(blocker));
    bool backward =
        !is_pinned(layout, step) && (!follows_on(step) || step[-1].moved || can_move(step - 1));
    if (forward && !blocker->jumps && !blocker->moved) {
        move_step(layout, blocker);
        return true;
    }
    if (backward && !step->jumps) {
        move_step(layout, step - 1);
        return true;
    }
    uint32_t most = room < SHORT_JUMP_SIZE ? UINT32_MAX : layout->most_jumps;
    return (backward && move_jumps_to(layout, step, most)) ||
           (forward && move_jumps_to(layout, blocker, most));
}

static void widen_all(struct layout *layout)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < layout->steps.count; i++)
            while (needs_detour(layout, &layout->steps.items[i]) &&
                   widen(layout, &layout->steps.items[i]))
                changed = true;
    }
}

// An unwinder asks about a slot by its address, and about a moved instruction by its old one, so
// the two must differ.
static bool slot_fits(const struct layout *layout, uint32_t address)
{
    for (size_t i = 1; i < LONG_JUMP_SIZE; i++)
        if (!is_free(layout, address + i))
            return false;
    return space_at(layout, address) == SPACE_FREE;
}

// The lowest slot is as likely as any to be out of a later function's way.
static bool take_slot(struct layout *layout, struct step *step)
{
    uint32_t from = step->at->address + SHORT_JUMP_SIZE;
    for (uint32_t at = from - MIN(from, (uint32_t)SHORT_REACH); at < from + SHORT_REACH; at++) {
        if (at != from + SLED_JUMP && slot_fits(layout, at)) {
            set_space(layout, step->slot = at, LONG_JUMP_SIZE, SPACE_TAKEN);
            return true;
        }
    }
    return false;
}

// Takes the bytes of every detour. Returns a step for which there are none, or NULL.
static struct step *place_detours(struct layout *layout)
{
    struct step *end = layout->steps.items + layout->steps.count, *blocker;
    for (struct step *step = layout->steps.items; step < end; step++) {
        step->slot = 0;
        if (!needs_detour(layout, step))
            continue;
        size_t room = room_at(layout, step, &blocker);
        if (room < SHORT_JUMP_SIZE)
            return step;
        step->slot = room < LONG_JUMP_SIZE;
        set_space(layout, step->at->address, step->slot ? SHORT_JUMP_SIZE : room, SPACE_TAKEN);
    }
    for (struct step *step = layout->steps.items; step < end; step++)
        if (step->slot && !take_slot(layout, step))
            return step;
    return NULL;
}

// Moves instructions near `needy` so as to free a slot: a run that has a single way in, of which
// some may have moved already.
static bool move_donor(struct layout *layout, const struct step *needy)
{
    struct step *steps = layout->steps.items, *end = steps + layout->steps.count, *first = NULL;
    uint32_t low = needy->at->address - MIN(needy->at->address, (uint32_t)SHORT_REACH - DONOR_SIZE);
    bool fresh = false;
    for (struct step *step = steps; step < end; step++) {
        if (step->at->address < low || (!step->moved && !can_move(step))) {
            first = NULL;
            continue;
        }
        if (!first || !follows_on(step) || step->jumps || is_pinned(layout, step)) {
            first = step;
            fresh = false;
        }
        if (first->at->address > needy->at->address + SHORT_REACH - DONOR_SIZE)
            break;
        fresh |= !step->moved;
        if (!fresh || step->at->address + step->at->length - first->at->address < DONOR_SIZE - 1)
            continue;
        for (; first <= step; first++)
            if (!first->moved)
                move_step(layout, first);
        return true;
    }
    return false;
}

ORDERING(by_address, struct step, COMPARE(a->at->address, b->at->address));

static void list_steps(struct layout *layout, struct part *function)
{
    const struct analysis *analysis = layout->analysis;
    layout->steps.count = 0;
    layout->start = function->start;
    EACH_PART_OF (part, analysis, function) {
        bool reached = part == function;
        EACH_INSTRUCTION_OF (at, analysis, part) {
            reached |= at->traits & (JUMPED_TO | PINNED);
            struct step step = {.at = at,
                                .dead = !reached && at->traits & IS_PADDING,
                                .adjacent = at->address != part->start};
            vector_push(&layout->steps, step);
            if (step.dead)
                set_space(layout, at->address, at->length, SPACE_FREE);
            else
                reached = goes_on(at);
        }
    }
    struct step *steps = layout->steps.items;
    if (function->next != NO_INDEX)
        qsort(steps, layout->steps.count, sizeof *steps, by_address);
    for (layout->entry = 0; steps[layout->entry].at != entry_of(analysis, function);)
        layout->entry++;
    for (size_t i = 0; i < layout->steps.count; i++) {
        struct step *target = target_of(layout, steps[i].at);
        if (target)
            target->jumps++;
    }
}

// A direct call, or one through a register or memory that the stack pointer has no part in.
static bool can_become_jump(const struct layout *layout, const struct instruction *call)
{
    const uint8_t *bytes = code_at(layout->analysis->code, call->address).base;
    size_t at = (bytes[0] & 0xf0) == 0x40;
    return call->kind == KIND_CALL &&
           (bytes[0] == 0xe8 ||
            (bytes[at] == 0xff && (bytes[at + 1] >> 3 & 7) == 2 && (bytes[at + 1] & 7) != 4));
}

// Gives the entry, and all up to the end of the function's first call, to a detour that is a call.
static bool enter_by_call(struct layout *layout)
{
    struct step *entry = &layout->steps.items[layout->entry];
    for (struct step *step = entry; step < layout->steps.items + layout->steps.count; step++) {
        uint32_t size = step->at->address + step->at->length - entry->at->address;
        if (step->jumps || step->at->traits & PINNED || size > LONGEST_CALL_DETOUR ||
            (step != entry && !step->adjacent))
            break;
        step->in_call = true;
        if (step->at->kind != MOVE_COPY)
            return size >= LONG_JUMP_SIZE && can_become_jump(layout, step->at);
    }
    return false;
}

static void hook_wait(struct layout *layout, struct step *step)
{
    if (step->at->traits & PINNED || step == &layout->steps.items[layout->entry] ||
        (follows_on(step) && !step[-1].moved && !can_move(step - 1)))
        return;
    if (follows_on(step) && !step[-1].moved)
        move_step(layout, step - 1);
    move_jumps_to(layout, step, UINT32_MAX);
    step->hooked = true;
}

static enum refusal lay_out(struct layout *layout, struct part *function)
{
    list_steps(layout, function);
    struct step *entry = &layout->steps.items[layout->entry];
    if (layout->enters_by_call ? !enter_by_call(layout) : !can_move(entry))
        return REFUSAL_NO_ROOM_AT_ENTRY;
    if (!layout->enters_by_call)
        move_step(layout, entry);
    // A loop that starts at the first instruction must not come by the entry sled again.
    move_jumps_to(layout, entry, UINT32_MAX);
    for (size_t i = 0; layout->hooks_waits && i < layout->steps.count; i++)
        if (layout->steps.items[i].at->traits & MAY_WAIT)
            hook_wait(layout, &layout->steps.items[i]);
    for (size_t i = 0; i < layout->steps.count; i++)
        if (layout->steps.items[i].at->traits & IS_EXIT && !layout->steps.items[i].moved)
            move_step(layout, &layout->steps.items[i]);
    for (;;) {
        widen_all(layout);
        size_t kept = layout->changes.count;
        const struct step *needy = place_detours(layout);
        if (!needy)
            return REFUSAL_NONE;
        undo_space(layout, kept, false);
        if (!needy->slot || !move_donor(layout, needy))
            return needy == entry ? REFUSAL_NO_ROOM_AT_ENTRY : REFUSAL_NO_ROOM_AT_EXIT;
    }
}

static void add_moves(const struct layout *layout, struct plan *plan,
                      struct plan_function *function)
{
    const struct step *steps = layout->steps.items, *end = steps + layout->steps.count;
    for (const struct step *step = steps; step < end; step++) {
        const struct instruction *at = step->at;
        if (!step->moved && !step->in_call && !step->hooked)
            continue;
        bool calls = step->in_call && step == steps + layout->entry;
        if (calls || needs_detour(layout, step)) {
            vector_push(&plan->detours, (struct detour){function->move_count, step->slot, 0});
            function->detour_count++;
        }
        if (step->in_call)
            plan->detours.items[plan->detours.count - 1].call_size += at->length;
        const struct step *target = target_of(layout, at);
        bool resumes = step->moved && goes_on(at) &&
                       !(step + 1 < end && step[1].adjacent && (step[1].moved || step[1].hooked));
        struct move move = {.address = at->address,
                            .target = target ? target->at->address : at->target,
                            .length = at->length,
                            .kind = step->hooked ? MOVE_SYSTEM_CALL : at->kind,
                            .flags = (step == steps + layout->entry ? MOVE_ENTRY : 0) |
                                     (at->traits & IS_EXIT ? MOVE_EXIT : 0) |
                                     (resumes ? MOVE_RESUMES : 0),
                            .displacement_at = at->displacement_at};
        vector_push(&plan->moves, move);
        function->move_count++;
    }
}

static bool may_wait(const struct analysis *analysis, struct part *function)
{
    EACH_PART_OF (part, analysis, function)
        EACH_INSTRUCTION_OF (at, analysis, part)
            if (at->traits & MAY_WAIT)
                return true;
    return false;
}

static void add_function(struct layout *layout, struct plan *plan, struct part *part)
{
    static const uint32_t most_jumps[] = {4, 0, UINT32_MAX};
    enum { WAYS = COUNT_OF(most_jumps) };
    struct plan_function function = {.address = part->start,
                                     .first_move = (uint32_t)plan->moves.count,
                                     .first_detour = (uint32_t)plan->detours.count,
                                     .refusal = part->refusal};
    function.may_wait = may_wait(layout->analysis, part);
    for (unsigned i = function.may_wait ? 0 : 2 * WAYS; !part->refusal && i < 4 * WAYS; i++) {
        layout->most_jumps = most_jumps[i % WAYS];
        layout->enters_by_call = i / WAYS % 2;
        layout->hooks_waits = i < 2 * WAYS;
        if (layout->enters_by_call && part->hook)
            continue;
        enum refusal refusal = lay_out(layout, part);
        // Few functions can be entered by a call, so that way's failure explains nothing.
        function.refusal = refusal && layout->enters_by_call ? function.refusal : refusal;
        if (!function.refusal)
            add_moves(layout, plan, &function);
        undo_space(layout, 0, !function.refusal);
        if (!function.refusal)
            break;
    }
    // The loader's hook takes the place of its function, which must therefore be empty.
    bool hookable =
        part->hook != HOOK_LOADER || entry_of(layout->analysis, part)->kind == MOVE_RETURN;
    if (part->hook && hookable && !function.refusal) {
        function.hook = part->hook;
        function.refusal = part->hook == HOOK_LOADER ? REFUSAL_LOADER : REFUSAL_RUNTIME;
    }
    vector_push(&plan->functions, function);
}

// The bytes between two parts are free if they are all padding, and nothing runs into them.
static void free_gap(struct layout *layout, const struct part *before)
{
    const struct analysis *analysis = layout->analysis;
    const struct instruction *all = analysis->instructions.items, *last = &all[before->limit - 1];
    size_t limit = before + 1 < analysis->parts.items + analysis->parts.count
                       ? before[1].first
                       : analysis->instructions.count;
    if (goes_on(last))
        return;
    size_t end = before->limit;
    while (end < limit && all[end].traits == IS_PADDING &&
           all[end].address == all[end - 1].address + all[end - 1].length)
        end++;
    // Padding ends at the next part, or at least on an alignment.
    uint32_t address = all[end - 1].address + all[end - 1].length;
    if (end == limit || address % 16 == 0)
        memset(&layout->space[before->end - analysis->code->start], SPACE_FREE,
               address - before->end);
}

void room_find(struct analysis *analysis, struct plan *plan)
{
    struct layout layout = {.analysis = analysis,
                            .space = xcalloc(analysis->code->end - analysis->code->start, 1)};
    for (size_t i = 0; i < analysis->parts.count; i++)
        free_gap(&layout, &analysis->parts.items[i]);
    for (size_t i = 0; i < analysis->parts.count; i++)
        if (analysis->parts.items[i].owner == i)
            add_function(&layout, plan, &analysis->parts.items[i]);
    free(layout.space);
    free(layout.changes.items);
    free(layout.steps.items);
}
