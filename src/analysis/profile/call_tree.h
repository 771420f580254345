// The one tree of call paths. Equal paths share a node, and each node has a kind and the columns
// of NODE_METRICS. Profiles, bottom-up views, the breakdown of a slow call and the exports all
// build one of these.
#pragma once

#include "base/memory.h"
#include "trace/model.h"

// The columns of a node and of a function's row, with the way in which two values combine. Times
// are nanoseconds.
#define NODE_METRICS(X)                                                                     \
    X(calls, saturating_add)                                                                \
    X(unfinished, saturating_add) /* calls that the end of the recording closed */          \
    X(total, saturating_add)      /* with callees */                                        \
    X(self, saturating_add)                                                                 \
    X(max, MAX)                  /* the longest call */                                     \
    X(raw_total, saturating_add) /* these three are as measured, probes included */         \
    X(raw_self, saturating_add)                                                             \
    X(raw_max, MAX)                                                                         \
    X(samples, saturating_add)       /* those taken in its own code */                      \
    X(waiting, saturating_add)       /* the part of `self` spent off the processor */       \
    X(preempted, saturating_add)     /* the part of `waiting` in which it could have run */ \
    X(total_waiting, saturating_add) /* the part of `total` spent off the processor */      \
    X(most_calls, saturating_add)    /* with `calls_unknown`: a bound on them, or NO_BOUND */
#define NO_BOUND UINT64_MAX
#define METRIC_FIELD(name, combine) uint64_t name;
// For NODE_METRICS: adds the columns of `*other` to those of `*sum`.
#define METRIC_ADD(name, combine) sum->name = combine(sum->name, other->name);

enum frame_kind {
    FRAME_CALL,    // a call of a function that is timed or counted
    FRAME_SAMPLED, // a call of a function that has no probes
    FRAME_INLINED,
    FRAME_KERNEL,
    FRAME_UNKNOWN, // a root that stands for callers which could not be found
    FRAME_THREAD,  // a root that stands for a thread; its `function` is TRACE_NONE
};

// A timed path while samples divide its time: see attribution.h. Times leave out timed callees.
struct group {
    uint64_t measured;
    uint64_t waiting, preempted; // parts of `measured`, and of `waiting`
    union {
        uint64_t cost; // of the probes within it, by the calibration
        uint64_t left; // once that is taken out: the running time that is still to be given out
    };
    uint32_t next;    // the next group of the same function and thread, or NO_INDEX
    uint32_t sampled; // its place in attribution.sampled
};

enum { MOST_UNFINISHED = (1 << 27) - 1 };

// A recording can have millions of these, so every byte counts.
struct profile_node {
    uint32_t parent; // TRACE_NONE for a root
    uint32_t function;
    uint32_t thread; // TRACE_NONE where threads are merged
    uint32_t depth;  // 0 for a root
    enum frame_kind kind : 3;
    // Only samples show this path, or some of its calls. `calls` then serves only to add up the
    // function's, and is not to be shown.
    bool calls_unknown : 1;
    bool holds_counted : 1; // for want of samples, `self` has the time of counted callees too

    // The columns of NODE_METRICS. Those that are worked out last lend their room until then.
    uint32_t unfinished : 27;
    uint32_t samples;
    uint64_t calls, self, raw_self, raw_max, waiting, preempted;
    union {
        struct {
            uint64_t total, raw_total, max, total_waiting, most_calls;
        };
        struct group group;
    };
};

_Static_assert(sizeof(struct profile_node) == 112, "reading takes this much for each stack");

// Zero is empty.
struct call_tree {
    VECTOR(struct profile_node) nodes; // parents come first
    // A hash table of node numbers, with TRACE_NONE in free slots. The keys are in the nodes.
    uint32_t *slots;
    size_t slot_count;
};

// Where a node hangs: under the node of that number, or at the top of a thread. The top of thread
// TRACE_NONE, which stands for all, is TRACE_NONE.
#define PLACE_TOP 0x80000000U

static inline uint32_t place_top(uint32_t thread)
{
    return PLACE_TOP | thread;
}

// The place that corresponds to a node's own, given where its tree's nodes have gone.
static inline uint32_t place_of(const struct profile_node *node, const uint32_t *moved)
{
    return node->parent == TRACE_NONE ? place_top(node->thread) : moved[node->parent];
}

// The slot that holds a node's number, or the free one where it would go. The tree must have slots.
static inline uint32_t *call_tree_slot(const struct call_tree *tree, uint32_t place,
                                       uint32_t function, enum frame_kind kind)
{
    size_t at = (((uint64_t)function << 32 | place) * 0x9e3779b97f4a7c15U) >> 32;
    for (;; at++) {
        uint32_t *slot = &tree->slots[at & (tree->slot_count - 1)];
        if (*slot == TRACE_NONE)
            return slot;
        const struct profile_node *node = &tree->nodes.items[*slot];
        if (likely(node->function == function && node->kind == kind &&
                   (node->parent == TRACE_NONE ? place_top(node->thread) : node->parent) == place))
            return slot;
    }
}

// TRACE_NONE if there is no such node.
static inline uint32_t call_tree_find(const struct call_tree *tree, uint32_t place,
                                      uint32_t function, enum frame_kind kind)
{
    return tree->slots ? *call_tree_slot(tree, place, function, kind) : TRACE_NONE;
}

// Finds the node, or adds it.
uint32_t call_tree_add(struct call_tree *tree, uint32_t place, uint32_t function,
                       enum frame_kind kind);
// The same for a FRAME_CALL, and quick if it exists.
static inline uint32_t call_tree_child(struct call_tree *tree, uint32_t place, uint32_t function)
{
    uint32_t node = call_tree_find(tree, place, function, FRAME_CALL);
    return likely(node != TRACE_NONE) ? node : call_tree_add(tree, place, function, FRAME_CALL);
}
// Adds the columns of another tree's node to the node of its function and kind at `place`.
uint32_t call_tree_merge(struct call_tree *tree, uint32_t place, const struct profile_node *node);
// Frees the hash table of a tree that is complete. The nodes stay.
void call_tree_seal(struct call_tree *tree);
void call_tree_free(struct call_tree *tree);

// The rest works on arrays of nodes in which parents come first.

void node_add(struct profile_node *sum, const struct profile_node *other);
void node_add_samples(struct profile_node *node, uint64_t samples);
void node_add_wait(struct profile_node *node, const struct trace_wait *wait);
// For each node, the size of its subtree, with itself. The caller frees the array.
uint32_t *nodes_subtree_sizes(const struct profile_node *nodes, size_t count);

// Orders two siblings as qsort's comparison does.
typedef int sibling_order(const struct profile_node *a, const struct profile_node *b,
                          const void *context);
// By thread, then by falling total and calls.
sibling_order nodes_by_total;
// Each node's number in preorder. The caller frees the array.
uint32_t *nodes_preorder(const struct profile_node *nodes, size_t count, sibling_order *before,
                         const void *context);
// Puts the nodes into that order.
void nodes_sort(struct profile_node *nodes, size_t count, sibling_order *before,
                const void *context);
