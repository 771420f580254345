// What the samples add to the tree of a few timed calls: the counted functions and the libraries
// in which their self time went.
//
// The reader of the calls says which one is innermost as time goes on. Each sample then hangs its
// untimed frames beneath that call. Samples only divide the measured times, and never add to them.
#pragma once

#include "analysis/profile/sample_tree.h"

struct sampled_callees {
    struct sample_tree samples;
    size_t next; // the first sample that has not been given to a call
    uint32_t thread;
    uint32_t stack; // that of a sample in the call at hand, or TRACE_NONE
    VECTOR(uint32_t) chain;
};

// It starts from zero, and holds no samples if the recording has too few.
bool sampled_callees_read(struct sampled_callees *sampled, struct trace *trace,
                          const struct filter *filter, struct error *err);
void sampled_callees_free(struct sampled_callees *sampled);

// Goes to the start of a call.
void sampled_callees_seek(struct sampled_callees *sampled, uint32_t thread, uint64_t time);
// The timed call of `node` was the innermost one until `time`.
void sampled_callees_advance(struct sampled_callees *sampled, struct call_tree *tree, uint32_t node,
                             uint64_t time);
// Once the timed nodes have their self times: moves time from them to the sampled ones. A frame
// with fewer than `least` samples in and beneath it gets none. Every node's `samples` then includes
// those of the sampled nodes beneath it. A function that is `counted` may have both kinds of node,
// which become one.
void sampled_callees_divide(struct call_tree *tree, const bool *counted, uint64_t least);

// The path in `callers` to the call at hand, of `function`, with the frames that no probe saw put
// back into `innermost`'s. That is returned as it is if no sample agrees with it.
uint32_t sampled_callers(struct sampled_callees *sampled, struct call_tree *callers,
                         uint32_t innermost, uint32_t function);
