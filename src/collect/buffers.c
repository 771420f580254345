#include "collect/buffers.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CALL_KINDS (KIND_BIT(BUFFER_EVENTS) | KIND_BIT(BUFFER_TRIE))

static bool look_at(const struct arena_view *view, uint32_t index, uint32_t row, unsigned states,
                    unsigned kinds, struct buffer *buffer)
{
    uint32_t owner = atomic_load(&arena_slot(view, index)->owner);
    uint32_t state = owner & 0xff;
    if (state > SLOT_ANSWERED || !(states & STATE_BIT(state)) ||
        (row != ANY_ROW && owner >> 8 != row))
        return false;
    const struct arena_buffer *header = arena_buffer(view, index);
    uint64_t thread = atomic_load(&header->thread);
    *buffer = (struct buffer){.header = header,
                              .thread = thread,
                              .started = header->started,
                              .sequence = header->sequence,
                              .arena_offset = (uint64_t)((char *)header - (char *)view->header),
                              .kind = header->kind,
                              .filled = buffer_filled(header, view->layout.buffer_size),
                              .index = index,
                              .row = owner >> 8};
    return thread && buffer->kind < 32 && kinds & KIND_BIT(buffer->kind);
}

void buffers_scan(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                  unsigned states)
{
    buffers_scan_kinds(buffers, view, row, states, CALL_KINDS);
}

void buffers_scan_kinds(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                        unsigned states, unsigned kinds)
{
    struct buffer buffer;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, kinds, &buffer))
            vector_push(&buffers->all, buffer);
}

bool buffer_copy(struct buffer *buffer, const struct arena_view *view, bool erasing)
{
    const struct arena_buffer *header = buffer->header;
    buffer->partial = !atomic_load_explicit(&header->closed, memory_order_acquire);
    uint32_t filled = buffer_filled(header, view->layout.buffer_size);
    struct arena_buffer *copy = xmalloc(filled);
    filled = buffer_copy_out(copy, header, buffer->thread, buffer->sequence, filled, erasing);
    if (!filled) {
        free(copy);
        return false;
    }
    buffer->header = copy;
    buffer->filled = filled;
    buffer->copied = true;
    return true;
}

static int by_place(const struct buffer *a, const struct buffer *b)
{
    if (a->row != b->row)
        return COMPARE(a->row, b->row);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread)
                                  : COMPARE(a->sequence, b->sequence);
}

// Whether the first `count` buffers, which are sorted, go on past `live` without holding it whole.
static bool leave_hole(const struct buffer *buffers, size_t count, const struct buffer *live)
{
    size_t low = COUNT_LEADING(i, count, by_place(&buffers[i], live) <= 0);
    bool whole = low && by_place(&buffers[low - 1], live) == 0 && !buffers[low - 1].partial;
    return !whole && low < count && buffers[low].row == live->row &&
           buffers[low].thread == live->thread;
}

void buffers_capture(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                     bool erasing)
{
    const unsigned states = STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL);
    struct buffer buffer;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, CALL_KINDS, &buffer) &&
            buffer_copy(&buffer, view, erasing))
            vector_push(&buffers->all, buffer);
    // Meanwhile a thread may have filled a buffer that the pass had left behind.
    buffers_sort(buffers);
    size_t first_pass = buffers->all.count;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, CALL_KINDS, &buffer) &&
            leave_hole(buffers->all.items, first_pass, &buffer) &&
            buffer_copy(&buffer, view, erasing))
            vector_push(&buffers->all, buffer);
    buffers_sort(buffers);
}

// Of two states of one buffer, the later comes first. What has reached a file has left the arena.
static int by_thread(const void *left, const void *right)
{
    const struct buffer *a = left, *b = right;
    const int keys[] = {by_place(a, b), COMPARE(a->partial, b->partial),
                        COMPARE(a->rescued, b->rescued), COMPARE(b->filled, a->filled),
                        COMPARE(b->file_offset, a->file_offset)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

void buffers_sort(struct buffer_list *buffers)
{
    struct buffer *items = buffers->all.items;
    size_t kept = 0;
    if (buffers->all.count)
        qsort(items, buffers->all.count, sizeof *items, by_thread);
    for (size_t i = 0; i < buffers->all.count; i++) {
        if (!kept || by_place(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
        else if (items[i].copied)
            free((void *)items[i].header);
    }
    buffers->all.count = kept;
}

bool buffer_load(struct buffer_list *buffers, size_t at, struct buffer *buffer)
{
    *buffer = buffers->all.items[at];
    if (buffer->header)
        return true;
    buffer->header = buffers->loaded = xrealloc(buffers->loaded, buffer->filled, 1);
    errno = ENODATA;
    if (pread(buffers->fd, buffers->loaded, buffer->filled, (off_t)buffer->file_offset) !=
        buffer->filled)
        buffers->read_error = errno;
    return !buffers->read_error;
}

void buffers_free(struct buffer_list *buffers)
{
    for (size_t i = 0; i < buffers->all.count; i++)
        if (buffers->all.items[i].copied)
            free((void *)buffers->all.items[i].header);
    free(buffers->all.items);
    free(buffers->loaded);
    *buffers = (struct buffer_list){0};
}
