// What a thread did during a window of time: its calls as a tree, when it was blocked, and its
// stack at chosen moments. Only the segments that overlap the window are read.
#pragma once

#include "analysis/profile/call_tree.h"
#include "analysis/walk/cursor.h"
#include "analysis/walk/tids.h"

// A question for window_read: where was the thread at `time`?
struct moment {
    uint64_t time;
    uint32_t node;  // the answer: the innermost call in the window's tree, or TRACE_NONE
    uint32_t owner; // for the caller to use
};

struct blocked_stretch {
    uint64_t start, end;
    uint32_t node; // as in struct moment
};

struct window {
    struct call_cursor cursor;
    struct filter filter;
    struct segment_steps steps;
    struct tids tids;
    // Threads are merged, and calls are cut to the window. Besides `calls`, `total`, `waiting` and
    // `preempted`, a node has the longest time that one of its calls had run before the window in
    // `raw_max`, and the longest part in the window of one that ended there in `max`.
    struct call_tree tree;
    VECTOR(struct blocked_stretch) blocked; // of the last window_read, in time order
    struct moment *moments, *moments_end;
};

void window_init(struct window *window, struct trace *trace);
// Adds the thread's calls during [from, to) to the tree, and answers the moments, which are in time
// order.
bool window_read(struct window *window, uint32_t thread, uint64_t from, uint64_t to,
                 struct moment *moments, size_t count, struct error *err);
void window_free(struct window *window);
