// A call that jumps to untraced code is measured up to its thread's next event. So it also holds
// what its caller did after the return. A caller that has more samples than its measured time
// allows takes the difference back, from the time of such callees that no sample accounts for.

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

// By function, as in attribution.functions.
struct balance {
    double running;
    double lacking;       // the time that its samples stand for, and that was not measured
    struct offer offered; // by its bounded callees
};

void offer_add(struct offer *sum, struct offer part)
{
    sum->likely += part.likely;
    sum->other += part.other;
}

// Samples cannot tell a call that was in the kernel, or asleep, from one that had returned. The
// recorder's looks can. Half a look of each kind is added, so that with none the odds are even.
struct offer offer_of(const struct attribution *a, uint32_t group, double time)
{
    uint32_t function = a->paths->nodes.items[group].function;
    double share = ((double)map_get(&a->trace->looks_over, function) + 0.5) /
                   ((double)map_get(&a->trace->looks, function) + 1);
    return (struct offer){time * fmin(share, 1), time * fmax(1 - share, 0)};
}

double offer_share(struct offer part, struct offer sum, double wanted)
{
    double first = fmin(wanted / fmax(sum.likely, 1), 1);
    double rest = fmin((wanted - sum.likely) / fmax(sum.other, 1), 1);
    return part.likely * fmax(first, 0) + part.other * fmax(rest, 0);
}

// A profile has yet to place its waiting, but what was seen of it is in the group for sure.
static double seen_waiting(const struct attribution *a, uint32_t group)
{
    const uint64_t *times = group_samples(a, group)->sighted.time;
    return (double)times[0] + (double)times[SIGHTING_PREEMPTED];
}

// The nearest caller that lacks time, and that the group's calls may have returned to.
static uint32_t find_taker(const struct attribution *a, const struct balance *balances,
                           uint32_t group)
{
    const struct profile_node *paths = a->paths->nodes.items;
    for (int links = 0; links < LONGEST_TAIL_CHAIN && paths[group].parent != TRACE_NONE &&
                        group_is_bounded(a, group);
         links++) {
        group = paths[group].parent;
        if (balances[group_function(a, group)].lacking > 0)
            return group;
    }
    return NO_INDEX;
}

static void move_time(struct group *from, struct group *to, uint64_t time)
{
    time = MIN(time, from->measured - from->waiting);
    if (!time)
        return;
    uint64_t preempted = group_take_time(from, time);
    accumulate(&to->measured, time + preempted);
    accumulate(&to->waiting, preempted);
    accumulate(&to->preempted, preempted);
}

void bounded_calls_trim(struct attribution *a)
{
    SCOPED(free_pointer) struct balance *balances = xcalloc(a->functions.count, sizeof *balances);
    for (size_t i = 0; i < a->functions.count; i++) {
        struct group_times sum = groups_sum(a, &a->functions.items[i]);
        balances[i].running = (double)group_running(sum);
        EACH_GROUP (number, a, &a->functions.items[i])
            balances[i].running = fmax(balances[i].running - seen_waiting(a, number), 0);
        balances[i].lacking = (double)sum.sampled - balances[i].running;
    }
    for (int moving = 0; moving < 2; moving++) {
        for (uint32_t i = (uint32_t)a->paths->nodes.count; i--;) {
            uint32_t taker = find_taker(a, balances, i);
            if (taker == NO_INDEX)
                continue;
            struct balance *balance = &balances[group_function(a, taker)];
            double spare = group_unexplained(group_times(a, i)) - seen_waiting(a, i);
            struct offer offer = offer_of(a, i, fmax(spare, 0));
            // Where two times border on each other, chance moves as much as the shorter allows.
            double shorter =
                fmin(balance->running, balance->offered.likely + balance->offered.other);
            if (!moving)
                offer_add(&balance->offered, offer);
            else if (balance->lacking > sample_tolerance(a, shorter + a->period))
                move_time(group_at(a, i), group_at(a, taker),
                          saturating_round(offer_share(offer, balance->offered, balance->lacking)));
        }
    }
}
