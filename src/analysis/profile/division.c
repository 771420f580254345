// Decides how long each group would have run with no probes, and divides that among its samples.
// Every decision is made for one function from its own numbers, and no time rises above what was
// measured.
//
// A group with many samples is divided by its own. The groups with few pool theirs: were each left
// to itself, those with none would keep all their time, and callees would come out too small.
#include <math.h>
#include <stdlib.h>

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

struct portion {
    struct group *group;
    uint64_t time, preempted; // what is still to be given out
    bool pooled;
};

// Sampled time for which its own group had no room.
struct surplus {
    uint32_t stack;
    uint64_t time;
};

struct division {
    struct attribution *a;
    VECTOR(struct portion) portions; // of the function at hand
    VECTOR(struct surplus) surpluses;
};

static void give(struct attribution *a, uint32_t place, uint64_t time, uint64_t samples)
{
    if (place & PLACE_TOP)
        return;
    struct profile_node *node = &a->result->nodes.items[place];
    accumulate(&node->self, time);
    accumulate(&node->raw_self, time);
    accumulate(&node->samples, samples);
}

// The kernel preempts whatever runs, so that waiting goes with the running time.
static void give_part(struct attribution *a, struct portion *portion, uint32_t place, uint64_t time,
                      uint64_t samples)
{
    uint64_t preempted = time == portion->time ? portion->preempted
                                               : share_of(portion->preempted, time, portion->time);
    place = place & PLACE_TOP ? portion->group->home : place;
    give(a, place, time + preempted, samples);
    accumulate(&a->result->nodes.items[place].waiting, preempted);
    accumulate(&a->result->nodes.items[place].preempted, preempted);
    portion->time -= time;
    portion->preempted -= preempted;
}

static bool has_many_samples(const struct attribution *a, const struct group *group)
{
    return (double)group->sampled >= FEW_SAMPLES * a->period &&
           group->sampled <= group_running(group);
}

// Where the probes cost enough for samples to tell, the samples outside them give the time. What
// they lack cannot all be probes, though: an ordinary user gets none in the kernel.
static void take_out_probes(struct division *division, const struct group *sum)
{
    const struct attribution *a = division->a;
    double running = (double)group_running(sum), overhead = group_overhead(sum);
    if (!a->divides || overhead < FEW_SAMPLES * a->period || !running) {
        for (size_t i = 0; i < division->portions.count; i++) {
            struct portion *portion = &division->portions.items[i];
            portion->time = saturating_sub(group_running(portion->group), portion->group->cost);
        }
        return;
    }
    double unsampled = MAX(running - 2 * overhead - (double)sum->sampled, 0.0);
    double pool_running = 0, pool_sampled = 0;
    for (size_t i = 0; i < division->portions.count; i++) {
        const struct group *group = division->portions.items[i].group;
        pool_running += has_many_samples(a, group) ? 0 : (double)group_running(group);
        pool_sampled += has_many_samples(a, group) ? 0 : (double)group->sampled;
    }
    for (size_t i = 0; i < division->portions.count; i++) {
        const struct group *group = division->portions.items[i].group;
        double own = (double)group_running(group);
        double time = has_many_samples(a, group) ? (double)group->sampled
                                                 : pool_sampled * own / MAX(pool_running, 1.0);
        time += unsampled * own / running;
        division->portions.items[i].time = MIN(saturating_round(time), group_running(group));
    }
}

// Gives each of the group's stacks its sampled time times `scale`, as far as there is room.
static void divide(struct division *division, struct portion *portion, double scale)
{
    struct attribution *a = division->a;
    const struct group *group = portion->group;
    double room = MIN(scale, (double)portion->time / MAX((double)group->sampled, 1.0));
    for (uint32_t stack = group->first_stack; stack != NO_INDEX; stack = a->matches[stack].next) {
        const struct profile_node *node = &a->samples.tree.nodes.items[stack];
        uint64_t time = MIN(saturating_round((double)node->self * room), portion->time);
        give_part(a, portion, stack_place(a, stack), time, node->samples);
        if (room < scale)
            vector_push(
                &division->surpluses,
                (struct surplus){stack, saturating_round((double)node->self * (scale - room))});
    }
}

static void pour_surpluses(struct division *division, struct portion *portion)
{
    struct attribution *a = division->a;
    while (portion->time && division->surpluses.count) {
        struct surplus *surplus = &division->surpluses.items[division->surpluses.count - 1];
        uint64_t time = MIN(surplus->time, portion->time);
        if (time)
            give_part(a, portion, stack_graft(a, portion->group->home, surplus->stack), time, 0);
        surplus->time -= time;
        division->surpluses.count -= !surplus->time;
    }
}

static void divide_function(struct division *division)
{
    const struct attribution *a = division->a;
    struct portion *portions = division->portions.items;
    double pool_time = 0, pool_sampled = 0;
    for (size_t i = 0; i < division->portions.count; i++) {
        double sampled = (double)portions[i].group->sampled, time = (double)portions[i].time;
        portions[i].pooled =
            sampled < FEW_SAMPLES * a->period || fabs(time - sampled) > sample_tolerance(a, time);
        pool_time += portions[i].pooled ? time : 0;
        pool_sampled += portions[i].pooled ? sampled : 0;
        if (!portions[i].pooled)
            divide(division, &portions[i], time / sampled);
    }
    if (!pool_sampled)
        return;
    // If far more was measured than sampled, the rest went where samples do not reach, and stays
    // with the function.
    double scale =
        pool_time - pool_sampled > sample_tolerance(a, pool_time) ? 1 : pool_time / pool_sampled;
    division->surpluses.count = 0;
    for (size_t i = 0; i < division->portions.count; i++)
        if (portions[i].pooled)
            divide(division, &portions[i], scale);
    for (size_t i = 0; i < division->portions.count; i++)
        if (portions[i].pooled)
            pour_surpluses(division, &portions[i]);
}

// The probes' cost and the blocked time stay with the timed call.
static void keep_rest(struct attribution *a, struct portion *portion)
{
    const struct group *group = portion->group;
    struct profile_node *home = &a->result->nodes.items[group->home];
    portion->preempted = group->preempted;
    accumulate(&home->raw_self, group->measured - portion->time - group->preempted);
    accumulate(&home->self, group->waiting - group->preempted);
    accumulate(&home->waiting, group->waiting - group->preempted);
}

void groups_divide(struct attribution *a)
{
    struct division division = {.a = a};
    for (size_t f = 0; f < a->functions.count; f++) {
        division.portions.count = 0;
        EACH_GROUP(group, a, &a->functions.items[f])
        vector_push(&division.portions, (struct portion){.group = group});
        struct group sum = groups_sum(a, &a->functions.items[f]);
        take_out_probes(&division, &sum);
        for (size_t i = 0; i < division.portions.count; i++)
            keep_rest(a, &division.portions.items[i]);
        if (a->divides)
            divide_function(&division);
        for (size_t i = 0; i < division.portions.count; i++) {
            struct portion *portion = &division.portions.items[i];
            give_part(a, portion, portion->group->home, portion->time, 0);
        }
    }
    free(division.portions.items);
    free(division.surpluses.items);

    // Outside the timed calls nothing was measured, so a sample stands for its period.
    for (uint32_t i = 0; a->divides && i < a->samples.tree.nodes.count; i++) {
        const struct profile_node *node = &a->samples.tree.nodes.items[i];
        if (a->matches[i].group == NO_INDEX && node->self)
            give(a, stack_place(a, i), node->self, node->samples);
    }
}
