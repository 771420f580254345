// Latency buckets, the same in the runtime, the file and every reader, so histograms merge exactly.
// Durations under 16 ns have a bucket each; above that, each power of two has eight.
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_SUB_BITS = 3,
    HISTOGRAM_BUCKETS = 320, // the last holds everything from 69 minutes up
};

static inline uint32_t histogram_bucket(uint64_t ns)
{
    uint32_t shift = 63 - HISTOGRAM_SUB_BITS - __builtin_clzll(ns | 1U << HISTOGRAM_SUB_BITS);
    uint32_t bucket = (shift << HISTOGRAM_SUB_BITS) + (uint32_t)(ns >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

// The shortest duration that falls in `bucket`. HISTOGRAM_BUCKETS gives the end of the last.
static inline uint64_t histogram_floor(uint32_t bucket)
{
    uint32_t step = 1U << HISTOGRAM_SUB_BITS;
    if (bucket < step)
        return bucket;
    return (uint64_t)(step + bucket % step) << (bucket / step - 1);
}
