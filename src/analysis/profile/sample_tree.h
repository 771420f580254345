// A recording's samples, added up by stack. A node's `samples` are those taken in it, its `self` is
// the running time that they stand for, and its `raw_self` adds the samples in probes called from
// it. Totals are not set.
//
// The frames with which the C library starts a program or a thread are left out, so that stacks
// begin where timed calls do.
#pragma once

#include "analysis/profile/gather.h"
#include "base/index.h"

// One sample of a timeline.
struct sample_moment {
    uint64_t time;
    uint32_t thread, stack; // a node of the tree
    uint32_t period;
    bool in_probe;
};

// Zero is empty.
struct sample_tree {
    bool keeps_moments;                   // set it before reading
    VECTOR(struct sample_moment) moments; // by thread and time
    struct call_tree tree;
    struct map indirect;   // the nodes that were entered as STACK_INDIRECT
    struct map all_probed; // by function: the time in its probes, whether selected or not
    // For each selected thread, or for TRACE_NONE where threads are merged; perhaps several times.
    VECTOR(struct trace_thread_time) times;
    VECTOR(struct trace_sighting) sightings; // the same; their frames are nodes of `timed_paths`
    struct call_tree timed_paths;
};

// With `inlined`, inlined calls get nodes. Otherwise their samples are their function's.
bool sample_tree_read(struct sample_tree *samples, const struct gather_job *job, bool inlined,
                      struct error *err);
// Puts a call of a function above each of the nodes that `callers` maps to one. This numbers the
// nodes anew, and forgets which were indirect. The tree must keep no moments.
void sample_tree_insert_callers(struct sample_tree *samples, const struct index *callers);
void sample_tree_free(struct sample_tree *samples);
// The position of the first moment that is not before this time of this thread.
size_t sample_moment_at(const struct sample_tree *samples, uint32_t thread, uint64_t time);

// Decides which samples belong with the calls that a filter selects.
struct sample_filter {
    const struct filter *filter;
    uint64_t *kept_from; // by thread: where a flight recorder's events begin; NULL if none are gone
};

struct sample_filter sample_filter_make(const struct trace *trace, const struct filter *filter);
bool sample_filter_keeps(const struct sample_filter *filter, const struct trace_sample *sample);
void sample_filter_free(struct sample_filter *filter);
