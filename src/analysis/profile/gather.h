// The first step of a profile: a recording's calls as measured, added up by path.
//
// Threads and the time range are selected here. The other parts of a selection only decide which
// calls are latency samples: the probes in the calls that they leave out must still be subtracted.
#pragma once

#include "analysis/profile/profile.h"
#include "base/map.h"

// What a selection of paths needs to know about one, besides its node.
struct path_note {
    bool present;                     // the path stays even if it counts no call
    uint64_t short_calls, short_time; // the part of its calls that is under the filter's min_time
};

// Zero is empty.
struct gathering {
    struct call_tree tree;          // calls, unfinished, raw_total, raw_max and waiting
    VECTOR(struct path_note) notes; // by node, as far as its capacity goes
    struct map histograms;          // histogram_key to a count
};

struct gather_job {
    struct trace *trace;
    const struct filter *filter;
    bool per_thread;
    bool selects_paths; // the tree will be cut down afterwards, which takes notes
};

// Readers hold about this many nodes at a time before they add them to the gathering.
enum { GATHER_NODES = 1 << 15 };

enum { KEY_BUCKET_BITS = 9, KEY_FUNCTION_BITS = 29 };

// Names a row of the function table. Keys sort by thread, then function, then bucket.
static inline uint64_t row_key(uint32_t thread, uint32_t function)
{
    return (uint64_t)(uint32_t)(thread + 1) << KEY_FUNCTION_BITS | function;
}

static inline uint64_t histogram_key(uint64_t row, uint32_t bucket)
{
    return row << KEY_BUCKET_BITS | bucket;
}

static inline struct path_note *gathering_note(struct gathering *gathering, size_t node)
{
    vector_reserve(&gathering->notes, node + 1);
    return &gathering->notes.items[node];
}

void path_note_add(struct path_note *sum, const struct path_note *other);

// Adds `other` to `gathering`, and frees it.
void gathering_absorb(struct gathering *gathering, struct gathering *other);
void gathering_free(struct gathering *gathering);

bool gather_trees(struct gathering *gathering, const struct gather_job *job, struct error *err);
// Decodes on all cores.
bool gather_events(struct gathering *gathering, const struct gather_job *job, struct error *err);
