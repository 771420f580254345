// Some functions have far more measured time than their samples and probes explain. Either that
// time has no samples, or they lie elsewhere: a slow probe may be measured in one call and sampled
// in the next, and a bounded call holds whatever ran until the next event. The time that has no
// samples is known in all, so the functions keep no more than that between them.

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

// No probe takes longer than so many of the calibrated ones, but for those that are rare.
enum { SLOW_PROBE = 10 };

struct excess {
    double all;
    struct offer doubtful; // the part whose samples could lie elsewhere
};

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

static struct excess excess_of(const struct attribution *a, const struct function_groups *function)
{
    struct group_times sum = groups_sum(a, function);
    double all = group_unexplained(sum);
    if (all <= sample_tolerance(a, (double)group_running(sum) + a->period))
        return (struct excess){0};
    bool is_bounded = group_is_bounded(a, function->first);
    double doubtful = is_bounded ? all : fmin(all, SLOW_PROBE * (double)sum.cost);
    return (struct excess){all, offer_of(a, function->first, doubtful)};
}

static bool returns_outside(const struct attribution *a, uint32_t group)
{
    const struct profile_node *paths = a->paths->nodes.items;
    for (int links = 0; links < LONGEST_TAIL_CHAIN && group_is_bounded(a, group); links++) {
        group = paths[group].parent;
        if (group == TRACE_NONE)
            return true;
    }
    return false;
}

// What ran outside the timed calls has rows of its own. Anything else was the probes' cost.
static void remove_from(struct attribution *a, const struct function_groups *function,
                        double amount)
{
    double offered = 0;
    EACH_GROUP (number, a, function)
        offered += fmax(group_unexplained(group_times(a, number)), 0);
    EACH_GROUP (number, a, function) {
        struct group_times times = group_times(a, number);
        uint64_t time = saturating_round(group_unexplained(times) * fmin(amount / offered, 1));
        time = MIN(time, group_running(times));
        if (time && returns_outside(a, number)) {
            group_take_time(group_at(a, number), time);
        } else if (time) {
            group_at(a, number)->measured -= time;
            group_own_samples(a, number)->excess = time;
        }
    }
}

void excess_remove(struct attribution *a)
{
    struct excess sum = {0};
    for (size_t i = 0; i < a->functions.count; i++) {
        struct excess excess = excess_of(a, &a->functions.items[i]);
        sum.all += excess.all;
        offer_add(&sum.doubtful, excess.doubtful);
    }
    double wanted = sum.all ? sum.all - unsampled_time(a) : 0;
    for (size_t i = 0; wanted > 0 && i < a->functions.count; i++) {
        const struct function_groups *function = &a->functions.items[i];
        double amount = offer_share(excess_of(a, function).doubtful, sum.doubtful, wanted);
        if (amount)
            remove_from(a, function, amount);
    }
}
