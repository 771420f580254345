// Exact statistics of call durations, for each function or for each caller and callee.
//
// A row counts how often each duration occurred. Clocks are coarse and calls repeat, so millions of
// calls take a few thousand entries.
#pragma once

#include "base/index.h"
#include "base/memory.h"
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

struct xray_latency {
    int32_t caller; // 0 for the caller of all roots, and in a table of functions
    int32_t function;
    struct map durations; // from a duration to the number of calls that took it
    // From a profile, whose durations are only the middles of histogram buckets.
    uint64_t profile_calls, profile_max;
    double profile_sum;
    double stats[STAT_KINDS]; // once finished; seconds, or ticks if the frequency is 0
};

// Zero is empty.
struct xray_latencies {
    VECTOR(struct xray_latency);
    struct index rows;
    double max[STAT_KINDS]; // over all rows, once finished
};

static inline uint64_t xray_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

// Finds or adds a row. Adding one moves the others.
static inline struct xray_latency *xray_latency_of(struct xray_latencies *table, int32_t caller,
                                                   int32_t function)
{
    uint32_t row =
        vector_intern(table, &table->rows, xray_pair((uint32_t)caller, (uint32_t)function),
                      (struct xray_latency){.caller = caller, .function = function});
    return &table->items[row];
}

// Adds the calls of `other` to a row.
void xray_latency_merge(struct xray_latency *row, const struct xray_latency *other);
// Works out the statistics, and puts the rows in llvm-xray's order for a table of pairs or of
// functions. xray_latency_of must not be used afterwards.
void xray_latencies_finish(struct xray_latencies *table, bool of_pairs, uint64_t ticks_per_second);
void xray_latencies_free(struct xray_latencies *table);
