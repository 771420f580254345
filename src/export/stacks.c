#include "export/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/profile/gather.h"
#include "analysis/walk/saturate.h"
#include "base/units.h"

static void take_nodes(struct profile *profile, struct call_tree *tree)
{
    call_tree_seal(tree);
    free(profile->nodes);
    profile->nodes = tree->nodes.items;
    profile->node_count = tree->nodes.count;
}

// A row's calls that its nodes do not show become a root's.
static void lift_unknown_calls(struct export_job *job)
{
    struct profile *profile = job->profile;
    bool any = profile->trace->count_count;
    for (size_t i = 0; i < profile->node_count; i++) {
        any |= profile->nodes[i].calls_unknown && profile->nodes[i].calls;
        profile->nodes[i].calls *= !profile->nodes[i].calls_unknown;
    }
    if (!any || (job->format->one_weight && job->options.weight != WEIGHT_CALLS))
        return;
    struct call_tree tree = {0};
    SCOPED(map_free) struct map shown = {0}; // by row_key
    SCOPED(free_pointer) uint32_t *moved = xcalloc(profile->node_count, sizeof *moved);
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        moved[i] = call_tree_merge(&tree, place_of(node, moved), node);
        map_add(&shown, row_key(node->thread, node->function), node->calls);
    }
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *row = &profile->functions[i];
        struct profile_node rest = {
            .function = row->function,
            .calls =
                saturating_sub(row->calls, map_get(&shown, row_key(row->thread, row->function)))};
        if (rest.calls && !row->calls_unknown)
            call_tree_merge(&tree, place_top(row->thread), &rest);
    }
    take_nodes(profile, &tree);
    export_remark(job, xstrdup("Each function's count is exact. Calls whose callers no probe saw "
                               "are at the top level."));
}

// Gives each thread a root if `thread_roots`, and moves the nodes below `max_depth` up.
static void reshape(struct profile *profile, bool thread_roots, uint32_t max_depth)
{
    struct call_tree tree = {0};
    SCOPED(free_pointer) uint32_t *moved = xcalloc(profile->node_count, sizeof *moved);
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        uint32_t place = place_of(node, moved);
        if (place & PLACE_TOP && thread_roots)
            place = call_tree_add(&tree, place, TRACE_NONE, FRAME_THREAD);
        if (!(place & PLACE_TOP) && tree.nodes.items[place].depth == max_depth)
            place = tree.nodes.items[place].parent;
        moved[i] = call_tree_merge(&tree, place, node);
    }
    take_nodes(profile, &tree);
}

static int by_label(const struct profile_node *a, const struct profile_node *b, const void *context)
{
    const struct labels *labels = context;
    if (a->thread != b->thread)
        return COMPARE(a->thread, b->thread);
    return a->function == b->function
               ? COMPARE(a->kind, b->kind)
               : strcmp(labels->items[a->function], labels->items[b->function]);
}

struct stacks stacks_build(struct export_job *job, uint32_t max_depth)
{
    struct profile *profile = job->profile;
    bool thread_roots = job->options.per_thread && job->format->threads == THREADS_ON_REQUEST;
    lift_unknown_calls(job);
    uint32_t deepest = 0;
    for (size_t i = 0; i < profile->node_count; i++)
        deepest = MAX(deepest, profile->nodes[i].depth + thread_roots);
    max_depth = max_depth ? max_depth : UINT32_MAX;
    if (deepest > max_depth)
        export_remark(job, xasprintf("Stacks are cut after %s frames and their last function. "
                                     "Calls and self times are complete.",
                                     format_count(max_depth).text));
    if (thread_roots || deepest > max_depth)
        reshape(profile, thread_roots, max_depth);

    struct profile_node *nodes = profile->nodes;
    size_t count = profile->node_count;
    nodes_sort(nodes, count, by_label, &job->labels);
    uint64_t *all_calls = xcalloc(count, sizeof *all_calls);
    for (size_t i = 0; i < count; i++) {
        nodes[i].total = nodes[i].self;
        nodes[i].total_waiting = nodes[i].waiting;
    }
    for (size_t i = count; i--;) {
        all_calls[i] += nodes[i].calls;
        if (nodes[i].parent != TRACE_NONE) {
            all_calls[nodes[i].parent] += all_calls[i];
            nodes[nodes[i].parent].total += nodes[i].total;
            nodes[nodes[i].parent].total_waiting += nodes[i].total_waiting;
        }
    }
    return (struct stacks){nodes, all_calls, count, MIN(deepest, max_depth) + 1};
}

void stacks_free(struct stacks *stacks)
{
    free(stacks->all_calls);
}

char *stack_label(const struct export_job *job, const struct profile_node *stack)
{
    if (stack->kind == FRAME_THREAD)
        return thread_label(job->trace, stack->thread);
    return xstrdup(job->labels.items[stack->function]);
}
