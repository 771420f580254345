// A piece is one buffer of calls, as it was at one moment: in the arena if nobody writes it any
// more, or else a private copy. What its header said has been read once and checked.
#pragma once

#include "base/memory.h"
#include "format/arena.h"

struct piece {
    const struct arena_buffer *buffer;
    uint64_t thread, started;
    uint32_t sequence, filled;
    uint32_t index, row;
    bool copied;
    bool partial; // its thread may have added to the buffer after the copy
    bool rescued; // a trigger kept it, and the arena may have lost it since
};

struct pieces {
    VECTOR(struct piece) all;
};

#define ANY_ROW UINT32_MAX
#define STATE_BIT(state) (1U << (state))

static inline uint32_t arena_buffers_used(const struct arena_view *view)
{
    return MIN(atomic_load(&view->header->buffers_used), view->layout.buffer_count);
}

// Adds the buffers of calls that `row` owns, in any of `states`.
void pieces_scan(struct pieces *pieces, const struct arena_view *view, uint32_t row,
                 unsigned states);
// Replaces a piece with a copy, without disturbing its writer: whole events, all of one use of the
// buffer. Returns false if the buffer has been reused. With `erasing`, its end may also be rewound.
bool piece_copy(struct piece *piece, const struct arena_view *view, bool erasing);
// Fills an empty list with copies of all that `row` holds or has handed in. Of each running thread
// only the last is partial, and none is missing unless the arena has reused it.
void pieces_capture(struct pieces *pieces, const struct arena_view *view, uint32_t row,
                    bool erasing);
// By row, thread and sequence. Of two states of one buffer, the later comes first.
void pieces_sort(struct pieces *pieces);
void pieces_free(struct pieces *pieces);

static inline const uint64_t *piece_words(const struct piece *piece, size_t *count)
{
    *count = (piece->filled - sizeof *piece->buffer) / sizeof(uint64_t);
    return (const uint64_t *)(piece->buffer + 1);
}

// For sorted pieces: the one that follows in the same thread, or NULL.
static inline const struct piece *piece_successor(const struct pieces *pieces, size_t at)
{
    const struct piece *piece = &pieces->all.items[at];
    return at + 1 < pieces->all.count && piece[1].thread == piece->thread ? piece + 1 : NULL;
}
