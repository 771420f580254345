#include "xray/statistics/durations.h"

#include <stdlib.h>

#include "base/memory.h"
#include "format/histogram.h"

enum { FIRST_CAPACITY = 4 };

static void grow(struct durations *set)
{
    struct durations old = *set;
    set->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    set->slots = xcalloc(set->capacity, sizeof *set->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].count)
            *durations_slot(set, old.slots[i].duration) = old.slots[i];
    free(old.slots);
}

void durations_add_many(struct durations *set, uint64_t duration, uint64_t count)
{
    if (count == 0)
        return;
    if (2 * set->used >= set->capacity)
        grow(set);
    struct duration_slot *slot = durations_slot(set, duration);
    set->used += slot->count == 0;
    *slot = (struct duration_slot){duration, slot->count + MIN(count, ~slot->count)};
}

void durations_add_node(struct durations *set, const struct trace_node *node)
{
    set->profile_calls += node->calls;
    set->profile_sum += (double)node->total;
    set->profile_max = MAX(set->profile_max, node->max);
}

void durations_add_bucket(struct durations *set, const struct trace_bucket *bucket)
{
    uint64_t middle = (histogram_floor(bucket->bucket) + histogram_floor(bucket->bucket + 1)) / 2;
    durations_add_many(set, middle, bucket->count);
}

void durations_merge(struct durations *set, const struct durations *other)
{
    // Slots come in hash order, and would pile up at the start of a smaller table.
    while (set->capacity < other->capacity)
        grow(set);
    for (size_t i = 0; i < other->capacity; i++)
        durations_add_many(set, other->slots[i].duration, other->slots[i].count);
    set->profile_calls += other->profile_calls;
    set->profile_sum += other->profile_sum;
    set->profile_max = MAX(set->profile_max, other->profile_max);
}

void durations_free(struct durations *set)
{
    free(set->slots);
    *set = (struct durations){0};
}

static int compare_slots(const void *left, const void *right)
{
    const struct duration_slot *a = left;
    const struct duration_slot *b = right;
    return (a->duration > b->duration) - (a->duration < b->duration);
}

static struct xray_stats stats_of_slots(const struct durations *set)
{
    SCOPED(free_pointer) struct duration_slot *sorted = xcalloc(set->used, sizeof *sorted);
    size_t used = 0;
    unsigned __int128 calls = 0;
    unsigned __int128 sum = 0;
    for (size_t i = 0; i < set->capacity; i++) {
        if (set->slots[i].count)
            sorted[used++] = set->slots[i];
        calls += set->slots[i].count;
        sum += (unsigned __int128)set->slots[i].duration * set->slots[i].count;
    }
    qsort(sorted, used, sizeof *sorted, compare_slots);

    struct xray_stats stats = {.of = {[STAT_COUNT] = (double)calls, [STAT_SUM] = (double)sum}};
    const unsigned __int128 ranks[] = {[STAT_MIN] = 0,
                                       [STAT_MEDIAN] = calls / 2,
                                       [STAT_90P] = calls * 9 / 10,
                                       [STAT_99P] = calls * 99 / 100,
                                       [STAT_MAX] = calls - 1};
    size_t at = 0;
    unsigned __int128 before = 0;
    for (int stat = STAT_MIN; stat <= STAT_MAX; stat++) {
        while (before + sorted[at].count <= ranks[stat])
            before += sorted[at++].count;
        stats.of[stat] = (double)sorted[at].duration;
    }
    return stats;
}

struct xray_stats durations_stats(const struct durations *set, uint64_t ticks_per_second)
{
    struct xray_stats stats = set->used ? stats_of_slots(set) : (struct xray_stats){0};
    if (set->profile_calls) {
        stats.of[STAT_COUNT] = (double)set->profile_calls;
        stats.of[STAT_SUM] = set->profile_sum;
        stats.of[STAT_MAX] = (double)set->profile_max;
        for (int stat = STAT_MIN; stat < STAT_MAX; stat++)
            if (set->profile_calls == 1 || stats.of[stat] > stats.of[STAT_MAX])
                stats.of[stat] = stats.of[STAT_MAX];
    }
    for (int stat = STAT_MIN; stat <= STAT_SUM && ticks_per_second; stat++)
        stats.of[stat] /= (double)ticks_per_second;
    return stats;
}
