// The parts of an arena that this process has mapped: the header, the windows of the tables that
// hold its row and its slots, and the segments that it owns. Nothing else takes address space, so
// the program's own mlockall and RLIMIT_AS behave much as they do untraced. Lock held.
#pragma once

#include "format/arena.h"
#include "runtime/os/file_map.h"

// What only this process knows of one of its buffers. The pool owns the fields.
struct pool_entry {
    uint32_t next;      // in the list that it is on
    uint32_t committed; // bytes that are known to have pages
    uint32_t charge;    // bytes that count against the process's memory
    bool handed_in;
    uint64_t closed_at; // when its thread moved on to another
};

struct segment {
    struct arena_segment mapped;
    struct segment *next;
    uint32_t number;
    bool unguarded;
    struct pool_entry entries[];
};

struct mapping {
    struct file_map file;
    struct segment *_Atomic segments;    // newest first
    const struct watch *_Atomic watches; // NULL until a probe first needs one
};

// Maps the header of the arena in `fd`, or of a new private one if `fd` is negative. `view` has its
// layout already. Returns an errno, or 0; mapping_close() follows either way.
int mapping_open(struct mapping *mapping, struct arena_view *view, long fd);
// Maps and commits `size` bytes of the rows or the slots.
bool mapping_add_table(struct mapping *mapping, struct arena_view *view, uint64_t offset,
                       size_t size);
// Maps a segment and its slots. Returns NULL when address space or memory is short.
struct segment *mapping_add_segment(struct mapping *mapping, struct arena_view *view,
                                    uint32_t number);
// Maps the recorder's watches (format/fetch.h). Returns NULL when address space is short.
const struct watch *mapping_add_watches(struct mapping *mapping, const struct arena_view *view);
// Frees the whole pages within a range. They read as zeros afterwards.
void mapping_discard(const struct mapping *mapping, void *start, size_t size);
void mapping_discard_all(const struct mapping *mapping, const struct arena_view *view);
// For a buffer that is written with no guard, and so perhaps after its session has been freed. Its
// segment is then replaced by private memory, and never unmapped.
void mapping_keep_address(const struct arena_view *view, uint32_t index);
// Unmaps the newest segment. Returns false if there was none.
bool mapping_drop_segment(struct mapping *mapping, struct arena_view *view);
void mapping_close(struct mapping *mapping, struct arena_view *view);

// The entry of a buffer, or NULL if the buffer is not this process's.
static inline struct pool_entry *mapping_entry(const struct arena_view *view, uint32_t index)
{
    uint32_t each = view->layout.segment_buffers;
    struct segment *segment =
        index < view->layout.buffer_count ? (struct segment *)view->segments[index / each] : NULL;
    return segment ? &segment->entries[index % each] : NULL;
}
