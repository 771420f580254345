// A call that jumps to untraced code is measured up to its thread's next event. So it also holds
// what its caller did after the return, and the start of that event's probe. The samples of both
// lie elsewhere, and tell how much of the call's time is not its own.

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

enum { LONGEST_TAIL_CHAIN = 8 };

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

static uint64_t unexplained(const struct attribution *a, uint32_t group)
{
    return saturating_round(fmax(group_unexplained(group_times(a, group)), 0));
}

// The kernel preempts whatever runs, so that waiting goes with the running time. Returns that.
static uint64_t take_time(struct group *from, uint64_t time)
{
    uint64_t preempted = share_of(from->preempted, time, from->measured - from->waiting);
    from->measured -= time + preempted;
    from->waiting -= preempted;
    from->preempted -= preempted;
    return preempted;
}

static void move_time(struct group *from, struct group *to, uint64_t time)
{
    uint64_t preempted = take_time(from, time);
    accumulate(&to->measured, time + preempted);
    accumulate(&to->waiting, preempted);
    accumulate(&to->preempted, preempted);
}

// A caller that has more samples than its measured time allows takes the difference back.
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
            double offer = (double)unexplained(a, i);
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

// The running time that has no samples: in the kernel for an ordinary user, in threads that were
// too short, and where samples were lost. Both the timed calls and the threads' times bound it.
static double unsampled_time(const struct attribution *a)
{
    double in_calls = 0, in_threads = 0;
    for (uint32_t i = 0; i < a->paths->nodes.count; i++) {
        struct group_times times = group_times(a, i);
        in_calls += (double)group_running(times) - (double)times.sampled - (double)times.probed;
    }
    for (size_t i = 0; i < a->samples.times.count; i++) {
        const struct trace_thread_time *time = &a->samples.times.items[i];
        in_threads += (double)time->elapsed - (double)time->blocked - (double)time->preempted;
    }
    for (size_t i = 0; i < a->samples.tree.nodes.count; i++)
        in_threads -= (double)a->samples.tree.nodes.items[i].raw_self;
    return fmax(a->samples.times.count ? fmin(in_calls, in_threads) : in_calls, 0);
}

// What a bounded function's samples leave unexplained, if that is more than chance.
static double excess_of(const struct attribution *a, const struct function_groups *function)
{
    if (!group_is_bounded(a, function->first))
        return 0;
    struct group_times sum = groups_sum(a, function);
    double excess = group_unexplained(sum);
    return excess > sample_tolerance(a, (double)group_running(sum)) ? excess : 0;
}

static bool returns_outside(const struct attribution *a, uint32_t group)
{
    const struct profile_node *paths = a->paths->nodes.items;
    for (int links = 0; links < LONGEST_TAIL_CHAIN && group_is_bounded(a, group); links++)
        if ((group = paths[group].parent) == TRACE_NONE)
            return true;
    return false;
}

// The bounded calls keep no more unexplained time than has no samples. The rest was sampled outside
// the timed calls, which has its own rows, or else in the next probe.
void bounded_calls_settle(struct attribution *a)
{
    double all = 0;
    for (size_t i = 0; i < a->functions.count; i++)
        all += excess_of(a, &a->functions.items[i]);
    double sampled_share = all ? 1 - unsampled_time(a) / all : 0;
    for (size_t i = 0; sampled_share > 0 && i < a->functions.count; i++) {
        const struct function_groups *function = &a->functions.items[i];
        double excess = sampled_share * excess_of(a, function), offered = 0;
        if (!excess)
            continue;
        EACH_GROUP (number, a, function)
            offered += (double)unexplained(a, number);
        EACH_GROUP (number, a, function) {
            uint64_t offer = unexplained(a, number);
            uint64_t time = saturating_round((double)offer * fmin(excess / fmax(offered, 1), 1));
            if (time && returns_outside(a, number))
                take_time(group_at(a, number), MIN(time, offer));
            else
                accumulate(&group_at(a, number)->cost, time);
        }
    }
}
