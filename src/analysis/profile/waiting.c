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
    double base, slope, most;
    double got;
};

struct shares {
    VECTOR(struct share) all;
};

static double fill_to(struct shares *shares, double level)
{
    double sum = 0;
    for (size_t i = 0; i < shares->all.count; i++) {
        struct share *share = &shares->all.items[i];
        share->got = MIN(MAX(share->base + level * share->slope, 0.0), share->most);
        sum += share->got;
    }
    return sum;
}

// Finds the level at which the shares add up to `amount`, or are all full.
static void fill(struct shares *shares, double amount)
{
    double low = 0, high = 0;
    for (size_t i = 0; i < shares->all.count; i++) {
        const struct share *share = &shares->all.items[i];
        low = MIN(low, -share->base / share->slope);
        high = MAX(high, (share->most - share->base) / share->slope);
    }
    for (int i = 0; i < BISECTIONS && amount > 0; i++) {
        double middle = (low + high) / 2;
        *(fill_to(shares, middle) < amount ? &low : &high) = middle;
    }
    fill_to(shares, low);
}

// Sets the `waiting` and `preempted` of each of `count` groups.
static void spread(const struct attribution *a, struct group *const *groups, size_t count,
                   uint64_t waiting, uint64_t preempted, struct shares *shares)
{
    shares->all.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct group *group = groups[i];
        double seen = (double)group->sampled + group_overhead(group);
        double noise = sqrt(a->period * (seen + a->period)) + (double)group->cost / 2;
        vector_push(&shares->all, (struct share){(double)group->measured - seen, noise,
                                                 .most = (double)group->measured});
    }
    fill(shares, (double)waiting);
    for (size_t i = 0; i < count; i++) {
        struct group *group = groups[i];
        group->waiting = MIN(saturating_round(shares->all.items[i].got), group->measured);
        shares->all.items[i] = (struct share){.slope = (double)group_running(group) + 1,
                                              .most = (double)group->waiting};
    }
    fill(shares, (double)preempted);
    for (size_t i = 0; i < count; i++)
        groups[i]->preempted = MIN(saturating_round(shares->all.items[i].got), groups[i]->waiting);
}

// One thread, or all where they are merged.
struct scope {
    struct trace_thread_time time;
    struct group outside; // the time in no timed call
    VECTOR(uint32_t) functions;
};

struct scopes {
    VECTOR(struct scope) all;
    struct index by_thread;
};

static struct scope *scope_of(struct scopes *scopes, uint32_t thread)
{
    uint32_t at = index_intern(&scopes->by_thread, thread, scopes->all.count);
    if (at == scopes->all.count)
        vector_push(&scopes->all, (struct scope){.time.thread = thread});
    return &scopes->all.items[at];
}

static void locate_in(struct attribution *a, struct scope *scope, struct shares *shares)
{
    size_t count = scope->functions.count;
    SCOPED(free_pointer) struct group *sums = xcalloc(count, sizeof *sums);
    VECTOR(struct group *) list = {0};
    scope->outside.measured = scope->time.elapsed;
    for (size_t i = 0; i < count; i++) {
        sums[i] = groups_sum(a, &a->functions.items[scope->functions.items[i]]);
        scope->outside.measured = saturating_sub(scope->outside.measured, sums[i].measured);
        vector_push(&list, &sums[i]);
    }
    vector_push(&list, &scope->outside);
    spread(a, list.items, list.count, saturating_add(scope->time.blocked, scope->time.preempted),
           scope->time.preempted, shares);
    accumulate(&a->outside_waiting, scope->outside.waiting);
    for (size_t i = 0; i < count; i++) {
        if (!sums[i].waiting)
            continue;
        list.count = 0;
        EACH_GROUP(group, a, &a->functions.items[scope->functions.items[i]])
        vector_push(&list, group);
        spread(a, list.items, list.count, sums[i].waiting, sums[i].preempted, shares);
    }
    free((void *)list.items);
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
    struct shares shares = {0};
    for (size_t i = 0; i < scopes.all.count; i++) {
        locate_in(a, &scopes.all.items[i], &shares);
        free(scopes.all.items[i].functions.items);
    }
    free(shares.all.items);
    free(scopes.all.items);
    index_free(&scopes.by_thread);
}
