#include "export/moments.h"

// Cuts each stack down to the selected functions and depth, and drops the samples outside them.
static void select_stacks(struct sample_tree *samples, const struct filter *filter)
{
    const struct call_tree *all = &samples->tree;
    struct call_tree kept = {0};
    SCOPED(free_pointer) uint32_t *moved = xcalloc(all->nodes.count, sizeof *moved);
    SCOPED(free_pointer) uint32_t *depths = xcalloc(all->nodes.count, sizeof *depths);
    for (size_t i = 0; i < all->nodes.count; i++) {
        const struct profile_node *node = &all->nodes.items[i];
        uint32_t above = node->parent == TRACE_NONE ? UINT32_MAX : depths[node->parent];
        depths[i] = filter_depth(filter, above, node->function);
        moved[i] = place_of(node, moved);
        if (depths[i] < filter->max_depth)
            moved[i] = call_tree_add(&kept, moved[i], node->function, node->kind);
    }
    size_t count = 0;
    for (size_t i = 0; i < samples->moments.count; i++) {
        struct sample_moment moment = samples->moments.items[i];
        moment.stack = moved[moment.stack];
        samples->moments.items[count] = moment;
        count += !moment.in_probe && moment.stack != TRACE_NONE;
    }
    samples->moments.count = count;
    call_tree_free(&samples->tree);
    samples->tree = kept;
}

bool export_moments(struct export_job *job, struct sample_tree *samples, struct error *err)
{
    if (!sampling_is_enough(&job->trace->sampling) || job->options.selection.min_time)
        return true;
    SCOPED(filter_free) struct filter filter = {0};
    samples->keeps_moments = true;
    if (!filter_init(&filter, job->trace, &job->options.selection, err) ||
        !sample_tree_read(samples, &(struct gather_job){.trace = job->trace, .filter = &filter},
                          job->options.inlined, err))
        return false;
    select_stacks(samples, &filter);
    job->has_calls |= samples->moments.count > 0;
    return true;
}
