#include "export/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/units.h"

// Parents come first.
struct node {
    struct stack stack;
    uint32_t parent;
    uint32_t size; // of its subtree
    uint32_t next; // the place in the result of its next child
};

struct tree {
    const struct export_job *job;
    VECTOR(struct node) nodes;
    struct map shared; // parent and key -> node + 1, for threads' roots and frames past the limit
};

static uint32_t add_node(struct tree *tree, uint32_t parent, uint32_t function, uint32_t thread)
{
    uint32_t depth = parent == TRACE_NONE ? 0 : tree->nodes.items[parent].stack.depth + 1;
    vector_push(&tree->nodes, (struct node){{function, thread, .depth = depth}, parent, .size = 1});
    return (uint32_t)tree->nodes.count - 1;
}

static uint32_t shared_node(struct tree *tree, uint32_t parent, uint32_t function, uint32_t thread)
{
    uint64_t key = (uint64_t)parent << 32 | (function == TRACE_NONE ? thread : function);
    if (!map_get(&tree->shared, key))
        map_put(&tree->shared, key, (uint64_t)add_node(tree, parent, function, thread) + 1);
    return (uint32_t)(map_get(&tree->shared, key) - 1);
}

// Returns whether any node was moved up.
static bool copy_nodes(struct tree *tree, uint32_t max_depth)
{
    const struct export_job *job = tree->job;
    bool thread_roots = job->options.per_thread && job->format->threads == THREADS_ON_REQUEST;
    SCOPED(free_pointer) uint32_t *copies = xcalloc(job->profile->node_count, sizeof *copies);
    bool moved = false;
    for (size_t i = 0; i < job->profile->node_count; i++) {
        const struct profile_node *node = &job->profile->nodes[i];
        uint32_t parent = node->parent == TRACE_NONE ? TRACE_NONE : copies[node->parent];
        if (parent == TRACE_NONE && thread_roots)
            parent = shared_node(tree, TRACE_NONE, TRACE_NONE, node->thread);
        uint32_t depth = parent == TRACE_NONE ? 0 : tree->nodes.items[parent].stack.depth + 1;
        if (depth > max_depth) {
            parent = tree->nodes.items[parent].parent;
            moved = true;
        }
        copies[i] = (depth < max_depth ? add_node : shared_node)(tree, parent, node->function,
                                                                 node->thread);
        struct stack *stack = &tree->nodes.items[copies[i]].stack;
        stack->all_calls = stack->calls += node->calls;
        stack->total = stack->self += node->self;
    }
    return moved;
}

static void sum_subtrees(struct tree *tree)
{
    for (size_t i = tree->nodes.count; i-- > 0;) {
        const struct node *node = &tree->nodes.items[i];
        if (node->parent == TRACE_NONE)
            continue;
        struct node *parent = &tree->nodes.items[node->parent];
        parent->size += node->size;
        parent->stack.all_calls += node->stack.all_calls;
        parent->stack.total += node->stack.total;
    }
}

// Roots first, then each node's children together, after the node itself.
static int compare_nodes(const void *a, const void *b, void *context)
{
    const struct tree *tree = context;
    const struct node *left = &tree->nodes.items[*(const uint32_t *)a];
    const struct node *right = &tree->nodes.items[*(const uint32_t *)b];
    if (left->parent != right->parent)
        return left->parent + 1 < right->parent + 1 ? -1 : 1;
    if (left->stack.thread != right->stack.thread)
        return left->stack.thread < right->stack.thread ? -1 : 1;
    if (left->stack.function == right->stack.function)
        return 0;
    char *const *labels = tree->job->labels.items;
    return strcmp(labels[left->stack.function], labels[right->stack.function]);
}

static struct stacks flatten(struct tree *tree)
{
    size_t count = tree->nodes.count;
    SCOPED(free_pointer) uint32_t *order = xcalloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_nodes, tree);
    struct stacks stacks = {xcalloc(count, sizeof *stacks.items), .count = count};
    uint32_t next_root = 0;
    for (size_t i = 0; i < count; i++) {
        struct node *node = &tree->nodes.items[order[i]];
        uint32_t *place =
            node->parent == TRACE_NONE ? &next_root : &tree->nodes.items[node->parent].next;
        stacks.items[*place] = node->stack;
        stacks.levels = MAX(stacks.levels, node->stack.depth + 1);
        node->next = *place + 1;
        *place += node->size;
    }
    return stacks;
}

struct stacks stacks_build(struct export_job *job, uint32_t max_depth)
{
    struct tree tree = {.job = job};
    vector_reserve(&tree.nodes, job->profile->node_count + 1);
    if (copy_nodes(&tree, max_depth ? max_depth : UINT32_MAX))
        export_remark(job, xasprintf("Stacks are cut after %s frames and their last function. "
                                     "Calls and self times are complete.",
                                     format_count(max_depth).text));
    sum_subtrees(&tree);
    struct stacks stacks = flatten(&tree);
    free(tree.nodes.items);
    map_free(&tree.shared);
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    free(stacks->items);
    *stacks = (struct stacks){0};
}

char *stack_label(const struct export_job *job, const struct stack *stack)
{
    if (stack->function == TRACE_NONE)
        return thread_label(job->trace, stack->thread);
    return xstrdup(job->labels.items[stack->function]);
}
