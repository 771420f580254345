// A call that jumps to untraced code is measured up to its thread's next event. So it also holds
// what its caller did after the return. A caller that has more samples than its measured time
// allows takes the difference back, from the time of such callees that no sample accounts for.

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

// By function, as in attribution.functions.
struct balance {
    double running;
    double lacking; // the time that its samples stand for, and that was not measured
    double offered; // by its bounded callees
};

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
        balances[i].lacking = (double)sum.sampled - balances[i].running;
    }
    for (int moving = 0; moving < 2; moving++) {
        for (uint32_t i = (uint32_t)a->paths->nodes.count; i--;) {
            uint32_t taker = find_taker(a, balances, i);
            if (taker == NO_INDEX)
                continue;
            struct balance *balance = &balances[group_function(a, taker)];
            double offer = fmax(group_unexplained(group_times(a, i)), 0);
            // Where two times border on each other, chance moves as much as the shorter allows.
            double chance =
                sample_tolerance(a, fmin(balance->running, balance->offered) + a->period);
            if (!moving)
                balance->offered += offer;
            else if (offer > 0 && balance->lacking > chance)
                move_time(group_at(a, i), group_at(a, taker),
                          saturating_round(offer * fmin(balance->lacking / balance->offered, 1)));
        }
    }
}
