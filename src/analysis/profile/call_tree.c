#include "analysis/profile/call_tree.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"

uint32_t call_tree_child(struct call_tree *tree, uint32_t place, uint32_t function)
{
    uint32_t found = call_tree_find(tree, place, function);
    if (found != TRACE_NONE)
        return found;
    struct profile_node node = {.parent = TRACE_NONE, .function = function};
    if (place & PLACE_TOP) {
        node.thread = place == TRACE_NONE ? TRACE_NONE : place & ~PLACE_TOP;
    } else {
        node.parent = place;
        node.thread = tree->nodes.items[place].thread;
        node.depth = tree->nodes.items[place].depth + 1;
    }
    vector_push(&tree->nodes, node);
    map_put(&tree->paths, (uint64_t)place << 32 | function, tree->nodes.count);
    return (uint32_t)tree->nodes.count - 1;
}

void call_tree_free(struct call_tree *tree)
{
    free(tree->nodes.items);
    map_free(&tree->paths);
    *tree = (struct call_tree){0};
}

void node_add(struct profile_node *node, const struct profile_node *other)
{
    accumulate(&node->calls, other->calls);
    accumulate(&node->unfinished, other->unfinished);
    accumulate(&node->total, other->total);
    accumulate(&node->self, other->self);
    accumulate(&node->raw_total, other->raw_total);
    accumulate(&node->raw_self, other->raw_self);
    accumulate(&node->waiting, other->waiting);
    accumulate(&node->preempted, other->preempted);
    node->max = MAX(node->max, other->max);
    node->raw_max = MAX(node->raw_max, other->raw_max);
}

int nodes_by_total(const struct profile_node *a, const struct profile_node *b)
{
    if (a->thread != b->thread)
        return COMPARE(a->thread, b->thread);
    if (a->total != b->total)
        return COMPARE(b->total, a->total);
    return a->calls != b->calls ? COMPARE(b->calls, a->calls) : COMPARE(a->function, b->function);
}

uint32_t *nodes_subtree_sizes(const struct profile_node *nodes, size_t count)
{
    uint32_t *sizes = xcalloc(count, sizeof *sizes);
    for (size_t i = count; i--;) {
        sizes[i]++;
        if (nodes[i].parent != TRACE_NONE)
            sizes[nodes[i].parent] += sizes[i];
    }
    return sizes;
}

struct sibling_order {
    const struct profile_node *nodes;
    int (*before)(const struct profile_node *, const struct profile_node *);
};

static int compare_siblings(const void *a, const void *b, void *context)
{
    const struct sibling_order *order = context;
    return order->before(&order->nodes[*(const uint32_t *)a], &order->nodes[*(const uint32_t *)b]);
}

// Each node's number in preorder. Family 0 is the roots, and family n + 1 the children of node n.
static uint32_t *preorder_numbers(size_t count, struct sibling_order *order)
{
    const struct profile_node *nodes = order->nodes;
    SCOPED(free_pointer) uint32_t *ends = xcalloc(count + 2, sizeof *ends);
    SCOPED(free_pointer) uint32_t *members = xcalloc(count, sizeof *members);
    for (size_t i = 0; i < count; i++)
        ends[(uint32_t)(nodes[i].parent + 2)]++;
    for (size_t family = 0; family < count; family++)
        ends[family + 1] += ends[family];
    for (uint32_t i = 0; i < count; i++)
        members[ends[(uint32_t)(nodes[i].parent + 1)]++] = i;

    SCOPED(free_pointer) uint32_t *sizes = nodes_subtree_sizes(nodes, count);
    uint32_t *numbers = xcalloc(count, sizeof *numbers);
    for (size_t family = 0, at = 0; at < count; family++) {
        qsort_r(members + at, ends[family] - at, sizeof *members, compare_siblings, order);
        for (uint32_t next = family ? numbers[family - 1] + 1 : 0; at < ends[family]; at++) {
            numbers[members[at]] = next;
            next += sizes[members[at]];
        }
    }
    return numbers;
}

void nodes_sort(struct profile_node *nodes, size_t count,
                int (*before)(const struct profile_node *, const struct profile_node *))
{
    SCOPED(free_pointer)
    uint32_t *numbers = preorder_numbers(count, &(struct sibling_order){nodes, before});
    for (size_t i = 0; i < count; i++) {
        uint32_t parent = nodes[i].parent;
        nodes[i].depth = parent == TRACE_NONE ? 0 : nodes[parent].depth + 1;
        nodes[i].parent = parent == TRACE_NONE ? TRACE_NONE : numbers[parent];
    }
    for (size_t i = 0; i < count; i++) {
        while (numbers[i] != i) {
            uint32_t target = numbers[i];
            struct profile_node displaced = nodes[target];
            nodes[target] = nodes[i];
            nodes[i] = displaced;
            numbers[i] = numbers[target];
            numbers[target] = target;
        }
    }
}
