#include "xray/statistics/latencies.h"

#include <stdlib.h>

#include "xray/files/listing.h"

void xray_latency_merge(struct xray_latency *row, const struct xray_latency *other)
{
    const struct map_entry *entries = other->durations.entries;
    for (size_t i = 0; i < other->durations.capacity; i++)
        if (entries[i].value)
            map_add(&row->durations, entries[i].key, entries[i].value);
    row->profile_calls += other->profile_calls;
    row->profile_sum += other->profile_sum;
    row->profile_max = MAX(row->profile_max, other->profile_max);
}

ORDERING(by_duration, struct map_entry, COMPARE(a->key, b->key));

static void take_quantiles(double *stats, const struct map *durations)
{
    SCOPED(free_pointer) struct map_entry *sorted = xcalloc(durations->count, sizeof *sorted);
    size_t used = 0;
    unsigned __int128 calls = 0, sum = 0;
    for (size_t i = 0; i < durations->capacity; i++) {
        struct map_entry entry = durations->entries[i];
        if (entry.value)
            sorted[used++] = entry;
        calls += entry.value;
        sum += (unsigned __int128)entry.key * entry.value;
    }
    qsort(sorted, used, sizeof *sorted, by_duration);

    stats[STAT_COUNT] = (double)calls;
    stats[STAT_SUM] = (double)sum;
    const unsigned __int128 ranks[] = {[STAT_MIN] = 0,
                                       [STAT_MEDIAN] = calls / 2,
                                       [STAT_90P] = calls * 9 / 10,
                                       [STAT_99P] = calls * 99 / 100,
                                       [STAT_MAX] = calls - 1};
    size_t at = 0;
    unsigned __int128 before = 0;
    for (int stat = STAT_MIN; stat <= STAT_MAX; stat++) {
        while (before + sorted[at].value <= ranks[stat])
            before += sorted[at++].value;
        stats[stat] = (double)sorted[at].key;
    }
}

static void finish_row(struct xray_latency *row, uint64_t ticks_per_second)
{
    double *stats = row->stats;
    if (row->durations.count)
        take_quantiles(stats, &row->durations);
    if (row->profile_calls) {
        stats[STAT_COUNT] = (double)row->profile_calls;
        stats[STAT_SUM] = row->profile_sum;
        stats[STAT_MAX] = (double)row->profile_max;
        for (int stat = STAT_MIN; stat < STAT_MAX; stat++)
            if (row->profile_calls == 1 || stats[stat] > stats[STAT_MAX])
                stats[stat] = stats[STAT_MAX];
    }
    for (int stat = STAT_MIN; stat <= STAT_SUM && ticks_per_second; stat++)
        stats[stat] /= (double)ticks_per_second;
}

static uint32_t hash_function(const void *row)
{
    return xray_hash_id(&((const struct xray_latency *)row)->function);
}

void xray_latencies_finish(struct xray_latencies *table, bool of_pairs, uint64_t ticks_per_second)
{
    for (size_t i = 0; i < table->count; i++) {
        finish_row(&table->items[i], ticks_per_second);
        for (int stat = 0; stat < STAT_KINDS; stat++)
            table->max[stat] = MAX(table->max[stat], table->items[i].stats[stat]);
    }
    xray_relist(table->items, table->count, sizeof *table->items,
                of_pairs ? xray_hash_pair : hash_function);
}

void xray_latencies_free(struct xray_latencies *table)
{
    for (size_t i = 0; i < table->count; i++)
        map_free(&table->items[i].durations);
    free(table->items);
    index_free(&table->rows);
    *table = (struct xray_latencies){0};
}
