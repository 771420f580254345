#include "record/control/remote_sites.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "format/sled.h"

#define LARGEST_RANGE (UINT64_C(1) << 34)

enum { PAGE = 4096, MAX_OBJECTS = 1 << 20, MAX_INTERRUPTIONS = 10000 };

// A copy of a range of the process's memory, whose pages are read when they are first used.
struct mirror {
    uint64_t address, size;
    uint8_t *copy, *original;
    bool *loaded; // by page
};

static struct mirror mirror_of(uint64_t address, uint64_t size)
{
    size = size <= LARGEST_RANGE ? size : 0;
    return (struct mirror){address, size, xmalloc(size + 1), xmalloc(size + 1),
                           xcalloc(size / PAGE + 2, sizeof(bool))};
}

static void mirror_free(struct mirror *mirror)
{
    free(mirror->copy);
    free(mirror->original);
    free(mirror->loaded);
}

// The offsets in the mirror at which its page of this number starts and ends.
static void page_bounds(const struct mirror *mirror, size_t page, size_t *from, size_t *to)
{
    size_t skew = mirror->address % PAGE;
    *from = page ? page * PAGE - skew : 0;
    *to = MIN((page + 1) * PAGE - skew, mirror->size);
}

// NULL if the bytes are outside the mirror or cannot be read.
static void *mirror_at(struct mirror *mirror, const struct remote *remote, uint64_t address,
                       size_t size)
{
    size_t offset = address - mirror->address, first = mirror->address / PAGE, from, to;
    if (offset > mirror->size || size > mirror->size - offset)
        return NULL;
    for (size_t page = address / PAGE - first; page <= (address + size - 1) / PAGE - first;
         page++) {
        if (mirror->loaded[page])
            continue;
        page_bounds(mirror, page, &from, &to);
        if (!remote_read(remote, mirror->address + from, mirror->original + from, to - from))
            return NULL;
        memcpy(mirror->copy + from, mirror->original + from, to - from);
        mirror->loaded[page] = true;
    }
    return mirror->copy + offset;
}

static void *mirror_all(struct mirror *mirror, const struct remote *remote)
{
    return mirror_at(mirror, remote, mirror->address, mirror->size);
}

// Writes back what has changed, and sets `*wrote` if anything had.
static bool mirror_flush(const struct mirror *mirror, struct remote *remote, bool *wrote)
{
    for (size_t page = 0, from, to; page < mirror->size / PAGE + 2; page++) {
        page_bounds(mirror, page, &from, &to);
        if (!mirror->loaded[page] ||
            !memcmp(mirror->copy + from, mirror->original + from, to - from))
            continue;
        while (mirror->copy[from] == mirror->original[from])
            from++;
        while (mirror->copy[to - 1] == mirror->original[to - 1])
            to--;
        if (!remote_write(remote, mirror->address + from, mirror->copy + from, to - from))
            return false;
        memcpy(mirror->original + from, mirror->copy + from, to - from);
        *wrote = true;
    }
    return true;
}

// One object as it is now.
struct object_copy {
    struct remote *remote;
    struct control_object row;
    struct mirror flags, states, code, landing;
    bool unreadable;
};

static bool copy_open(struct object_copy *copy, struct remote *remote, uint64_t at)
{
    const struct control_object *row = &copy->row;
    copy->remote = remote;
    errno = ENOEXEC;
    if (!remote_read(remote, at, &copy->row, sizeof *row) || row->site_count > WORD_ID_MASK)
        return false;
    copy->flags = mirror_of(row->flags, (row->site_count + 1) * sizeof(uint16_t));
    copy->states = mirror_of(row->states, (row->site_count + 1) * sizeof(struct function_state));
    return mirror_all(&copy->flags, remote);
}

static void copy_free(struct object_copy *copy)
{
    mirror_free(&copy->flags);
    mirror_free(&copy->states);
    mirror_free(&copy->code);
    mirror_free(&copy->landing);
}

static struct function_state *state_at(struct object_copy *copy, uint32_t function)
{
    size_t size = sizeof(struct function_state);
    return mirror_at(&copy->states, copy->remote, copy->row.states + function * size, size);
}

static uint8_t *code_at(void *context, uint64_t address, size_t size)
{
    struct object_copy *copy = context;
    bool in_landing = address - copy->landing.address < copy->landing.size;
    uint8_t *code =
        mirror_at(in_landing ? &copy->landing : &copy->code, copy->remote, address, size);
    copy->unreadable |= !code;
    return code;
}

// An object whose sites have to be brought into line.
struct pending {
    uint64_t at;
    bool *only;  // see struct patch_job
    void *table; // a file's table never changes, so it is read once
    uint64_t table_at;
};

struct edit {
    object_editor *editor;
    void *context;
    const char *path; // of a request, or NULL
    uint64_t nonce;
    struct tier_change *changes;
    size_t change_count;
    const struct timebase *timebase;

    VECTOR(struct pending) pending;
    struct pending *current;
    enum patch_step step;
    bool wrote_code;
};

static void edit_free(struct edit *edit)
{
    for (size_t i = 0; i < edit->pending.count; i++) {
        free(edit->pending.items[i].only);
        free(edit->pending.items[i].table);
    }
    free(edit->pending.items);
}

static struct pending *pending_at(struct edit *edit, uint64_t at)
{
    for (size_t i = edit->pending.count; i--;)
        if (edit->pending.items[i].at == at)
            return &edit->pending.items[i];
    vector_push(&edit->pending, (struct pending){.at = at});
    return &edit->pending.items[edit->pending.count - 1];
}

static bool run_step(struct remote *remote, void *context)
{
    struct edit *edit = context;
    struct pending *pending = edit->current;
    SCOPED(copy_free) struct object_copy copy = {0};
    const struct control_object *row = &copy.row;
    if (!copy_open(&copy, remote, pending->at))
        return false;
    if (!row->loaded)
        return true;
    if (pending->table_at != row->table) {
        free(pending->table);
        pending->table = xmalloc(site_table_size(row));
        if (!remote_read(remote, row->table, pending->table, site_table_size(row)))
            return false;
        pending->table_at = row->table;
    }
    uint16_t *flags = (uint16_t *)copy.flags.copy;
    for (uint32_t function = 1; function <= row->site_count; function++)
        if (flags[function] & FUNCTION_COUNTED && !state_at(&copy, function))
            return false;
    copy.code = mirror_of(row->code, row->code_end - row->code);
    copy.landing = mirror_of(row->landing - LANDING_MARGIN, LANDING_SIZE + 2 * LANDING_MARGIN);
    struct patch_job job = {.object = row,
                            .table = pending->table,
                            .flags = flags,
                            .states = (struct function_state *)copy.states.copy,
                            .only = pending->only,
                            .counter_tls = remote->control.counter_tls,
                            .code = {code_at, &copy}};
    errno = ENOEXEC;
    if (!row->landing)
        return false;
    remote->refused_sites += sites_patch(&job, edit->step);
    bool ignored;
    if (copy.unreadable || !mirror_flush(&copy.flags, remote, &ignored) ||
        !mirror_flush(&copy.landing, remote, &edit->wrote_code))
        return false;
    for (int tries = 0; !mirror_flush(&copy.code, remote, &edit->wrote_code); tries++)
        if (tries == MAX_INTERRUPTIONS || !remote_may_go_on(remote, pending->at, row))
            return false;
    return true;
}

static bool run_steps(struct remote *remote, struct edit *edit, struct error *err)
{
    for (edit->step = STEP_PREPARE; edit->step < PATCH_STEPS; edit->step++) {
        for (size_t i = 0; i < edit->pending.count; i++) {
            edit->current = &edit->pending.items[i];
            if (!remote_transact(remote, run_step, edit, err))
                return false;
        }
        if (edit->step == STEP_PREPARE && edit->wrote_code)
            remote_sync_cores(remote);
    }
    return true;
}

// Gives `change` a copy of each object, and writes back the flags and states that it changes.
static bool each_object(struct remote *remote, struct edit *edit,
                        bool (*change)(struct edit *, struct object_copy *, uint64_t at))
{
    bool ignored;
    size_t seen = 0;
    for (uint64_t at = remote->control.objects; at && seen++ < MAX_OBJECTS;) {
        SCOPED(copy_free) struct object_copy copy = {0};
        if (!copy_open(&copy, remote, at) || !change(edit, &copy, at) ||
            !mirror_flush(&copy.states, remote, &ignored) ||
            !mirror_flush(&copy.flags, remote, &ignored))
            return false;
        at = copy.row.next;
    }
    return true;
}

static bool put_control(struct remote *remote, size_t from, size_t to)
{
    return remote_write(remote, remote->control_at + from, (char *)&remote->control + from,
                        to - from);
}

#define PUT_CONTROL(remote, first, last)                 \
    put_control(remote, offsetof(struct control, first), \
                offsetof(struct control, last) + sizeof(remote)->control.last)

static bool call_editor(struct edit *edit, struct object_copy *copy, uint64_t at)
{
    if (!edit->editor(edit->context, &copy->row, (uint16_t *)copy->flags.copy)) {
        memcpy(copy->flags.copy, copy->flags.original, copy->flags.size);
        return true;
    }
    pending_at(edit, at);
    return remote_write(copy->remote, at + offsetof(struct control_object, token), &copy->row.token,
                        sizeof copy->row.token);
}

static bool edit_and_request(struct remote *remote, void *context)
{
    struct edit *edit = context;
    struct control *control = &remote->control;
    if (edit->editor && !each_object(remote, edit, call_editor))
        return false;
    if (!edit->path)
        return true;
    control->request++;
    control->owner = *edit->path ? OWNER_RECORDER : OWNER_NONE;
    control->nonce = edit->nonce;
    control->join_error = 0;
    snprintf(control->path, sizeof control->path, "%s", edit->path);
    return PUT_CONTROL(remote, owner, owner) && PUT_CONTROL(remote, request, join_error) &&
           remote_raise_gate(remote);
}

bool remote_request(struct remote *remote, const char *path, uint64_t nonce, object_editor *editor,
                    void *context, struct error *err)
{
    SCOPED(edit_free)
    struct edit edit = {.editor = editor, .context = context, .path = path, .nonce = nonce};
    return remote_transact(remote, edit_and_request, &edit, err) && run_steps(remote, &edit, err);
}

bool remote_edit_objects(struct remote *remote, object_editor *editor, void *context,
                         struct error *err)
{
    return remote_request(remote, NULL, 0, editor, context, err);
}

// The change's function in this object, or 0.
static uint32_t function_in(const struct object_copy *copy, const struct tier_change *change)
{
    uint32_t function = change->id - copy->row.base;
    return function - 1 < copy->row.site_count ? function : 0;
}

static bool set_tiers(struct edit *edit, struct object_copy *copy, uint64_t at)
{
    struct remote *remote = copy->remote;
    uint32_t counters_before = remote->control.counters_used;
    for (size_t i = 0; i < edit->change_count; i++) {
        uint32_t function = function_in(copy, &edit->changes[i]);
        if (!function)
            continue;
        struct function_state *state = state_at(copy, function);
        if (!state)
            return false;
        struct pending *pending = pending_at(edit, at);
        if (!pending->only)
            pending->only = xcalloc(copy->row.site_count + 1, sizeof *pending->only);
        pending->only[function] |=
            function_set_tier((uint16_t *)copy->flags.copy + function, state,
                              &remote->control.counters_used, edit->changes[i].counted);
    }
    return counters_before == remote->control.counters_used ||
           PUT_CONTROL(remote, counters_used, counters_used);
}

static bool confirm_tiers(struct edit *edit, struct object_copy *copy, uint64_t at)
{
    (void)at;
    for (struct tier_change *change = edit->changes; change < edit->changes + edit->change_count;
         change++) {
        uint32_t function = function_in(copy, change);
        if (!function)
            continue;
        struct function_state *state = state_at(copy, function);
        if (!state)
            return false;
        uint16_t flags = ((uint16_t *)copy->flags.copy)[function];
        change->done = function_is_counted(flags) == change->counted;
        if (change->counted && change->done)
            state->untimed_at = timebase_now(edit->timebase);
    }
    return true;
}

static bool begin_tiers(struct remote *remote, void *edit)
{
    return each_object(remote, edit, set_tiers);
}

static bool end_tiers(struct remote *remote, void *edit)
{
    return each_object(remote, edit, confirm_tiers) && remote_raise_gate(remote);
}

static void reverse(struct tier_change *changes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        changes[i] = (struct tier_change){changes[i].id, !changes[i].counted, false};
}

bool remote_change_tiers(struct remote *remote, struct tier_change *changes, size_t count,
                         const struct timebase *timebase, struct error *err)
{
    SCOPED(edit_free)
    struct edit edit = {.changes = changes, .change_count = count, .timebase = timebase};
    if (remote_transact(remote, begin_tiers, &edit, err) && run_steps(remote, &edit, err))
        return remote_transact(remote, end_tiers, &edit, err);
    // The flags must not promise what the code does not do.
    reverse(changes, count);
    remote_transact(remote, begin_tiers, &edit, IGNORE_ERROR);
    reverse(changes, count);
    return false;
}
