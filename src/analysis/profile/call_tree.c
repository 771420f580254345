#include "analysis/profile/call_tree.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/walk/saturate.h"

enum { FIRST_SLOTS = 16 };

static void grow_slots(struct call_tree *tree)
{
    free(tree->slots);
    tree->slot_count = MAX(2 * tree->slot_count, (size_t)FIRST_SLOTS);
    tree->slots = xrealloc(NULL, tree->slot_count, sizeof *tree->slots);
    memset(tree->slots, 0xff, tree->slot_count * sizeof *tree->slots);
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct profile_node *node = &tree->nodes.items[i];
        uint32_t place = node->parent == TRACE_NONE ? place_top(node->thread) : node->parent;
        *call_tree_slot(tree, place, node->function, node->kind) = i;
    }
}

uint32_t call_tree_add(struct call_tree *tree, uint32_t place, uint32_t function,
                       enum frame_kind kind)
{
    assert(place & PLACE_TOP || place < tree->nodes.count);
    assert(tree->slots || !tree->nodes.count); // it is not sealed
    if (4 * tree->nodes.count >= 3 * tree->slot_count)
        grow_slots(tree);
    uint32_t *slot = call_tree_slot(tree, place, function, kind);
    if (*slot != TRACE_NONE)
        return *slot;
    struct profile_node node = {.parent = TRACE_NONE, .function = function, .kind = kind};
    if (place & PLACE_TOP) {
        node.thread = place == TRACE_NONE ? TRACE_NONE : place & ~PLACE_TOP;
    } else {
        node.parent = place;
        node.thread = tree->nodes.items[place].thread;
        node.depth = tree->nodes.items[place].depth + 1;
    }
    *slot = (uint32_t)tree->nodes.count;
    // Unlike vector_push(), this leaves the spare room untouched, where it takes no memory.
    if (tree->nodes.count == tree->nodes.capacity) {
        tree->nodes.capacity = MAX(2 * tree->nodes.capacity, (size_t)FIRST_SLOTS);
        tree->nodes.items = xrealloc(tree->nodes.items, tree->nodes.capacity, sizeof node);
    }
    tree->nodes.items[tree->nodes.count++] = node;
    return *slot;
}

uint32_t call_tree_merge(struct call_tree *tree, uint32_t place, const struct profile_node *node)
{
    uint32_t number = call_tree_add(tree, place, node->function, node->kind);
    node_add(&tree->nodes.items[number], node);
    return number;
}

void call_tree_seal(struct call_tree *tree)
{
    free(tree->slots);
    tree->slots = NULL;
}

void call_tree_free(struct call_tree *tree)
{
    free(tree->nodes.items);
    free(tree->slots);
    *tree = (struct call_tree){0};
}

void node_add(struct profile_node *sum, const struct profile_node *other)
{
    uint64_t unfinished = (uint64_t)sum->unfinished + other->unfinished;
    uint64_t samples = (uint64_t)sum->samples + other->samples;
    NODE_METRICS(METRIC_ADD);
    sum->unfinished = MIN(unfinished, (uint64_t)MOST_UNFINISHED);
    sum->samples = MIN(samples, (uint64_t)UINT32_MAX);
    sum->calls_unknown |= other->calls_unknown;
    sum->holds_counted |= other->holds_counted;
}

void node_add_samples(struct profile_node *node, uint64_t samples)
{
    node->samples = (uint32_t)MIN(saturating_add(node->samples, samples), (uint64_t)UINT32_MAX);
}

void node_add_wait(struct profile_node *node, const struct trace_wait *wait)
{
    accumulate(&node->waiting, wait->end - wait->start);
    accumulate(&node->preempted, wait->runnable ? wait->end - wait->start : 0);
}

int nodes_by_total(const struct profile_node *a, const struct profile_node *b, const void *context)
{
    (void)context;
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

struct ordering {
    const struct profile_node *nodes;
    sibling_order *before;
    const void *context;
};

static int compare_siblings(const void *a, const void *b, void *context)
{
    const struct ordering *order = context;
    return order->before(&order->nodes[*(const uint32_t *)a], &order->nodes[*(const uint32_t *)b],
                         order->context);
}

// Family 0 is the roots, and family n + 1 the children of node n.
uint32_t *nodes_preorder(const struct profile_node *nodes, size_t count, sibling_order *before,
                         const void *context)
{
    struct ordering order = {nodes, before, context};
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
        qsort_r(members + at, ends[family] - at, sizeof *members, compare_siblings, &order);
        for (uint32_t next = family ? numbers[family - 1] + 1 : 0; at < ends[family]; at++) {
            numbers[members[at]] = next;
            next += sizes[members[at]];
        }
    }
    return numbers;
}

void nodes_sort(struct profile_node *nodes, size_t count, sibling_order *before,
                const void *context)
{
    SCOPED(free_pointer) uint32_t *numbers = nodes_preorder(nodes, count, before, context);
    for (size_t i = 0; i < count; i++) {
        assert(nodes[i].parent == TRACE_NONE || nodes[i].parent < i);
        if (nodes[i].parent != TRACE_NONE)
            nodes[i].parent = numbers[nodes[i].parent];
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
