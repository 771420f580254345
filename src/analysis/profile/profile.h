// The call tree and the function table of a recording of any mode.
//
// Times are nanoseconds and always add up: a node's total is its self time plus its children's
// totals, and a function's total counts recursive calls once.
#pragma once

#include "analysis/profile/call_tree.h"
#include "analysis/walk/selection.h"

// A time that comes from fewer samples than this may be off by a third or more.
enum { FEW_SAMPLES = 10 };

enum function_tier {
    TIER_TIMED,   // every call was timed
    TIER_COUNTED, // some calls were only counted, so its time comes from samples
    TIER_SAMPLED, // it had no probes
};

static inline const char *tier_name(enum function_tier tier)
{
    return (const char *const[]){"timed", "counted", "sampled"}[tier];
}

struct profile_function {
    enum frame_kind kind;
    enum function_tier tier;
    uint32_t function;
    uint32_t thread; // TRACE_NONE unless the profile is per thread
    NODE_METRICS(METRIC_FIELD)
    uint64_t sum, raw_sum; // of every call's duration: as `total`, but with recursive calls too
    struct trace_bucket *buckets; // durations as measured: the buckets in use, in rising order
    size_t bucket_count;
    uint64_t muted_at;    // when it was first muted
    uint64_t timed_calls; // those that the buckets and `max` describe
    bool calls_unknown;   // it had no probes, or the selection cannot be told from its count
    bool time_in_caller;  // it was counted and there are no samples, so it has no time
    bool holds_counted;   // as a node's
    bool muted;
    bool has_max;   // false in count mode, and in XRay's profiles
    bool uncertain; // see is_uncertain()
};

struct profile {
    struct trace *trace;
    bool has_times; // false in count mode, unless that was sampled
    bool has_waits;
    bool *counted;                      // by function: it was counted at some time
    bool counted_in_callers;            // some were, and no samples give their time
    struct profile_node *nodes;         // in preorder, with siblings as nodes_by_total orders them
    struct profile_function *functions; // those in the tree, and the counted and muted ones
    size_t node_count, function_count;
    uint64_t calls;               // the counted ones too, where the selection allows
    uint64_t total;               // of all roots
    uint64_t waiting;             // the part of `total` spent off the processor
    uint64_t preempted;           // the part of that in which a thread could have run
    uint64_t outside_waiting;     // waiting that lay in no timed call, and so in no row
    struct mean_call *mean_calls; // by function: see overhead.h
    uint64_t subtracted;          // the probes' cost, taken out of the times; 0 if raw
    // The selection had a `min_time` and the recording no single calls, so only the paths on which
    // every call was shorter are left out.
    bool min_time_by_path;
    struct trace_bucket *buckets; // what the functions' buckets point into
};

struct profile_options {
    struct selection selection;
    bool raw;        // subtract nothing
    bool measured;   // use no samples: only the calls that the probes saw
    bool inlined;    // inlined functions get nodes and rows of their own
    bool per_thread; // keep each thread's nodes and rows apart
};

// `options` may be NULL. Returns NULL on failure. The trace must outlive the profile.
struct profile *profile_build(struct trace *trace, const struct profile_options *options,
                              struct error *err);
void profile_free(struct profile **profile);

// Whether a running self time rests on few samples, or on none although most of what was measured
// is probes.
static inline bool is_uncertain(bool is_timed, uint64_t samples, uint64_t probes, uint64_t running)
{
    return samples < FEW_SAMPLES && (!is_timed || probes > running);
}

// The running time in a node or a row, and with its callees.
#define SELF_RUNNING(numbers) ((numbers)->self - MIN((numbers)->waiting, (numbers)->self))
#define TOTAL_RUNNING(numbers) ((numbers)->total - MIN((numbers)->total_waiting, (numbers)->total))

// Whether there are samples, and no probe saw any call.
bool profile_is_sampled_only(const struct profile *profile);

// The duration under which `fraction` of a function's calls fall, corrected as `max` is. False if
// the recording has no histogram for it.
bool profile_quantile(const struct profile *profile, const struct profile_function *function,
                      double fraction, uint64_t *ns);
// The same as measured, from buckets in rising order that hold a call, whose longest is `max`.
uint64_t buckets_quantile(const struct trace_bucket *buckets, size_t count, uint64_t max,
                          double fraction);
