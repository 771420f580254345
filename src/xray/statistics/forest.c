#include "xray/statistics/forest.h"

#include <stdlib.h>

#include "xray/files/listing.h"

uint32_t xray_forest_child(struct xray_forest *forest, uint32_t parent, int32_t function)
{
    uint32_t number =
        index_intern(&forest->numbers, xray_pair(parent, (uint32_t)function), forest->nodes.count);
    if (likely(number < forest->nodes.count))
        return number;
    struct xray_node node = {
        .parent = parent, .function = function, .last_child = TRACE_NONE, .sibling = TRACE_NONE};
    if (parent != TRACE_NONE) {
        struct xray_node *above = &forest->nodes.items[parent];
        node.depth = above->depth + 1;
        node.sibling = above->last_child;
        above->last_child = number;
    }
    vector_push(&forest->nodes, node);
    return number;
}

static uint32_t enter(void *context, const struct xray_call *call)
{
    uint32_t parent = call->caller
                          ? call->caller->token
                          : xray_forest_child(context, TRACE_NONE, (int32_t)call->thread->tid);
    return xray_forest_child(context, parent, call->frame->function);
}

static void add_calls(struct xray_calls *sum, struct xray_calls more)
{
    sum->count += more.count;
    sum->ticks += more.ticks;
}

static struct xray_calls *calls_of(struct xray_forest *forest, const struct xray_frame *frame)
{
    struct xray_node *node = &forest->nodes.items[frame->token];
    return frame->has_callees ? &node->others : &node->leaves;
}

static void leave(void *context, const struct xray_call *call, uint64_t duration)
{
    if (!call->frame->partial)
        add_calls(calls_of(context, call->frame), (struct xray_calls){1, duration});
}

static void take_node(void *context, const struct xray_frame *frame, const struct trace_node *node)
{
    add_calls(calls_of(context, frame), (struct xray_calls){node->calls, node->total});
}

static void reset(void *forest)
{
    xray_forest_free(forest);
}

static uint32_t add_node(struct xray_forest *forest, uint32_t parent, int32_t function,
                         const struct xray_node *from)
{
    uint32_t number = xray_forest_child(forest, parent, function);
    add_calls(&forest->nodes.items[number].leaves, from->leaves);
    add_calls(&forest->nodes.items[number].others, from->others);
    return number;
}

bool xray_forest_add(struct xray_forest *forest, const struct xray_walk *walk,
                     int32_t (*rename)(void *context, int32_t function), void *context,
                     struct error *err)
{
    SCOPED(xray_forest_free) struct xray_forest own = {0};
    struct xray_visitor visitor = {
        .enter = enter, .leave = leave, .reset = reset, .node = take_node, .context = &own};
    if (!xray_walk(walk, &visitor, err))
        return false;
    SCOPED(free_pointer) uint32_t *numbers = xcalloc(own.nodes.count + 1, sizeof *numbers);
    for (size_t i = 0; i < own.nodes.count; i++) {
        const struct xray_node *node = &own.nodes.items[i];
        if (node->parent == TRACE_NONE)
            numbers[i] = xray_forest_child(forest, TRACE_NONE, node->function);
        else
            numbers[i] = add_node(forest, numbers[node->parent],
                                  rename ? rename(context, node->function) : node->function, node);
    }
    return true;
}

// As in llvm-xray, later threads decide the order of callees, and a root goes where its last thread
// has it.
void xray_forest_merge_threads(const struct xray_forest *forest, struct xray_forest *merged)
{
    SCOPED(vector_free) struct xray_node_list threads = {0};
    SCOPED(vector_free) struct xray_node_list pending = {0};
    SCOPED(free_pointer) uint32_t *numbers = xcalloc(forest->nodes.count + 1, sizeof *numbers);
    const struct xray_node *nodes = forest->nodes.items;
    xray_forest_threads(forest, &threads);
    uint32_t top = xray_forest_child(merged, TRACE_NONE, 0);
    for (size_t i = threads.count; i--;) {
        // Roots are added newest first, and their list is reversed at the end.
        for (uint32_t root = nodes[threads.items[i]].last_child; root != TRACE_NONE;
             root = nodes[root].sibling) {
            numbers[root] = add_node(merged, top, nodes[root].function, &nodes[root]);
            vector_push(&pending, root);
        }
        while (pending.count) {
            uint32_t parent = pending.items[--pending.count];
            size_t first = pending.count;
            for (uint32_t child = nodes[parent].last_child; child != TRACE_NONE;
                 child = nodes[child].sibling)
                vector_push(&pending, child);
            for (size_t at = pending.count; at-- > first;) {
                const struct xray_node *child = &nodes[pending.items[at]];
                numbers[pending.items[at]] =
                    add_node(merged, numbers[parent], child->function, child);
            }
        }
    }
    struct xray_node *all = merged->nodes.items;
    uint32_t reversed = TRACE_NONE;
    for (uint32_t root = all[top].last_child, next; root != TRACE_NONE; root = next) {
        next = all[root].sibling;
        all[root].sibling = reversed;
        reversed = root;
    }
    all[top].last_child = reversed;
}

void xray_forest_free(struct xray_forest *forest)
{
    free(forest->nodes.items);
    index_free(&forest->numbers);
    *forest = (struct xray_forest){0};
}

void xray_forest_threads(const struct xray_forest *forest, struct xray_node_list *list)
{
    for (size_t i = 0; i < forest->nodes.count; i++)
        if (forest->nodes.items[i].parent == TRACE_NONE)
            vector_push(list, (uint32_t)forest->nodes.items[i].function);
    xray_relist(list->items, list->count, sizeof *list->items, xray_hash_id);
    for (size_t i = 0; i < list->count; i++)
        list->items[i] = index_get(&forest->numbers, xray_pair(TRACE_NONE, list->items[i]));
}

// Roots come oldest first, and callees newest first.
void xray_forest_below(const struct xray_forest *forest, uint32_t thread,
                       struct xray_node_list *list)
{
    const struct xray_node *nodes = forest->nodes.items;
    SCOPED(vector_free) struct xray_node_list roots = {0};
    for (uint32_t root = nodes[thread].last_child; root != TRACE_NONE; root = nodes[root].sibling)
        vector_push(&roots, root);
    while (roots.count) {
        uint32_t root = roots.items[--roots.count];
        for (uint32_t at = root; at != TRACE_NONE;) {
            vector_push(list, at);
            if (nodes[at].last_child != TRACE_NONE) {
                at = nodes[at].last_child;
                continue;
            }
            while (at != root && nodes[at].sibling == TRACE_NONE)
                at = nodes[at].parent;
            at = at == root ? TRACE_NONE : nodes[at].sibling;
        }
    }
}
