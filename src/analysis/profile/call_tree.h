// A tree of call paths under construction, in which equal paths share a node. Zero is empty.
#pragma once

#include "analysis/profile/profile.h"
#include "base/map.h"
#include "base/memory.h"

struct call_tree {
    VECTOR(struct profile_node) nodes; // parents come first
    struct map paths;                  // (place, function) to the node's number plus one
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

// TRACE_NONE if there is no such node.
static inline uint32_t call_tree_find(const struct call_tree *tree, uint32_t place,
                                      uint32_t function)
{
    return (uint32_t)map_get(&tree->paths, (uint64_t)place << 32 | function) - 1;
}

// Finds the node, or adds it.
uint32_t call_tree_child(struct call_tree *tree, uint32_t place, uint32_t function);
void call_tree_free(struct call_tree *tree);

// Adds up two nodes' numbers.
void node_add(struct profile_node *node, const struct profile_node *other);

// Puts nodes whose parents come first into preorder, with siblings as `before` orders them, and
// sets their depths.
void nodes_sort(struct profile_node *nodes, size_t count,
                int (*before)(const struct profile_node *, const struct profile_node *));
// The order of profile.h.
int nodes_by_total(const struct profile_node *a, const struct profile_node *b);
// For each node, the size of its subtree, with itself. The caller frees the array.
uint32_t *nodes_subtree_sizes(const struct profile_node *nodes, size_t count);
