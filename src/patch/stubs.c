// Writes the stubs. Each is a run of moved instructions, which ends in a return or a jump:
//
//   entry   SLED; the first instructions; jmp back
//   exit    the last instructions; SLED, which holds the ret
//   tail    the last instructions; SLED; jmp target
//   call    drop the return address; SLED; the first instructions; push it again; jmp callee
//
// Jumps among moved instructions stay within the stubs, and so does a tail call of a patched
// function.
#include "patch/stubs.h"

#include <assert.h>

#include "format/site.h"
#include "patch/code.h"

enum { FUNCTION_ALIGNMENT = 16, TABLE_ALIGNMENT = 8, SLED_SIZE = 11 };
enum { JUMP = 0xe9, SHORT_JUMP = 0xeb, SHORT_BRANCH = 0x70, LONG_BRANCH = 0x80, NOP = 0x90 };
enum { CALL = 0xe8, TRAP = 0xcc, TWO_BYTE_OPCODE = 0x0f };

// A jump whose displacement is known only once every stub has its place.
struct fixup {
    uint32_t end; // of the jump
    uint32_t target;
    const struct plan_function *within; // NULL for a call, which goes by the entry sled
};

struct builder {
    struct stubs *stubs;
    const struct stubs_request *request;
    const struct plan_function *function; // the one that is being written
    uint32_t *entries; // for each of the plan's functions, the sled that a jump may go to, or 0
    VECTOR(struct fixup) fixups;
    VECTOR(struct site) sites;
    VECTOR(struct stubs_detour) detours;
};

static uint32_t here(const struct builder *builder)
{
    return (uint32_t)builder->stubs->bytes.size;
}

static void put(struct builder *builder, uint64_t value, size_t size)
{
    bytes_fixed(&builder->stubs->bytes, value, size);
}

static void align(struct builder *builder, size_t alignment, uint8_t filler)
{
    while (here(builder) % alignment)
        put(builder, filler, 1);
}

static void add_row(struct builder *builder, uint32_t original, bool is_probe)
{
    vector_push(&builder->stubs->rows,
                (struct stub_row){here(builder), original, is_probe, false, 0});
}

// For an instruction that runs with a return address of the function's own on the stack.
static void add_pushed_row(struct builder *builder, uint32_t original)
{
    vector_push(&builder->stubs->rows,
                (struct stub_row){here(builder), original, .pushed = sizeof(uint64_t)});
}

// The displacement to `target` in the file, for an instruction that ends at `end` and has it at
// `at`.
static uint32_t reach_file(struct builder *builder, uint32_t at, uint32_t end, uint32_t target)
{
    builder->stubs->low = MIN(builder->stubs->low, target);
    builder->stubs->high = MAX(builder->stubs->high, target);
    vector_push(&builder->stubs->displacements, at);
    return target - end;
}

// Ends an instruction with such a displacement.
static void put_reach(struct builder *builder, uint32_t target)
{
    put(builder, reach_file(builder, here(builder), here(builder) + 4, target), 4);
}

static void overwrite(struct builder *builder, uint32_t at, uint32_t value)
{
    value = htole32(value);
    memcpy(builder->stubs->bytes.data + at, &value, sizeof value);
}

static void put_target(struct builder *builder, uint32_t target, bool is_call)
{
    put(builder, 0, 4);
    vector_push(&builder->fixups,
                (struct fixup){here(builder), target, is_call ? NULL : builder->function});
}

static void put_sled(struct builder *builder, uint32_t id, enum sled_kind kind)
{
    // The dormant forms, as clang writes them.
    static const uint8_t jump[SLED_SIZE] = {0xeb, 0x09, 0x66, 0x0f, 0x1f, 0x84};
    static const uint8_t exit[SLED_SIZE] = {0xc3, 0x66, 0x2e, 0x0f, 0x1f, 0x84};
    align(builder, 2, NOP);
    vector_push(&builder->sites,
                (struct site){.address = here(builder), .function = id, .kind = kind});
    bytes_append(&builder->stubs->bytes, kind == SLED_EXIT ? exit : jump, SLED_SIZE);
}

// The hook of the loader stands for a function that does nothing. The other gets the rest of its
// function as a third argument.
static void put_hook(struct builder *builder, enum hook hook)
{
    static const uint8_t lea_rdx[] = {0x48, 0x8d, 0x15, 6, 0, 0, 0}, jump_through[] = {0xff, 0x25};
    if (hook == HOOK_FIND_OBJECT)
        bytes_append(&builder->stubs->bytes, lea_rdx, sizeof lea_rdx);
    bytes_append(&builder->stubs->bytes, jump_through, sizeof jump_through);
    put(builder, offsetof(struct stubs_header, hooks) + hook * sizeof(uint64_t) - here(builder) - 4,
        4);
}

static uint8_t condition_of(const uint8_t *bytes, size_t length)
{
    // No prefix looks like either opcode, and a short branch has none that ends in 0x0f.
    size_t at = 0;
    while (at + 2 < length && bytes[at] != TWO_BYTE_OPCODE)
        at++;
    return bytes[at + (bytes[at] == TWO_BYTE_OPCODE)] & 0x0f;
}

static void put_copy(struct builder *builder, const struct move *move, const uint8_t *bytes)
{
    uint32_t start = here(builder);
    bytes_append(&builder->stubs->bytes, bytes, move->length);
    if (move->displacement_at)
        overwrite(builder, start + move->displacement_at,
                  reach_file(builder, start + move->displacement_at, here(builder), move->target));
}

// The processor's own record of calls, and any shadow stack, already hold this return address.
static void put_call(struct builder *builder, const struct move *move)
{
    static const uint8_t push_from_rip[] = {0xff, 0x35};
    enum { CALL_TO_JUMP = 0x30 }; // turns /2 into /4 in the ModRM byte
    const uint8_t *bytes = code_at(builder->request->plan->code, move->address).base;
    add_row(builder, move->address, false);
    bytes_append(&builder->stubs->bytes, push_from_rip, sizeof push_from_rip);
    put(builder, move->length, 4);
    add_pushed_row(builder, move->address);
    uint32_t start = here(builder);
    if (bytes[0] == CALL) {
        put(builder, JUMP, 1);
        put_target(builder, move->target, true);
    } else {
        put_copy(builder, move, bytes);
        builder->stubs->bytes.data[start + 1 + (bytes[0] != 0xff)] ^= CALL_TO_JUMP;
    }
    vector_push(&builder->stubs->file_addresses, here(builder));
    put(builder, move->address + move->length, sizeof(uint64_t));
}

// A system call overwrites rcx, so the hook gets the address after the instruction there.
static void put_system_call(struct builder *builder, const struct move *move)
{
    static const uint8_t lea_rcx[] = {0x48, 0x8d, 0x0d};
    add_row(builder, move->address, false);
    if (!builder->request->hooks_waits) {
        put(builder, JUMP, 1);
        put_reach(builder, move->address);
        return;
    }
    bytes_append(&builder->stubs->bytes, lea_rcx, sizeof lea_rcx);
    put_reach(builder, move->address + move->length);
    put_hook(builder, HOOK_SYSTEM_CALL);
}

// `id` is 0 in a function that is not traced.
static void put_move(struct builder *builder, const struct move *move, uint32_t id)
{
    const uint8_t *bytes = code_at(builder->request->plan->code, move->address).base;
    bool leaves = move->flags & MOVE_EXIT, probed = leaves && id;
    uint32_t skip = 0;
    if (move->kind == MOVE_BRANCH && probed) {
        add_row(builder, move->address, false);
        put(builder, SHORT_BRANCH | (condition_of(bytes, move->length) ^ 1), 2);
        skip = here(builder);
    }
    add_row(builder, move->address, probed);
    if (probed)
        put_sled(builder, id, move->kind == MOVE_RETURN ? SLED_EXIT : SLED_TAIL);
    if (move->kind == MOVE_JUMP || skip) {
        put(builder, JUMP, 1);
        put_target(builder, move->target, leaves);
    } else if (move->kind == MOVE_BRANCH) {
        put(builder, TWO_BYTE_OPCODE | (LONG_BRANCH | condition_of(bytes, move->length)) << 8, 2);
        put_target(builder, move->target, leaves);
    } else if (move->kind != MOVE_RETURN || !probed) {
        put_copy(builder, move, bytes);
    }
    if (skip)
        builder->stubs->bytes.data[skip - 1] = (uint8_t)(here(builder) - skip);
    if (move->flags & MOVE_RESUMES) {
        add_row(builder, move->address + move->length, false);
        put(builder, JUMP, 1);
        put_reach(builder, move->address + move->length);
    }
}

// Bytes that must be as in the file. With a `stub` they become `after`, behind any prefixes.
static void add_write(struct builder *builder, uint32_t address, size_t checked, uint64_t after,
                      uint32_t stub)
{
    struct stubs_detour detour = {.address = address,
                                  .size = stub ? (uint8_t)checked : 0,
                                  .checked = (uint8_t)checked,
                                  .stub = stub};
    struct cursor cursor = code_at(builder->request->plan->code, address);
    size_t prefixes = checked - MIN(checked, (size_t)LONG_JUMP_SIZE);
    for (size_t i = 0; i < checked; i++) {
        detour.before[i] = cursor_u8(&cursor);
        detour.after[i] =
            i < prefixes ? CALL_DETOUR_PREFIX : (uint8_t)(after >> 8 * (i - prefixes));
    }
    vector_push(&builder->detours, detour);
}

static void add_detour(struct builder *builder, uint32_t address, const struct detour *detour,
                       uint32_t stub)
{
    uint32_t slot = detour->slot, from = slot ? slot : address;
    uint32_t size = detour->call_size ? detour->call_size : LONG_JUMP_SIZE;
    uint64_t reach = stub - (from + size);
    add_write(builder, from, size, (detour->call_size ? CALL : JUMP) | reach << 8, stub);
    if (!slot)
        return;
    add_write(builder, address, SHORT_JUMP_SIZE,
              SHORT_JUMP | (uint8_t)(slot - address - SHORT_JUMP_SIZE) << 8, stub);
    vector_push(&builder->stubs->slots, (struct stub_slot){slot, address});
}

// Returns where the entry's detour leads.
static uint32_t put_entry(struct builder *builder, const struct plan_function *function,
                          const struct move *move, uint32_t id)
{
    static const uint8_t drop_return[] = {0x48, 0x8d, 0x64, 0x24, 8}; // lea 8(%rsp), %rsp
    const struct detour *detours = builder->request->plan->detours.items + function->first_detour;
    bool is_call = false;
    for (size_t i = 0; i < function->detour_count; i++)
        is_call |= detours[i].call_size;
    align(builder, 2, NOP);
    uint32_t entry = here(builder);
    if (is_call) {
        add_pushed_row(builder, move->address);
        bytes_append(&builder->stubs->bytes, drop_return, sizeof drop_return);
    }
    add_row(builder, move->address, true);
    if (function->hook)
        put_hook(builder, function->hook);
    if (id)
        put_sled(builder, id, SLED_ENTRY);
    if (id && !is_call)
        builder->entries[function - builder->request->plan->functions.items] = entry;
    return entry;
}

static void put_function(struct builder *builder, const struct plan_function *function, uint32_t id)
{
    const struct plan *plan = builder->request->plan;
    const struct move *moves = plan->moves.items + function->first_move;
    size_t first_row = builder->stubs->rows.count, first_site = builder->sites.count;
    size_t first_write = builder->detours.count;
    uint32_t entry = 0, *places = builder->stubs->places + function->first_move;
    builder->function = function;
    align(builder, FUNCTION_ALIGNMENT, TRAP);
    for (const struct move *move = moves; move < moves + function->move_count; move++) {
        if (move->flags & MOVE_ENTRY)
            entry = put_entry(builder, function, move, id);
        if (move->flags & MOVE_ENTRY && id) {
            // A cold part may come first, but the table wants the entry there.
            struct site *sites = builder->sites.items, site = sites[builder->sites.count - 1];
            sites[builder->sites.count - 1] = sites[first_site];
            sites[first_site] = site;
        }
        places[move - moves] = here(builder);
        if (move->kind == MOVE_CALL)
            put_call(builder, move);
        else if (move->kind == MOVE_SYSTEM_CALL)
            put_system_call(builder, move);
        else
            put_move(builder, move, id);
    }
    builder->stubs->rows.items[first_row].starts_function = true;
    for (size_t i = 0; i < function->detour_count; i++) {
        const struct detour *detour = &plan->detours.items[function->first_detour + i];
        const struct move *move = &moves[detour->move];
        add_detour(builder, move->address, detour,
                   move->flags & MOVE_ENTRY ? entry : places[detour->move]);
    }
    builder->detours.items[first_write].starts_function = true;
}

// Both tables are in order of address, with which their rows start.
static int by_address(const void *address, const void *row)
{
    return COMPARE(*(const uint32_t *)address, *(const uint32_t *)row);
}

// Where in the area the jump goes, or 0.
static uint32_t place_of(const struct builder *builder, const struct fixup *jump)
{
    const struct plan *plan = builder->request->plan;
    if (jump->within) {
        const struct move *move =
            bsearch(&jump->target, plan->moves.items + jump->within->first_move,
                    jump->within->move_count, sizeof *move, by_address);
        return move ? builder->stubs->places[move - plan->moves.items] : 0;
    }
    const struct plan_function *callee = bsearch(&jump->target, plan->functions.items,
                                                 plan->functions.count, sizeof *callee, by_address);
    return callee ? builder->entries[callee - plan->functions.items] : 0;
}

static void resolve_jumps(struct builder *builder)
{
    for (size_t i = 0; i < builder->fixups.count; i++) {
        const struct fixup *jump = &builder->fixups.items[i];
        uint32_t place = place_of(builder, jump), at = jump->end - 4;
        overwrite(builder, at,
                  place ? place - jump->end : reach_file(builder, at, jump->end, jump->target));
    }
}

// The file on disk may have been replaced by one whose functions start alike.
static void check_build_id(struct builder *builder)
{
    const struct section *note =
        code_section_named(builder->request->plan->code, ".note.gnu.build-id");
    for (uint32_t at = 0; note && at + LONG_JUMP_SIZE <= note->size; at += LONG_JUMP_SIZE)
        add_write(builder, note->address + at, LONG_JUMP_SIZE, 0, 0);
}

static struct stubs_span put_table(struct builder *builder, const void *rows, size_t count,
                                   size_t row_size)
{
    align(builder, TABLE_ALIGNMENT, 0);
    struct stubs_span span = {here(builder), (uint32_t)count};
    bytes_append(&builder->stubs->bytes, rows, count * row_size);
    return span;
}

static struct stubs_span put_function_table(struct builder *builder)
{
    const struct plan *plan = builder->request->plan;
    SCOPED(vector_free) VECTOR(struct stubs_function) rows = {0};
    vector_push(&rows, (struct stubs_function){0});
    for (size_t i = 0; i < plan->functions.count; i++)
        if (builder->request->ids[i] != rows.items[rows.count - 1].id)
            vector_push(
                &rows, (struct stubs_function){plan->functions.items[i].address - plan->code->start,
                                               builder->request->ids[i]});
    struct stubs_span span = put_table(builder, rows.items, rows.count, sizeof *rows.items);
    return span;
}

void stubs_build(struct stubs *stubs, const struct stubs_request *request)
{
    const struct plan *plan = request->plan;
    struct stubs_header *header = &stubs->header;
    *stubs = (struct stubs){.low = plan->code->start, .high = plan->code->end};
    stubs->places = xcalloc(plan->moves.count + 1, sizeof *stubs->places);
    struct builder builder = {stubs, request,
                              .entries = xcalloc(plan->functions.count + 1, sizeof(uint32_t))};
    header->text = plan->code->start;
    header->text_end = plan->code->end;
    for (size_t i = 0; i < plan->code->segment_count; i++) {
        header->segments[i].start = plan->code->segments[i].start;
        header->segments[i].end = plan->code->segments[i].end;
    }
    bytes_append(&stubs->bytes, header, sizeof *header);
    align(&builder, FUNCTION_ALIGNMENT, 0);
    header->code.at = here(&builder);
    check_build_id(&builder);
    for (size_t i = 0; i < plan->functions.count; i++) {
        const struct plan_function *function = &plan->functions.items[i];
        assert(!request->ids[i] || !function->refusal);
        if (request->ids[i] || function->hook ||
            (request->hooks_waits && function->may_wait && !function->refusal))
            put_function(&builder, function, request->ids[i]);
    }
    resolve_jumps(&builder);
    // The engine reads a little past a sled to see what follows it.
    for (int i = 0; i < FUNCTION_ALIGNMENT; i++)
        put(&builder, TRAP, 1);
    header->code.count = here(&builder) - header->code.at;
    header->detours = put_table(&builder, builder.detours.items, builder.detours.count,
                                sizeof(struct stubs_detour));
    header->functions = put_function_table(&builder);
    stubs_add_unwind_info(stubs);
    header->sites =
        put_table(&builder, builder.sites.items, builder.sites.count, sizeof(struct site));
    if (header->sites.count)
        header->sites.count = MAX(header->sites.count, request->least_sites);
    stubs->size = header->sites.at + (uint64_t)header->sites.count * sizeof(struct site);
    memcpy(stubs->bytes.data, header, sizeof *header);
    free(builder.entries);
    free(builder.fixups.items);
    free(builder.sites.items);
    free(builder.detours.items);
}

void stubs_free(struct stubs *stubs)
{
    bytes_free(&stubs->bytes);
    free(stubs->rows.items);
    free(stubs->slots.items);
    free(stubs->places);
    free(stubs->displacements.items);
    free(stubs->file_addresses.items);
    free(stubs->area_addresses.items);
    *stubs = (struct stubs){0};
}

const struct stub_row *stubs_row_at(const struct stubs *stubs, uint64_t offset)
{
    if (offset - stubs->header.code.at >= stubs->header.code.count || !stubs->rows.count)
        return NULL;
    size_t after = COUNT_LEADING(i, stubs->rows.count, stubs->rows.items[i].at <= offset);
    size_t low = after ? after - 1 : 0;
    return &stubs->rows.items[low];
}
