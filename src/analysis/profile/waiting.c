// A profile knows how long its threads waited, but not in which call each wait fell. Two things
// tell of that. Samples are taken only while a thread runs, so a call that waited measures more
// than its samples explain: it has a shortfall. And the recorder has seen some of the waits.
//
// Waiting goes first to the functions in which it was seen, as far as their shortfalls have room.
// Shortfalls alone cannot tell blocked from preempted, nor either from time in a kernel that is not
// sampled.
//
// Sampling noise makes shortfalls too, and is known in size. The rest of the waiting therefore goes
// to those that stand out most from their noise, down to the level at which all of it is placed.
// The kernel preempts whatever runs, so the preempted part of that is spread by running time. A
// function's waiting is divided among its groups in the same way.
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
    uint64_t running = group_running(times);
    return (struct share){(double)running - seen, (float)noise, at_least(running)};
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

// The waiting that was seen in a function, or outside all.
struct sighted {
    uint64_t time[SIGHTING_KINDS]; // by flags
};

// The waiting of one thread, or of all where they are merged, on its way to their functions.
struct placing {
    const struct attribution *a;
    struct group_times *sums;
    const struct sighted *sighted;
    size_t count;
    struct shares *shares;
};

// Sets the shares to the shortfalls, and returns the level at which they take `amount`.
static double level_of_shortfalls(const struct placing *p, uint64_t amount)
{
    p->shares->all.count = 0;
    for (size_t i = 0; i < p->count; i++)
        vector_push(&p->shares->all, waiting_share(p->a, p->sums[i]));
    return level_for(p->shares, amount);
}

// Places up to `amount` of one kind of waiting, in no shortfall beyond `top`. Returns the rest.
static uint64_t spread_as_sighted(const struct placing *p, unsigned flags, uint64_t amount,
                                  double top)
{
    p->shares->all.count = 0;
    for (size_t i = 0; i < p->count; i++) {
        const uint64_t *times = p->sighted[i].time;
        double seen = (double)times[flags], noise = 0;
        double most = share_at(waiting_share(p->a, p->sums[i]), top);
        // Any function that was seen to wait may have waited more.
        if (flags & SIGHTING_ESTIMATED && times[flags & ~SIGHTING_ESTIMATED])
            noise = sqrt(TRACE_LOOK_NS * seen);
        else
            most = fmin(most, seen);
        vector_push(&p->shares->all, (struct share){seen, (float)noise + 1, (float)most});
    }
    double level = level_for(p->shares, amount);
    for (size_t i = 0; i < p->count; i++) {
        uint64_t time = saturating_round(share_at(p->shares->all.items[i], level));
        time = MIN(MIN(time, amount), group_running(p->sums[i]));
        p->sums[i].waiting += time;
        p->sums[i].preempted += flags & SIGHTING_PREEMPTED ? time : 0;
        amount -= time;
    }
    return amount;
}

static void spread_over_functions(const struct placing *p, const struct trace_thread_time *time)
{
    double fitted = level_of_shortfalls(p, saturating_add(time->blocked, time->preempted));
    double generous = fmax(fitted, 3); // standard deviations
    uint64_t blocked = spread_as_sighted(p, 0, time->blocked, generous);
    uint64_t preempted = spread_as_sighted(p, SIGHTING_PREEMPTED, time->preempted, generous);
    // Where the kernel is sampled, shortfalls measure waiting better than the estimates do. Where
    // it is not, they only bound it.
    double top = p->a->trace->sampling.has_kernel ? fitted : generous;
    blocked = spread_as_sighted(p, SIGHTING_ESTIMATED, blocked, top);
    preempted = spread_as_sighted(p, SIGHTING_ESTIMATED | SIGHTING_PREEMPTED, preempted, top);

    SCOPED(free_pointer) uint64_t *unseen = xcalloc(p->count, sizeof *unseen);
    double level = level_of_shortfalls(p, saturating_add(blocked, preempted));
    for (size_t i = 0; i < p->count; i++)
        unseen[i] = take_waiting(&p->shares->all.items[i], level, group_running(p->sums[i]));
    level = level_for(p->shares, preempted);
    for (size_t i = 0; i < p->count; i++) {
        p->sums[i].waiting += unseen[i];
        p->sums[i].preempted += take_preempted(p->shares->all.items[i], level, unseen[i]);
    }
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
    struct sighted sighted_outside;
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

// `by_function` is parallel to the attribution's functions.
static void locate_in(struct attribution *a, struct scope *scope, const struct sighted *by_function)
{
    size_t count = scope->functions.count;
    SCOPED(free_pointer) struct group_times *sums = xcalloc(count + 1, sizeof *sums);
    SCOPED(free_pointer) struct sighted *sighted = xcalloc(count + 1, sizeof *sighted);
    sighted[count] = scope->sighted_outside;
    struct group_times *outside = &sums[count];
    *outside = scope->outside;
    outside->measured = scope->time.elapsed;
    for (size_t i = 0; i < count; i++) {
        sums[i] = groups_sum(a, &a->functions.items[scope->functions.items[i]]);
        sums[i].waiting = 0; // a merge may have placed its own already
        sighted[i] = by_function[scope->functions.items[i]];
        outside->measured = saturating_sub(outside->measured, sums[i].measured);
    }
    struct shares shares = {0};
    spread_over_functions(&(struct placing){a, sums, sighted, count + 1, &shares}, &scope->time);
    accumulate(&a->outside_waiting, outside->waiting);
    scope->outside.preempted = outside->preempted;
    for (size_t i = 0; i < count; i++)
        if (sums[i].waiting)
            spread_over_groups(a, &a->functions.items[scope->functions.items[i]], sums[i], &shares);
    free(shares.all.items);
}

// A function that was ever counted has no groups, and its sightings are dropped.
static struct sighted *add_up_sightings(const struct attribution *a, struct scopes *scopes)
{
    struct sighted *by_function = xcalloc(a->functions.count + 1, sizeof *by_function);
    for (size_t i = 0; i < a->samples.sightings.count; i++) {
        const struct trace_sighting *one = &a->samples.sightings.items[i];
        uint32_t at = index_get(&a->function_at, row_key(one->thread, one->function));
        struct sighted *sum = one->function == TRACE_NONE
                                  ? &scope_of(scopes, one->thread)->sighted_outside
                              : at != NO_INDEX ? &by_function[at]
                                               : NULL;
        if (sum)
            accumulate(&sum->time[one->flags], one->time);
    }
    return by_function;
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
    SCOPED(free_pointer) struct sighted *by_function = add_up_sightings(a, &scopes);
    for (size_t i = 0; i < scopes.all.count; i++) {
        locate_in(a, &scopes.all.items[i], by_function);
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
