// A profile knows how long its threads waited, but not when, so not in which call. Samples are
// taken only while a thread runs, though, so a call that waited measures more than its samples
// explain. Sampling noise makes such shortfalls too, and is known in size. The waiting therefore
// goes to the shortfalls that stand out most from their noise, down to the level at which all of it
// is placed: first among functions, then among each function's groups.
//
// The kernel preempts whatever runs, so the preempted part is spread by running time, as far as
// each one's waiting has room for it.
#include <math.h>
#include <stdlib.h>

#include "analysis/profile/attribution.h"
#include "analysis/walk/saturate.h"

enum { BISECTIONS = 60 };

// A function or a group. It gets `base + level * slope`, within 0 and `most`.
struct share {
    double base;
    float slope, most;
};

struct shares {
    VECTOR(struct share) all;
};

static double share_at(struct share share, double level)
{
    return MIN(MAX(share.base + level * share.slope, 0.0), (double)share.most);
}

// The level at which the shares add up to `amount`, or are all full.
static double level_for(const struct shares *shares, uint64_t amount)
{
    double low = 0, high = 0;
    for (size_t i = 0; i < shares->all.count; i++) {
        const struct share *share = &shares->all.items[i];
        low = MIN(low, -share->base / share->slope);
        high = MAX(high, (share->most - share->base) / share->slope);
    }
    for (int step = 0; step < BISECTIONS && amount; step++) {
        double middle = (low + high) / 2, sum = 0;
        for (size_t i = 0; i < shares->all.count; i++)
            sum += share_at(shares->all.items[i], middle);
        *(sum < (double)amount ? &low : &high) = middle;
    }
    return low;
}

// No share may fall short of a time for being rounded.
static float at_least(uint64_t time)
{
    return nextafterf((float)time, INFINITY);
}

static struct share waiting_share(const struct attribution *a, struct group_times times)
{
    double seen = (double)times.sampled + group_overhead(times);
    double noise = sqrt(a->period * (seen + a->period)) + (double)times.cost / 2;
    return (struct share){(double)times.measured - seen, (float)noise, at_least(times.measured)};
}

// Takes what a share gets of the waiting, and makes it a share of the preempted part.
static uint64_t take_waiting(struct share *share, double level, uint64_t measured)
{
    uint64_t waiting = MIN(saturating_round(share_at(*share, level)), measured);
    *share = (struct share){0, (float)(measured - waiting) + 1, at_least(waiting)};
    return waiting;
}

static uint64_t take_preempted(struct share share, double level, uint64_t waiting)
{
    return MIN(saturating_round(share_at(share, level)), waiting);
}

static void spread_over_functions(const struct attribution *a, struct group_times *sums,
                                  size_t count, const struct trace_thread_time *time,
                                  struct shares *shares)
{
    shares->all.count = 0;
    for (size_t i = 0; i < count; i++)
        vector_push(&shares->all, waiting_share(a, sums[i]));
    double level = level_for(shares, saturating_add(time->blocked, time->preempted));
    for (size_t i = 0; i < count; i++)
        sums[i].waiting = take_waiting(&shares->all.items[i], level, sums[i].measured);
    level = level_for(shares, time->preempted);
    for (size_t i = 0; i < count; i++)
        sums[i].preempted = take_preempted(shares->all.items[i], level, sums[i].waiting);
}

static void spread_over_groups(const struct attribution *a, const struct function_groups *function,
                               struct group_times sum, struct shares *shares)
{
    size_t count = 0;
    EACH_GROUP (number, a, function)
        count++;
    vector_reserve(&shares->all, count);
    shares->all.count = 0;
    EACH_GROUP (number, a, function)
        vector_push(&shares->all, waiting_share(a, group_times(a, number)));
    double level = level_for(shares, sum.waiting);
    struct share *share = shares->all.items;
    EACH_GROUP (number, a, function)
        group_at(a, number)->waiting = take_waiting(share++, level, group_at(a, number)->measured);
    level = level_for(shares, sum.preempted);
    share = shares->all.items;
    EACH_GROUP (number, a, function)
        group_at(a, number)->preempted =
            take_preempted(*share++, level, group_at(a, number)->waiting);
}

// One thread, or all where they are merged.
struct scope {
    struct trace_thread_time time;
    struct group_times outside; // the time in no timed call
    VECTOR(uint32_t) functions;
};

struct scopes {
    VECTOR(struct scope) all;
    struct index by_thread;
};

static struct scope *scope_of(struct scopes *scopes, uint32_t thread)
{
    uint32_t at = vector_intern(&scopes->all, &scopes->by_thread, thread,
                                (struct scope){.time.thread = thread});
    return &scopes->all.items[at];
}

static void locate_in(struct attribution *a, struct scope *scope)
{
    size_t count = scope->functions.count;
    SCOPED(free_pointer) struct group_times *sums = xcalloc(count + 1, sizeof *sums);
    struct group_times *outside = &sums[count];
    *outside = scope->outside;
    outside->measured = scope->time.elapsed;
    for (size_t i = 0; i < count; i++) {
        sums[i] = groups_sum(a, &a->functions.items[scope->functions.items[i]]);
        outside->measured = saturating_sub(outside->measured, sums[i].measured);
    }
    struct shares shares = {0};
    spread_over_functions(a, sums, count + 1, &scope->time, &shares);
    accumulate(&a->outside_waiting, outside->waiting);
    scope->outside.preempted = outside->preempted;
    for (size_t i = 0; i < count; i++)
        if (sums[i].waiting)
            spread_over_groups(a, &a->functions.items[scope->functions.items[i]], sums[i], &shares);
    free(shares.all.items);
}

void waits_locate(struct attribution *a)
{
    struct scopes scopes = {0};
    for (size_t i = 0; i < a->samples.times.count; i++) {
        const struct trace_thread_time *time = &a->samples.times.items[i];
        struct trace_thread_time *sum = &scope_of(&scopes, time->thread)->time;
        accumulate(&sum->elapsed, time->elapsed);
        accumulate(&sum->blocked, time->blocked);
        accumulate(&sum->preempted, time->preempted);
    }
    for (uint32_t i = 0; i < a->functions.count; i++) {
        struct scope *scope = scope_of(&scopes, a->functions.items[i].thread);
        vector_push(&scope->functions, i);
    }
    for (size_t i = 0; i < a->samples.tree.nodes.count; i++) {
        const struct profile_node *node = &a->samples.tree.nodes.items[i];
        if (a->matches[i].group == NO_INDEX)
            accumulate(&scope_of(&scopes, node->thread)->outside.sampled, node->raw_self);
    }
    for (size_t i = 0; i < scopes.all.count; i++) {
        locate_in(a, &scopes.all.items[i]);
        free(scopes.all.items[i].functions.items);
    }
    // Outside the timed calls, it is the sampled stacks that were preempted.
    for (size_t i = 0; i < a->samples.tree.nodes.count; i++) {
        struct profile_node *node = &a->samples.tree.nodes.items[i];
        if (a->matches[i].group != NO_INDEX || !node->self)
            continue;
        const struct group_times *outside = &scope_of(&scopes, node->thread)->outside;
        node->preempted = share_of(outside->preempted, node->self, outside->sampled);
    }
    free(scopes.all.items);
    index_free(&scopes.by_thread);
}
