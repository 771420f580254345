// A call that jumps to untraced code is measured up to its thread's next event, so it also holds
// what its caller did by itself after the return. A caller that has more samples in its own code
// than its measured time allows takes the difference back, from the time of such callees that no
// sample accounts for.

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

enum { LONGEST_TAIL_CHAIN = 8 };

// By function, as in attribution.functions.
struct balance {
    double own;     // what the samples in its own code stand for
    double lacking; // the part of that which was not measured
    double offered; // by its bounded callees
};

static uint32_t function_of(const struct attribution *a, uint32_t group)
{
    const struct profile_node *path = &a->paths->nodes.items[group];
    return index_get(&a->function_at, row_key(path->thread, path->function));
}

// Samples in a callee prove nothing, since that may be the code that was jumped to.
static void add_own_samples(const struct attribution *a, struct balance *balances)
{
    const struct profile_node *stacks = a->samples.tree.nodes.items;
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++) {
        uint32_t call = i;
        while (stacks[call].kind == FRAME_INLINED && stacks[call].parent != TRACE_NONE)
            call = stacks[call].parent;
        if (a->matches[i].anchor == call)
            balances[function_of(a, a->matches[i].group)].own += (double)stacks[i].self;
    }
}

// The nearest caller that lacks time, and that the group's calls may have returned to.
static uint32_t find_taker(const struct attribution *a, const struct balance *balances,
                           uint32_t group)
{
    const struct profile_node *paths = a->paths->nodes.items;
    for (int links = 0; links < LONGEST_TAIL_CHAIN && paths[group].parent != TRACE_NONE &&
                        trace_is_bounded(a->trace, paths[group].function);
         links++) {
        group = paths[group].parent;
        if (balances[function_of(a, group)].lacking > 0)
            return group;
    }
    return NO_INDEX;
}

static uint64_t unsampled(struct group_times times)
{
    return saturating_sub(group_running(times),
                          saturating_add(times.sampled, MAX(times.cost, times.probed)));
}

// The kernel preempts whatever runs, so that waiting moves with the running time.
static void move_time(struct group *from, struct group *to, uint64_t time)
{
    uint64_t preempted = share_of(from->preempted, time, from->measured - from->waiting);
    from->measured -= time + preempted;
    from->waiting -= preempted;
    from->preempted -= preempted;
    accumulate(&to->measured, time + preempted);
    accumulate(&to->waiting, preempted);
    accumulate(&to->preempted, preempted);
}

void bounded_calls_trim(struct attribution *a)
{
    SCOPED(free_pointer) struct balance *balances = xcalloc(a->functions.count, sizeof *balances);
    add_own_samples(a, balances);
    for (size_t i = 0; i < a->functions.count; i++) {
        struct group_times sum = groups_sum(a, &a->functions.items[i]);
        double running = (double)group_running(sum), lacking = balances[i].own - running;
        balances[i].lacking = lacking > sample_tolerance(a, running + a->period) ? lacking : 0;
    }
    for (int moving = 0; moving < 2; moving++) {
        for (uint32_t i = (uint32_t)a->paths->nodes.count; i--;) {
            uint32_t taker = find_taker(a, balances, i);
            if (taker == NO_INDEX)
                continue;
            struct balance *balance = &balances[function_of(a, taker)];
            double offer = (double)unsampled(group_times(a, i));
            if (!moving)
                balance->offered += offer;
            else if (offer > 0)
                move_time(
                    group_at(a, i), group_at(a, taker),
                    MIN(saturating_round(offer * balance->lacking / MAX(balance->offered, 1.0)),
                        unsampled(group_times(a, i))));
        }
    }
}
