// A buffer is one buffer of calls, as it was at one moment: in the arena if nobody writes it any
// more, or else a private copy. What its header said has been read once and checked.
#pragma once

#include "base/memory.h"
#include "format/arena.h"

struct buffer {
    const struct arena_buffer *header; // followed by the content
    uint64_t thread, started;
    uint32_t sequence, filled;
    uint32_t index, row;
    bool copied;
    bool partial; // its thread may have added to the buffer after the copy
    bool rescued; // a trigger kept it, and the arena may have lost it since
};

struct buffer_list {
    VECTOR(struct buffer) all;
};

#define ANY_ROW UINT32_MAX
#define STATE_BIT(state) (1U << (state))

static inline uint32_t arena_buffers_used(const struct arena_view *view)
{
    return MIN(atomic_load(&view->header->buffers_used), view->layout.buffer_count);
}

// Adds the buffers of calls that `row` owns, in any of `states`.
void buffers_scan(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                  unsigned states);
// Replaces a buffer with a copy, without disturbing its writer: whole events, all of one use of the
// buffer. Returns false if the buffer has been reused. With `erasing`, its end may also be rewound.
bool buffer_copy(struct buffer *buffer, const struct arena_view *view, bool erasing);
// Fills an empty list with copies of all that `row` holds or has handed in. Of each running thread
// only the last is partial, and none is missing unless the arena has reused it.
void buffers_capture(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                     bool erasing);
// By row, thread and sequence. Of two states of one buffer, the later comes first.
void buffers_sort(struct buffer_list *buffers);
void buffers_free(struct buffer_list *buffers);

static inline const uint64_t *buffer_words(const struct buffer *buffer, size_t *count)
{
    *count = (buffer->filled - sizeof *buffer->header) / sizeof(uint64_t);
    return (const uint64_t *)(buffer->header + 1);
}

// For sorted buffers: the one that follows in the same thread, or NULL.
static inline const struct buffer *buffer_successor(const struct buffer_list *buffers, size_t at)
{
    const struct buffer *buffer = &buffers->all.items[at];
    return at + 1 < buffers->all.count && buffer[1].thread == buffer->thread ? buffer + 1 : NULL;
}
