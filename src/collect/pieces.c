#include "collect/pieces.h"

#include <stdlib.h>
#include <string.h>

static uint32_t committed(const struct arena_view *view, const struct arena_buffer *buffer)
{
    // Acquire: pairs with tracer_commit().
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
    piece->partial = !atomic_load_explicit(&buffer->closed, memory_order_acquire);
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

static int by_place(const struct piece *a, const struct piece *b)
{
    if (a->row != b->row)
        return COMPARE(a->row, b->row);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread)
                                  : COMPARE(a->sequence, b->sequence);
}

// Whether the first `count` pieces, which are sorted, go on past `live` without holding it whole.
static bool leave_hole(const struct piece *pieces, size_t count, const struct piece *live)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (by_place(&pieces[middle], live) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool whole = low && by_place(&pieces[low - 1], live) == 0 && !pieces[low - 1].partial;
    return !whole && low < count && pieces[low].row == live->row &&
           pieces[low].thread == live->thread;
}

static void drop_earlier_states(struct pieces *pieces)
{
    struct piece *items = pieces->all.items;
    size_t kept = 0;
    pieces_sort(pieces);
    for (size_t i = 0; i < pieces->all.count; i++) {
        if (kept && by_place(&items[kept - 1], &items[i]) == 0)
            free((void *)items[i].buffer);
        else
            items[kept++] = items[i];
    }
    pieces->all.count = kept;
}

void pieces_capture(struct pieces *pieces, const struct arena_view *view, uint32_t row,
                    bool erasing)
{
    const unsigned states = STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL);
    struct piece piece;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, &piece) && piece_copy(&piece, view, erasing))
            vector_push(&pieces->all, piece);
    // Meanwhile a thread may have filled a buffer that the pass had left behind.
    pieces_sort(pieces);
    size_t first_pass = pieces->all.count;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++)
        if (look_at(view, index, row, states, &piece) &&
            leave_hole(pieces->all.items, first_pass, &piece) && piece_copy(&piece, view, erasing))
            vector_push(&pieces->all, piece);
    drop_earlier_states(pieces);
}

static int by_thread(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    const int keys[] = {by_place(a, b), COMPARE(a->partial, b->partial),
                        COMPARE(a->rescued, b->rescued), COMPARE(b->filled, a->filled)};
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
