// Exact statistics of call durations, in memory that grows with the distinct values alone. Clocks
// are coarse and calls repeat, so millions of calls take a few thousand slots. Zero is empty.
#pragma once

#include "format/compiler.h"
#include "trace/model.h"

enum xray_stat {
    STAT_COUNT,
    STAT_MIN,
    STAT_MEDIAN,
    STAT_90P,
    STAT_99P,
    STAT_MAX,
    STAT_SUM,
    STAT_KINDS
};

struct duration_slot {
    uint64_t duration;
    uint64_t count; // 0: the slot is free
};

struct durations {
    struct duration_slot *slots;
    size_t capacity, used;
    // From a profile, whose slots are only histogram buckets.
    uint64_t profile_calls, profile_max;
    double profile_sum;
};

// The slot that holds a duration, or else the free one where it belongs.
static inline struct duration_slot *durations_slot(const struct durations *set, uint64_t duration)
{
    size_t mask = set->capacity - 1;
    size_t at = (duration * UINT64_C(0x9e3779b97f4a7c15)) >> __builtin_clzll(mask);
    while (set->slots[at].duration != duration && set->slots[at].count)
        at = (at + 1) & mask;
    return &set->slots[at];
}

void durations_add_many(struct durations *set, uint64_t duration, uint64_t count);

// Counts a duration that the set already has; false for a new one.
static inline bool durations_add_again(struct durations *set, uint64_t duration)
{
    if (unlikely(!set->capacity))
        return false;
    struct duration_slot *slot = durations_slot(set, duration);
    if (unlikely(!slot->count))
        return false;
    slot->count++;
    return true;
}

static inline void durations_add(struct durations *set, uint64_t duration)
{
    if (!durations_add_again(set, duration))
        durations_add_many(set, duration, 1);
}

void durations_add_node(struct durations *set, const struct trace_node *node);
void durations_add_bucket(struct durations *set, const struct trace_bucket *bucket);
void durations_merge(struct durations *set, const struct durations *other);
void durations_free(struct durations *set);

struct xray_stats {
    double of[STAT_KINDS];
};

// Times are seconds, or ticks if the frequency is 0. All is 0 for an empty set.
struct xray_stats durations_stats(const struct durations *set, uint64_t ticks_per_second);
