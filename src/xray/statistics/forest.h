// Call trees that keep the calls that called nothing apart: llvm-xray's `stack`. Zero is empty.
#pragma once

#include "base/memory.h"
#include "xray/statistics/latencies.h"
#include "xray/statistics/walk.h"

struct xray_calls {
    uint64_t count, ticks;
};

// A thread is a node too, with no parent, and its roots are its children. Parents come first.
struct xray_node {
    uint32_t parent;                  // TRACE_NONE for a thread
    int32_t function;                 // for a thread, its id
    uint32_t last_child, sibling;     // the newest child, and the next older one; or TRACE_NONE
    uint32_t depth;                   // 0 for a thread
    struct xray_calls leaves, others; // the calls without callees, and with
};

struct xray_forest {
    VECTOR(struct xray_node) nodes;
    struct index numbers; // from a parent and a function to their node
};

// Finds or adds a node.
uint32_t xray_forest_child(struct xray_forest *forest, uint32_t parent, int32_t function);
// Adds a log's calls; on failure, none. `rename`, unless NULL, changes each function's id.
bool xray_forest_add(struct xray_forest *forest, const struct xray_walk *walk,
                     int32_t (*rename)(void *context, int32_t function), void *context,
                     struct error *err);
// Adds all of `forest` to the empty `merged`, as thread 0.
void xray_forest_merge_threads(const struct xray_forest *forest, struct xray_forest *merged);
void xray_forest_free(struct xray_forest *forest);

struct xray_node_list {
    VECTOR(uint32_t);
};

// Fills an empty list with the threads, in llvm-xray's order.
void xray_forest_threads(const struct xray_forest *forest, struct xray_node_list *list);
// Appends the nodes below a thread in llvm-xray's order, callers first.
void xray_forest_below(const struct xray_forest *forest, uint32_t thread,
                       struct xray_node_list *list);
