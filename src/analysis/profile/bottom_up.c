#include "analysis/profile/bottom_up.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"

// Steps from a node to a caller that may be taken in all.
enum { STEP_BUDGET = 4 << 20, STEPS_PER_NODE = 8 };

// The most levels that fit the budget, or 0 if all do.
static uint32_t affordable_levels(const struct profile *profile)
{
    size_t count = profile->node_count;
    SCOPED(free_pointer) uint32_t *at_depth = xcalloc(count, sizeof *at_depth);
    for (size_t i = 0; i < count; i++)
        at_depth[profile->nodes[i].depth]++;
    size_t budget = MAX((size_t)STEP_BUDGET, count * STEPS_PER_NODE);
    for (uint32_t level = 0; count; count -= at_depth[level++]) {
        if (count > budget)
            return level;
        budget -= count;
    }
    return 0;
}

static int by_self(const struct profile_node *a, const struct profile_node *b, const void *context)
{
    uint64_t a_running = saturating_sub(a->self, a->waiting);
    uint64_t b_running = saturating_sub(b->self, b->waiting);
    if (a->thread == b->thread && a_running != b_running)
        return COMPARE(b_running, a_running);
    return nodes_by_total(a, b, context);
}

struct bottom_up bottom_up_build(const struct profile *profile, uint32_t levels)
{
    uint32_t cut_at = levels ? 0 : affordable_levels(profile);
    levels = levels ? levels : cut_at;
    const struct profile_node *nodes = profile->nodes;
    SCOPED(free_pointer) uint32_t *sizes = nodes_subtree_sizes(nodes, profile->node_count);
    struct call_tree tree = {0};
    // By new node: where the subtree ends whose total it took last. Calls in there are recursive.
    SCOPED(vector_free) VECTOR(uint32_t) counted_until = {0};
    for (uint32_t i = 0; i < profile->node_count; i++) {
        uint32_t place = place_top(nodes[i].thread);
        uint32_t caller = i;
        for (uint32_t level = 0; caller != TRACE_NONE && (!levels || level < levels); level++) {
            place = call_tree_add(&tree, place, nodes[caller].function, nodes[caller].kind);
            vector_reserve(&counted_until, (size_t)place + 1);
            struct profile_node numbers = nodes[i];
            if (i < counted_until.items[place])
                numbers.total = numbers.raw_total = numbers.total_waiting = 0;
            else
                counted_until.items[place] = i + sizes[i];
            node_add(&tree.nodes.items[place], &numbers);
            caller = nodes[caller].parent;
        }
    }
    call_tree_seal(&tree);
    nodes_sort(tree.nodes.items, tree.nodes.count, by_self, NULL);
    return (struct bottom_up){tree.nodes.items, tree.nodes.count, cut_at};
}

void bottom_up_free(struct bottom_up *tree)
{
    free(tree->nodes);
    *tree = (struct bottom_up){0};
}
