#include "record/pieces.h"

#include <stdlib.h>
#include <string.h>

static uint32_t committed(const struct arena_view *view, const struct arena_buffer *buffer)
{
    // Acquire: pairs with lane_commit().
    uint32_t filled = atomic_load_explicit(&buffer->filled, memory_order_acquire);
    return MAX(MIN(filled, view->layout.buffer_size), (uint32_t)sizeof *buffer) & ~7U;
}

static bool look_at(const struct arena_view *view, uint32_t index, uint32_t row, unsigned states,
                    struct piece *piece)
{
    uint32_t owner = atomic_load(&arena_slot(view, index)->owner);
    uint32_t state = owner & 0xff;
    if (state > SLOT_ANSWERED || !(states & STATE_BIT(state)) ||
        (row != ANY_ROW && owner >> 8 != row))
        return false;
    const struct arena_buffer *buffer = arena_buffer(view, index);
    uint64_t thread = atomic_load(&buffer->thread);
    *piece = (struct piece){.buffer = buffer,
                            .thread = thread,
                            .started = buffer->started,
                            .sequence = buffer->sequence,
                            .filled = committed(view, buffer),
                            .index = index,
                            .row = owner >> 8};
    return thread && (buffer->kind == BUFFER_EVENTS || buffer->kind == BUFFER_TRIE);
}

void pieces_scan(struct pieces *pieces, const struct arena_view *view, uint32_t row,
                 unsigned states)
{
    struct piece piece;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, &piece))
            vector_push(&pieces->all, piece);
}

// The part of a copy that the buffer still starts with. Words carry their time, so a word that was
// erased does not come back the same.
static uint32_t unchanged_prefix(const struct arena_view *view, const struct arena_buffer *buffer,
                                 const struct arena_buffer *copy, uint32_t filled)
{
    const volatile uint64_t *live = (const uint64_t *)buffer;
    const uint64_t *copied = (const uint64_t *)copy;
    uint32_t at = sizeof *buffer / 8, end = MIN(filled, committed(view, buffer)) / 8;
    while (at < end && live[at] == copied[at])
        at++;
    return at * 8;
}

bool piece_copy(struct piece *piece, const struct arena_view *view, bool erasing)
{
    const struct arena_buffer *buffer = piece->buffer;
    uint32_t filled = committed(view, buffer);
    struct arena_buffer *copy = memcpy(xmalloc(filled), buffer, filled);
    if (erasing && copy->kind == BUFFER_EVENTS)
        filled = unchanged_prefix(view, buffer, copy, filled);
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&buffer->thread) != piece->thread || buffer->sequence != piece->sequence) {
        free(copy);
        return false;
    }
    piece->buffer = copy;
    piece->filled = filled;
    piece->copied = true;
    return true;
}

void pieces_capture(struct pieces *pieces, const struct arena_view *view, uint32_t row,
                    bool erasing)
{
    struct piece piece;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL), &piece) &&
            piece_copy(&piece, view, erasing))
            vector_push(&pieces->all, piece);
}

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_thread(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    const int keys[] = {order(a->row, b->row), order(a->thread, b->thread),
                        order(a->sequence, b->sequence), order(a->rescued, b->rescued),
                        order(b->filled, a->filled)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

void pieces_sort(struct pieces *pieces)
{
    if (pieces->all.count)
        qsort(pieces->all.items, pieces->all.count, sizeof(struct piece), by_thread);
}

void pieces_free(struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->all.count; i++)
        if (pieces->all.items[i].copied)
            free((void *)pieces->all.items[i].buffer);
    free(pieces->all.items);
    *pieces = (struct pieces){0};
}
