#include "collect/buffers.h"

#include <stdlib.h>
#include <string.h>

static uint32_t committed(const struct arena_view *view, const struct arena_buffer *header)
{
    // Acquire: pairs with tracer_commit().
    uint32_t filled = atomic_load_explicit(&header->filled, memory_order_acquire);
    return MAX(MIN(filled, view->layout.buffer_size), (uint32_t)sizeof *header) & ~7U;
}

static bool look_at(const struct arena_view *view, uint32_t index, uint32_t row, unsigned states,
                    struct buffer *buffer)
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
                              .filled = committed(view, header),
                              .index = index,
                              .row = owner >> 8};
    return thread && (header->kind == BUFFER_EVENTS || header->kind == BUFFER_TRIE);
}

void buffers_scan(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                  unsigned states)
{
    struct buffer buffer;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, &buffer))
            vector_push(&buffers->all, buffer);
}

// The part of a copy that the buffer still starts with. Words carry their time, so a word that was
// erased does not come back the same.
static uint32_t unchanged_prefix(const struct arena_view *view, const struct arena_buffer *header,
                                 const struct arena_buffer *copy, uint32_t filled)
{
    const volatile uint64_t *live = (const uint64_t *)header;
    const uint64_t *copied = (const uint64_t *)copy;
    uint32_t at = sizeof *header / 8, end = MIN(filled, committed(view, header)) / 8;
    while (at < end && live[at] == copied[at])
        at++;
    return at * 8;
}

bool buffer_copy(struct buffer *buffer, const struct arena_view *view, bool erasing)
{
    const struct arena_buffer *header = buffer->header;
    buffer->partial = !atomic_load_explicit(&header->closed, memory_order_acquire);
    uint32_t filled = committed(view, header);
    struct arena_buffer *copy = memcpy(xmalloc(filled), header, filled);
    if (erasing && copy->kind == BUFFER_EVENTS)
        filled = unchanged_prefix(view, header, copy, filled);
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&header->thread) != buffer->thread || header->sequence != buffer->sequence) {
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
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (by_place(&buffers[middle], live) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool whole = low && by_place(&buffers[low - 1], live) == 0 && !buffers[low - 1].partial;
    return !whole && low < count && buffers[low].row == live->row &&
           buffers[low].thread == live->thread;
}

static void drop_earlier_states(struct buffer_list *buffers)
{
    struct buffer *items = buffers->all.items;
    size_t kept = 0;
    buffers_sort(buffers);
    for (size_t i = 0; i < buffers->all.count; i++) {
        if (kept && by_place(&items[kept - 1], &items[i]) == 0)
            free((void *)items[i].header);
        else
            items[kept++] = items[i];
    }
    buffers->all.count = kept;
}

void buffers_capture(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                     bool erasing)
{
    const unsigned states = STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL);
    struct buffer buffer;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, &buffer) && buffer_copy(&buffer, view, erasing))
            vector_push(&buffers->all, buffer);
    // Meanwhile a thread may have filled a buffer that the pass had left behind.
    buffers_sort(buffers);
    size_t first_pass = buffers->all.count;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, &buffer) &&
            leave_hole(buffers->all.items, first_pass, &buffer) &&
            buffer_copy(&buffer, view, erasing))
            vector_push(&buffers->all, buffer);
    drop_earlier_states(buffers);
}

static int by_thread(const void *left, const void *right)
{
    const struct buffer *a = left, *b = right;
    const int keys[] = {by_place(a, b), COMPARE(a->partial, b->partial),
                        COMPARE(a->rescued, b->rescued), COMPARE(b->filled, a->filled)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

void buffers_sort(struct buffer_list *buffers)
{
    if (buffers->all.count)
        qsort(buffers->all.items, buffers->all.count, sizeof(struct buffer), by_thread);
}

void buffers_free(struct buffer_list *buffers)
{
    for (size_t i = 0; i < buffers->all.count; i++)
        if (buffers->all.items[i].copied)
            free((void *)buffers->all.items[i].header);
    free(buffers->all.items);
    *buffers = (struct buffer_list){0};
}
