#include "analysis/profile/attribution.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"

struct group_samples *group_own_samples(struct attribution *a, uint32_t number)
{
    struct group *group = group_at(a, number);
    if (!group->sampled) {
        struct group_samples none = a->sampled.items[0];
        group->sampled = (uint32_t)a->sampled.count;
        vector_push(&a->sampled, none);
    }
    return &a->sampled.items[group->sampled];
}

struct group_times groups_sum(const struct attribution *a, const struct function_groups *function)
{
    struct group_times sum = {0};
    EACH_GROUP (number, a, function) {
        struct group_times times = group_times(a, number);
        accumulate(&sum.measured, times.measured);
        accumulate(&sum.waiting, times.waiting);
        accumulate(&sum.cost, times.cost);
        accumulate(&sum.sampled, times.sampled);
        accumulate(&sum.probed, times.probed);
    }
    return sum;
}

uint64_t group_take_time(struct group *group, uint64_t time)
{
    uint64_t preempted = share_of(group->preempted, time, group->measured - group->waiting);
    group->measured -= time + preempted;
    group->waiting -= preempted;
    group->preempted -= preempted;
    return preempted;
}

static void attribution_free(struct attribution *a)
{
    sample_tree_free(&a->samples);
    call_tree_free(&a->folded);
    index_free(&a->function_at);
    free(a->is_timed);
    free(a->matches);
    free(a->sampled.items);
    free(a->homes);
    free(a->group_of);
    free(a->functions.items);
    free(a->chain.items);
}

static void choose_rules(struct attribution *a, bool inlined)
{
    const struct trace *trace = a->trace;
    const struct trace_sampling *sampling = &trace->sampling;
    a->period = (double)sampling->period;
    a->divides = (double)sampling->count * a->period >= TRACE_LEAST_SAMPLED_NS ||
                 (sampling->period && !a->measured->tree.nodes.count);
    a->has_counted = trace->demotion_count || trace->count_count;
    a->is_filtered = trace->losses.skipped_functions || trace->losses.filtered_calls;
    a->restores_between = a->has_counted || (inlined && a->divides);
    a->restores_above = a->restores_between || (sampling->attached && a->divides);
}

bool attribute_samples(struct gathering *measured, const struct gather_job *job, bool inlined,
                       struct profile *profile, struct error *err)
{
    SCOPED(attribution_free)
    struct attribution a = {
        .trace = job->trace, .measured = measured, .is_counted = profile->counted};
    choose_rules(&a, inlined);
    if (!sample_tree_read(&a.samples, job, inlined, err))
        return false;
    empty_calls_restore(&a);
    groups_build(&a);
    stacks_match(&a);
    bool has_bounds = a.divides && a.trace->bounded.count && a.trace->mode != MODE_COUNT;
    if (has_bounds && jumpers_restore(&a))
        stacks_match(&a);
    sightings_match(&a);
    // Count mode reads no clock, so its times are the samples' alone.
    for (uint32_t i = 0; a.trace->mode == MODE_COUNT && i < a.paths->nodes.count; i++)
        group_at(&a, i)->measured =
            saturating_add(group_samples(&a, i)->sampled, group_samples(&a, i)->probed);
    if (has_bounds)
        bounded_calls_trim(&a);
    if (a.trace->sampling.has_waits && (!trace_has_events(a.trace) || !a.paths->nodes.count))
        waits_locate(&a);
    cut_stacks_adopt(&a);
    if (a.divides)
        excess_remove(&a);
    measured_nodes_place(&a);
    groups_divide(&a);
    result_nodes_mark(&a);
    if (a.result != &measured->tree) {
        call_tree_free(&measured->tree);
        measured->tree = a.restored;
    }
    profile->outside_waiting = a.outside_waiting;
    profile->counted_in_callers = a.has_counted && !a.divides;
    return true;
}
