// The collector's one source of buffers. A struct buffer is a buffer of the arena as it was at one
// moment, with what its header said read once and checked. Its bytes lie in one of three places:
//
//   in the arena    buffers_scan()     for buffers that nobody writes any more, and for a look
//   in a copy       buffers_capture()  for a process that is still running
//   in a file       dump_add_file()    for an arena image; buffer_load() fetches one at a time
//
// A list may mix the three, and may hold several states of one buffer until it is sorted.
#pragma once

#include "base/memory.h"
#include "format/buffer.h"

struct buffer {
    const struct arena_buffer *header; // followed by the content; NULL while that is in the file
    uint64_t thread, started;
    uint64_t arena_offset; // by which a trie's nodes name their parents
    uint64_t file_offset;  // or 0
    uint32_t kind, sequence, filled;
    uint32_t index, row;
    bool copied;
    bool partial; // its thread may have added to the buffer after the copy
    bool rescued; // a trigger kept it, and the arena may have lost it since
};

struct buffer_list {
    VECTOR(struct buffer) all;
    int fd;         // of the file that some of them lie in; it stays the caller's
    int read_error; // the errno of a read from it that failed, or 0
    void *loaded;
};

#define ANY_ROW UINT32_MAX
#define STATE_BIT(state) (1U << (state))
#define KIND_BIT(kind) (1U << (kind))

static inline uint32_t arena_buffers_used(const struct arena_view *view)
{
    return MIN(atomic_load(&view->header->buffers_used), view->layout.buffer_count);
}

// Adds the buffers of calls that `row` owns, in any of `states`.
void buffers_scan(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                  unsigned states);
// The same for a thread's buffers of any of `kinds`.
void buffers_scan_kinds(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                        unsigned states, unsigned kinds);
// Replaces a buffer with a copy; see buffer_copy_out(). Returns false if it has been reused.
bool buffer_copy(struct buffer *buffer, const struct arena_view *view, bool erasing);
// Fills an empty list with copies of all that `row` holds or has handed in. Of each running thread
// only the last is partial, and none is missing unless the arena has reused it.
void buffers_capture(struct buffer_list *buffers, const struct arena_view *view, uint32_t row,
                     bool erasing);
// Sorts by row, thread and sequence, and keeps only the latest state of each buffer.
void buffers_sort(struct buffer_list *buffers);
// Gives the buffer at position `at` with its bytes in memory, where they stay until the next call.
// Returns false, with `read_error` set, if they cannot be read.
bool buffer_load(struct buffer_list *buffers, size_t at, struct buffer *buffer);
void buffers_free(struct buffer_list *buffers);

// If the recorder found the thread's innermost call over, the time by which it was; otherwise 0.
static inline uint64_t buffer_jump_over(const struct buffer *buffer)
{
    uint64_t time = buffer->header->jump_time;
    return time & JUMP_OVER ? time & ~JUMP_OVER : 0;
}

// In a sorted list: the buffer that follows in the same thread, or NULL.
static inline const struct buffer *buffer_successor(const struct buffer_list *buffers, size_t at)
{
    const struct buffer *buffer = &buffers->all.items[at];
    return at + 1 < buffers->all.count && buffer[1].thread == buffer->thread ? buffer + 1 : NULL;
}
