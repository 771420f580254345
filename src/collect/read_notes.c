#include "collect/read_notes.h"

#include <elf.h>
#include <stdio.h>

#include "symbols/names.h"

// Each id costs memory, which a file must not be able to ask for without bound.
enum { MOST_IDS = 1 << 24, LONGEST_BUILD_ID = 64 };

// Takes the next whole note, and returns false if there is none.
static bool note_next(struct cursor *notes, uint32_t *type, struct cursor *content)
{
    struct cursor rest = *notes;
    *type = cursor_u32(&rest);
    *content = cursor_slice(&rest, cursor_u32(&rest));
    if (!rest.failed)
        *notes = rest;
    return !rest.failed;
}

struct cursor note_find(const struct bytes *notes, enum note_type wanted)
{
    struct cursor rest = cursor_make(notes->data, notes->size), content;
    for (uint32_t type; note_next(&rest, &type, &content);)
        if (type == wanted)
            return content;
    return (struct cursor){.failed = true};
}

const char *note_text(struct cursor *content)
{
    size_t left = cursor_left(content);
    size_t length = left ? strnlen((const char *)content->base + content->at, left) : 0;
    const uint8_t *text = cursor_take(content, length + 1);
    return text ? (const char *)text : "";
}

void notes_extend(struct bytes *notes, const struct arena_buffer *buffer, uint32_t sequence,
                  uint32_t filled, uint32_t buffer_size)
{
    uint64_t start = (uint64_t)sequence * (buffer_size - sizeof *buffer);
    uint64_t end = start + filled - sizeof *buffer;
    if (start <= notes->size && notes->size < end)
        bytes_append(notes, (const char *)(buffer + 1) + (notes->size - start), end - notes->size);
}

void notes_gather(struct bytes *notes, const struct arena_view *view, uint32_t row)
{
    for (size_t before = SIZE_MAX; before != notes->size;) {
        before = notes->size;
        for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++) {
            const struct arena_buffer *buffer = arena_buffer(view, index);
            if (arena_slot(view, index)->owner == slot_owner(row, SLOT_HELD) &&
                __atomic_load_n(&buffer->kind, __ATOMIC_ACQUIRE) == BUFFER_NOTES)
                notes_extend(notes, buffer, buffer->sequence,
                             buffer_filled(buffer, view->layout.buffer_size),
                             view->layout.buffer_size);
        }
    }
}

static const char *span_name(const struct arena_view *view, struct tracee *tracee, uint32_t id)
{
    if (id == SPAN_FIRST_ID)
        return "(other spans)";
    if (view->header && !map_get(&tracee->span_names, id))
        notes_gather(&tracee->notes, view, tracee->row);
    struct cursor notes = {tracee->notes.data, tracee->notes.size, tracee->notes_read, false},
                  content;
    for (uint32_t type; note_next(&notes, &type, &content);) {
        uint32_t named = cursor_u32(&content);
        const char *name = type == NOTE_SPAN ? note_text(&content) : "";
        if (*name)
            map_put(&tracee->span_names, named, (uint64_t)((const uint8_t *)name - notes.base));
    }
    tracee->notes_read = notes.at;
    uint64_t at = map_get(&tracee->span_names, id);
    return at ? (const char *)tracee->notes.data + at : "(unknown span)";
}

uint32_t notes_span(struct collector *collector, struct tracee *tracee, uint32_t id)
{
    if (index_get(&tracee->spans, id) == NO_INDEX) {
        const char *name = span_name(&collector->view, tracee, id);
        index_put(&tracee->spans, id, collector_named_function(collector, name, name));
    }
    return index_get(&tracee->spans, id);
}

// Of a function's several symbols, a global one wins, and then the first in the alphabet.
static void list_symbols(struct catalog_file *file, struct cursor *content)
{
    const char *unit = NULL;
    while (cursor_left(content)) {
        uint32_t id = cursor_u32(content);
        bool local = cursor_u8(content) == STB_LOCAL;
        uint64_t address = cursor_u64(content);
        const char *name = note_text(content);
        if (!id)
            unit = *name ? name : NULL;
        if (!id || !*name)
            continue;
        struct trace_function function = {.symbol = name,
                                          .unit = local && !symbol_is_rust(name) ? unit : NULL,
                                          .xray_id = id,
                                          .address = address};
        uint32_t place = vector_intern(&file->listed, &file->listed_at, id, function);
        struct trace_function *other = &file->listed.items[place];
        if (!other->unit != !function.unit ? !function.unit : strcmp(name, other->symbol) < 0)
            *other = function;
    }
}

// The file on this machine knows source lines too, if it is the very one that ran.
static struct catalog_file *find_file(struct catalog *catalog, const char *path,
                                      const char *build_id, uint32_t id_count)
{
    struct catalog_file *file = *build_id ? catalog_open(catalog, path, path) : NULL;
    if (file && file->id_count == id_count && binary_has_symbols(file->binary) &&
        strcmp(binary_object(file->binary)->build_id, build_id) == 0)
        return file;
    file = catalog_add(catalog, path, id_count);
    file->build_id = xstrdup(build_id);
    return file;
}

static void place_object(struct collector *collector, struct tracee *tracee, struct cursor content,
                         uint64_t *ids)
{
    struct arena_object object = {.token = tracee->objects.count + 1};
    object.base = cursor_u32(&content);
    object.id_count = cursor_u32(&content);
    uint32_t size = cursor_u32(&content);
    const uint8_t *bytes = cursor_take(&content, size);
    const char *path = note_text(&content);
    *ids += object.id_count;
    if (content.failed || size > LONGEST_BUILD_ID || *ids > MOST_IDS || object.base > MOST_IDS)
        return;
    char build_id[2 * LONGEST_BUILD_ID + 1] = "";
    for (size_t i = 0; i < size; i++)
        snprintf(build_id + 2 * i, 3, "%02x", bytes[i]);
    struct catalog_file *file = find_file(&collector->catalog, path, build_id, object.id_count);
    if (!file->binary)
        list_symbols(file, &content);
    map_put(&collector->catalog.tokens, object.token, (uintptr_t)file);
    tracee_place(collector, tracee, &object);
}

void notes_place_objects(struct collector *collector, struct tracee *tracee)
{
    struct cursor notes = cursor_make(tracee->notes.data, tracee->notes.size), content;
    uint64_t ids = 0;
    for (uint32_t type; note_next(&notes, &type, &content);)
        if (type == NOTE_OBJECT)
            place_object(collector, tracee, content, &ids);
}
