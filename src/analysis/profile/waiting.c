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

// A function or a group in which waiting may have been seen.
struct place {
    uint32_t number;
    struct group_times times;
    struct sighted sighted;
};

// Some waiting on its way to the functions of a thread, or to the groups of a function.
struct placing {
    const struct attribution *a;
    uint64_t blocked, preempted; // what is left
    struct shares shares;
    VECTOR(struct place) places;
};

// Places one kind of sighting, in no shortfall beyond the level `top`.
static void spread_as_sighted(struct placing *p, unsigned flags, double top)
{
    uint64_t *left = flags & SIGHTING_PREEMPTED ? &p->preempted : &p->blocked;
    p->shares.all.count = 0;
    for (size_t i = 0; i < p->places.count; i++) {
        const uint64_t *times = p->places.items[i].sighted.time;
        double seen = (double)times[flags], noise = 0;
        double most = share_at(waiting_share(p->a, p->places.items[i].times), top);
        // The longer a call was seen to wait, the more of its waiting may have been missed.
        if (flags & SIGHTING_ESTIMATED)
            noise = sqrt(TRACE_LOOK_NS * (seen + (double)times[flags & ~SIGHTING_ESTIMATED]));
        most = noise ? most : fmin(most, seen);
        vector_push(&p->shares.all, (struct share){seen, (float)noise + 1, (float)most});
    }
    double level = level_for(&p->shares, *left);
    for (size_t i = 0; i < p->places.count; i++) {
        struct group_times *times = &p->places.items[i].times;
        uint64_t time = saturating_round(share_at(p->shares.all.items[i], level));
        time = MIN(MIN(time, *left), group_running(*times));
        times->waiting += time;
        times->preempted += flags & SIGHTING_PREEMPTED ? time : 0;
        *left -= time;
    }
}

// The level at which the shares, which are shortfalls, take what is left.
static double level_for_rest(const struct placing *p)
{
    return level_for(&p->shares, saturating_add(p->blocked, p->preempted));
}

// `shares` has the shortfalls of all, and not only of `places`. It is left empty.
static void place_sighted(struct placing *p)
{
    double fitted = p->places.count ? level_for_rest(p) : 0;
    double generous = fmax(fitted, 3); // standard deviations
    spread_as_sighted(p, 0, generous);
    spread_as_sighted(p, SIGHTING_PREEMPTED, generous);
    // Where the kernel is sampled, shortfalls measure waiting better than the estimates do. Where
    // it is not, they only bound it.
    double top = p->a->trace->sampling.has_kernel ? fitted : generous;
    spread_as_sighted(p, SIGHTING_ESTIMATED, top);
    spread_as_sighted(p, SIGHTING_ESTIMATED | SIGHTING_PREEMPTED, top);
    p->shares.all.count = 0;
}

// Returns what a shortfall gets of the waiting, and makes it a share of the preempted part.
static uint64_t take_waiting(struct share *share, double level, uint64_t running)
{
    uint64_t waiting = MIN(saturating_round(share_at(*share, level)), running);
    *share = (struct share){0, (float)(running - waiting) + 1, at_least(waiting)};
    return waiting;
}

static uint64_t take_preempted(struct share share, double level, uint64_t blocked)
{
    return MIN(saturating_round(share_at(share, level)), blocked);
}

static void list_shortfalls(struct placing *p, const struct group_times *sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        vector_push(&p->shares.all, waiting_share(p->a, sums[i]));
}

// The places are numbered as `sums` are.
static void spread_over_functions(struct placing *p, struct group_times *sums, size_t count)
{
    list_shortfalls(p, sums, count);
    place_sighted(p);
    for (size_t i = 0; i < p->places.count; i++)
        sums[p->places.items[i].number] = p->places.items[i].times;
    list_shortfalls(p, sums, count);
    double level = level_for_rest(p);
    for (size_t i = 0; i < count; i++)
        sums[i].waiting += take_waiting(&p->shares.all.items[i], level, group_running(sums[i]));
    level = level_for(&p->shares, p->preempted);
    for (size_t i = 0; i < count; i++)
        sums[i].preempted +=
            take_preempted(p->shares.all.items[i], level, sums[i].waiting - sums[i].preempted);
}

static void list_group_shortfalls(struct placing *p, const struct function_groups *function)
{
    size_t count = 0;
    EACH_GROUP (number, p->a, function)
        count++;
    vector_reserve(&p->shares.all, count);
    EACH_GROUP (number, p->a, function)
        vector_push(&p->shares.all, waiting_share(p->a, group_times(p->a, number)));
}

// The same in place, since a function can have millions of groups.
static void spread_over_groups(struct placing *p, const struct function_groups *function)
{
    const struct attribution *a = p->a;
    list_group_shortfalls(p, function);
    place_sighted(p);
    for (const struct place *place = p->places.items; place < p->places.items + p->places.count;
         place++) {
        group_at(a, place->number)->waiting = place->times.waiting;
        group_at(a, place->number)->preempted = place->times.preempted;
    }
    list_group_shortfalls(p, function);
    double level = level_for_rest(p);
    struct share *share = p->shares.all.items;
    EACH_GROUP (number, a, function)
        group_at(a, number)->waiting +=
            take_waiting(share++, level, group_running(group_times(a, number)));
    level = level_for(&p->shares, p->preempted);
    share = p->shares.all.items;
    EACH_GROUP (number, a, function) {
        struct group *group = group_at(a, number);
        group->preempted += take_preempted(*share++, level, group->waiting - group->preempted);
    }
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

static void placing_start(struct placing *p, uint64_t blocked, uint64_t preempted)
{
    p->blocked = blocked;
    p->preempted = preempted;
    p->shares.all.count = p->places.count = 0;
}

static struct sighted sighted_in(const struct attribution *a,
                                 const struct function_groups *function)
{
    struct sighted sum = {0};
    EACH_GROUP (number, a, function)
        for (size_t kind = 0; kind < SIGHTING_KINDS; kind++)
            accumulate(&sum.time[kind], group_samples(a, number)->sighted.time[kind]);
    return sum;
}

static void locate_in(struct attribution *a, struct scope *scope)
{
    uint32_t count = (uint32_t)scope->functions.count;
    SCOPED(free_pointer) struct group_times *sums = xcalloc(count + 1, sizeof *sums);
    struct placing p = {a, scope->time.blocked, .preempted = scope->time.preempted};
    struct group_times *outside = &sums[count];
    *outside = scope->outside;
    outside->measured = scope->time.elapsed;
    for (uint32_t i = 0; i < count; i++) {
        const struct function_groups *function = &a->functions.items[scope->functions.items[i]];
        sums[i] = groups_sum(a, function);
        sums[i].waiting = 0; // a merge may have placed its own already
        outside->measured = saturating_sub(outside->measured, sums[i].measured);
        vector_push(&p.places, (struct place){i, sums[i], sighted_in(a, function)});
    }
    vector_push(&p.places, (struct place){count, *outside, scope->sighted_outside});
    spread_over_functions(&p, sums, count + 1);
    accumulate(&a->outside_waiting, outside->waiting);
    scope->outside.preempted = outside->preempted;
    for (size_t i = 0; i < count; i++) {
        const struct function_groups *function = &a->functions.items[scope->functions.items[i]];
        if (!sums[i].waiting)
            continue;
        placing_start(&p, sums[i].waiting - sums[i].preempted, sums[i].preempted);
        EACH_GROUP (number, a, function)
            if (group_at(a, number)->sampled)
                vector_push(&p.places, (struct place){number, group_times(a, number),
                                                      group_samples(a, number)->sighted});
        spread_over_groups(&p, function);
    }
    free(p.shares.all.items);
    free(p.places.items);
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
    for (size_t i = 0; i < a->samples.sightings.count; i++) {
        const struct trace_sighting *one = &a->samples.sightings.items[i];
        if (one->frame == TRACE_NONE)
            accumulate(&scope_of(&scopes, one->thread)->sighted_outside.time[one->flags],
                       one->time);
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
