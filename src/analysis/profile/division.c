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

// Pouring adds nodes, and a large tree has ever so many groups that take only nanoseconds each. So
// it stops where the result has this many nodes, and has grown by that many. What is left of those
// groups' time stays with their function.
enum { LARGE_TREE = 1 << 20, MOST_GROWTH = 1 << 16 };

// Sampled time for which its own group had no room.
struct surplus {
    uint32_t stack;
    uint64_t time;
};

struct division {
    struct attribution *a;
    const struct function_groups *function; // the one at hand
    VECTOR(struct surplus) surpluses;
    size_t most_nodes;
};

static void give(struct attribution *a, uint32_t place, uint64_t time, uint64_t samples)
{
    if (place & PLACE_TOP)
        return;
    struct profile_node *node = &a->result->nodes.items[place];
    accumulate(&node->self, time);
    accumulate(&node->raw_self, time);
    node_add_samples(node, samples);
}

// Gives out some of a group's running time. The kernel preempts whatever runs, so that waiting goes
// with it.
static void give_part(struct attribution *a, uint32_t number, uint32_t place, uint64_t time,
                      uint64_t samples)
{
    struct group *group = group_at(a, number);
    uint64_t preempted =
        time == group->left ? group->preempted : share_of(group->preempted, time, group->left);
    place = place & PLACE_TOP ? group_home(a, number) : place;
    give(a, place, time + preempted, samples);
    accumulate(&a->result->nodes.items[place].waiting, preempted);
    accumulate(&a->result->nodes.items[place].preempted, preempted);
    group->left -= time;
    group->preempted -= preempted;
}

static bool has_many_samples(const struct attribution *a, struct group_times times)
{
    return (double)times.sampled >= FEW_SAMPLES * a->period &&
           times.sampled <= group_running(times);
}

// Sets each group's `left`. Where the probes cost enough for samples to tell, the samples outside
// them give the time. What they lack cannot all be probes, though: an ordinary user gets none in
// the kernel.
static void take_out_probes(const struct division *division)
{
    const struct attribution *a = division->a;
    struct group_times sum = groups_sum(a, division->function);
    double running = (double)group_running(sum), overhead = group_overhead(sum);
    if (!a->divides || overhead < FEW_SAMPLES * a->period || !running) {
        EACH_GROUP (number, a, division->function) {
            struct group_times times = group_times(a, number);
            group_at(a, number)->left = saturating_sub(group_running(times), times.cost);
        }
        return;
    }
    double unsampled = MAX(running - 2 * overhead - (double)sum.sampled, 0.0);
    double pool_running = 0, pool_sampled = 0;
    EACH_GROUP (number, a, division->function) {
        struct group_times times = group_times(a, number);
        pool_running += has_many_samples(a, times) ? 0 : (double)group_running(times);
        pool_sampled += has_many_samples(a, times) ? 0 : (double)times.sampled;
    }
    EACH_GROUP (number, a, division->function) {
        struct group_times times = group_times(a, number);
        double own = (double)group_running(times);
        double time = has_many_samples(a, times) ? (double)times.sampled
                                                 : pool_sampled * own / MAX(pool_running, 1.0);
        time += unsampled * own / running;
        group_at(a, number)->left = MIN(saturating_round(time), group_running(times));
    }
}

// Gives each of the group's stacks its sampled time times `scale`, as far as there is room.
static void divide(struct division *division, uint32_t number, double scale)
{
    struct attribution *a = division->a;
    const struct group_samples *samples = group_samples(a, number);
    double room =
        MIN(scale, (double)group_at(a, number)->left / MAX((double)samples->sampled, 1.0));
    for (uint32_t stack = samples->first_stack; stack != NO_INDEX; stack = a->matches[stack].next) {
        const struct profile_node *node = &a->samples.tree.nodes.items[stack];
        uint64_t time = MIN(saturating_round((double)node->self * room), group_at(a, number)->left);
        give_part(a, number, stack_place(a, stack), time, node->samples);
        if (room < scale)
            vector_push(
                &division->surpluses,
                (struct surplus){stack, saturating_round((double)node->self * (scale - room))});
    }
}

static void pour_surpluses(struct division *division, uint32_t number)
{
    struct attribution *a = division->a;
    while (group_at(a, number)->left && division->surpluses.count &&
           a->result->nodes.count < division->most_nodes) {
        struct surplus *surplus = &division->surpluses.items[division->surpluses.count - 1];
        uint64_t time = MIN(surplus->time, group_at(a, number)->left);
        if (time)
            give_part(a, number, stack_graft(a, group_home(a, number), surplus->stack), time, 0);
        surplus->time -= time;
        division->surpluses.count -= !surplus->time;
    }
}

static void divide_function(struct division *division)
{
    struct attribution *a = division->a;
    double pool_time = 0, pool_sampled = 0;
    EACH_GROUP (number, a, division->function) {
        double sampled = (double)group_samples(a, number)->sampled;
        double time = (double)group_at(a, number)->left;
        if (sampled < FEW_SAMPLES * a->period || fabs(time - sampled) > sample_tolerance(a, time)) {
            pool_time += time;
            pool_sampled += sampled;
        } else {
            group_own_samples(a, number)->divides_alone = true;
            divide(division, number, time / sampled);
        }
    }
    if (!pool_sampled)
        return;
    // If far more was measured than sampled, the rest went where samples do not reach, and stays
    // with the function.
    double scale =
        pool_time - pool_sampled > sample_tolerance(a, pool_time) ? 1 : pool_time / pool_sampled;
    division->surpluses.count = 0;
    EACH_GROUP (number, a, division->function)
        if (!group_samples(a, number)->divides_alone)
            divide(division, number, scale);
    EACH_GROUP (number, a, division->function)
        if (!group_samples(a, number)->divides_alone)
            pour_surpluses(division, number);
}

// The probes' cost and the blocked time stay with the timed call.
static void keep_rest(struct attribution *a, uint32_t number)
{
    const struct group *group = group_at(a, number);
    struct profile_node *home = &a->result->nodes.items[group_home(a, number)];
    accumulate(&home->raw_self, group->measured - group->left - group->preempted);
    accumulate(&home->raw_self, group_samples(a, number)->excess);
    accumulate(&home->self, group->waiting - group->preempted);
    accumulate(&home->waiting, group->waiting - group->preempted);
}

void groups_divide(struct attribution *a)
{
    struct division division = {
        .a = a, .most_nodes = MAX(a->result->nodes.count + MOST_GROWTH, (size_t)LARGE_TREE)};
    for (size_t f = 0; f < a->functions.count; f++) {
        division.function = &a->functions.items[f];
        take_out_probes(&division);
        EACH_GROUP (number, a, division.function)
            keep_rest(a, number);
        if (a->divides)
            divide_function(&division);
        EACH_GROUP (number, a, division.function)
            give_part(a, number, group_home(a, number), group_at(a, number)->left, 0);
    }
    free(division.surpluses.items);

    // Outside the timed calls nothing was measured, so a sample stands for its period.
    for (uint32_t i = 0; a->divides && i < a->samples.tree.nodes.count; i++) {
        const struct profile_node *node = &a->samples.tree.nodes.items[i];
        uint32_t place =
            a->matches[i].group == NO_INDEX && node->self ? stack_place(a, i) : PLACE_TOP;
        if (place & PLACE_TOP)
            continue;
        accumulate(&a->result->nodes.items[place].raw_self, node->raw_self - node->self);
        give(a, place, saturating_add(node->self, node->preempted), node->samples);
        accumulate(&a->result->nodes.items[place].waiting, node->preempted);
        accumulate(&a->result->nodes.items[place].preempted, node->preempted);
        a->outside_waiting = saturating_sub(a->outside_waiting, node->preempted);
    }
}
