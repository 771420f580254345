// The call tree and the function table of a recording of any mode.
//
// Times are nanoseconds and always add up: a node's total is its self time plus its children's
// totals, and a function's total counts recursive calls once.
#pragma once

#include "analysis/selection.h"

struct profile_node {
    uint32_t parent; // TRACE_NONE for a root; parents come first
    uint32_t function;
    uint32_t thread; // TRACE_NONE unless the profile is per thread
    uint64_t calls, unfinished;
    uint64_t total, self;
    uint64_t raw_total, raw_self; // as measured
    uint64_t raw_max;
    uint64_t waiting; // the part of `self` spent off the processor, if the profile has waits
};

struct profile_function {
    uint32_t function;
    uint32_t thread; // TRACE_NONE unless the profile is per thread
    uint64_t calls, unfinished;
    uint64_t total, self, max;
    uint64_t raw_total, raw_self;
    uint64_t waiting;
    struct trace_bucket *buckets; // durations as measured: the buckets in use, in rising order
    size_t bucket_count;
    bool muted;
    bool uncertain; // most of its measured self time was subtracted
};

struct profile {
    struct trace *trace;
    bool has_times; // false in count mode
    bool has_waits;
    struct profile_node *nodes;
    struct profile_function *functions; // those in the tree, and the muted ones
    size_t node_count, function_count;
    uint64_t calls;
    uint64_t total;      // of all roots
    uint64_t subtracted; // the probes' cost, taken out of the times; 0 if raw
};

struct profile_options {
    struct selection selection;
    bool raw;        // subtract nothing
    bool per_thread; // keep each thread's nodes and rows apart
};

// Returns NULL on failure. The trace must outlive the profile.
struct profile *profile_build(struct trace *trace, const struct profile_options *options,
                              struct error *err);
void profile_free(struct profile **profile);

// The duration under which `fraction` of a function's calls fall, corrected as `max` is. False if
// the recording has no histogram for it.
bool profile_quantile(const struct profile *profile, const struct profile_function *function,
                      double fraction, uint64_t *ns);
