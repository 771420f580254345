// A merge in progress, shared by the files that make it up. The result's ticks are nanoseconds.
#pragma once

#include "analysis/merge/merge.h"
#include "analysis/profile/gather.h"
#include "base/index.h"
#include "base/pool.h"
#include "trace/writer.h"

enum { MOST_NOTES = 24 };
// By the wall clock, a period may seem to begin this far from where the last one ended.
enum { CLOCK_SLACK_NS = 5000000 };

struct merged_process {
    struct trace_process row;
    uint32_t run;
};

struct merged_thread {
    struct trace_thread row;
    uint64_t input;              // the last recording that had it, counted from 1
    struct trace_stream *stream; // in a timeline, while it may go on
    // The SUSPEND events that it has yet to write, innermost first. See events.c.
    VECTOR(struct trace_event) held;
};

// The samples that were taken in one way.
struct sample_set {
    struct trace_sampling sampling;
    struct map counts;                      // by sample_key
    struct map sighted;                     // by sighting_key
    VECTOR(struct trace_thread_time) times; // by thread, as far as its capacity goes
};

struct merge {
    enum merge_kind kind;
    bool keeps_threads;
    int fd;
    const char *path;
    struct trace_writer *writer; // from the first recording on
    struct pool strings;

    const char *first_path;
    uint64_t inputs, duration;
    struct trace_header header;
    const char *labels[TRACE_MAX_LABELS]; // those that all recordings share
    struct trace_losses losses;
    struct trace_cost cost; // in picoseconds, summed over `costed_calls`
    double costed_calls;
    unsigned seen;                     // enum merge_seen
    struct map notes;                  // the hashes of those that were written
    const char *sentences[MOST_NOTES]; // and their texts
    uint64_t more_notes, more_omissions;

    VECTOR(struct trace_object) objects;
    VECTOR(struct trace_function) functions;
    VECTOR(struct merged_process) processes;
    VECTOR(struct merged_thread) threads;
    struct index object_at, process_at, thread_at; // by a hash of what tells them apart
    bool pooling;                                  // new threads are added up by name
    bool runs_mixed;                               // a process stands for several runs
    size_t pools;
    struct map demoted, muted; // the pairs of function and process that were written
    struct map counts;         // by row_key

    struct gathering paths; // by thread
    VECTOR(struct trace_stack_frame) frames;
    struct index frame_at;    // by a hash of the frame
    struct pointer_map files; // that frames name, by a hash of the path
    VECTOR(struct sample_set) sample_sets;
};

// What the recordings that have calls were like.
enum merge_seen {
    SEEN_COST = 1,
    SEEN_NO_COST = 2,
    SEEN_SAMPLES = 4,
    SEEN_NO_SAMPLES = 8,
    SEEN_PATH_WAITS = 16,   // timelines, which know the path that waited
    SEEN_THREAD_WAITS = 32, // profiles, which know only how long each thread did
};

// One recording, with the merge's number for each of its rows.
struct merge_input {
    struct merge *merge;
    struct trace *trace;
    uint32_t *functions, *processes, *threads;
    uint64_t offset; // of its start in a timeline; otherwise 0
};

// rows.c
void merge_number_rows(struct merge_input *input);
void merge_write_rows(const struct merge *merge);

// paths.c: `*calls` gets the number of timed calls.
bool merge_add_paths(struct merge_input *input, uint64_t *calls, struct error *err);
void merge_write_paths(struct merge *merge);

// samples.c
bool merge_add_samples(struct merge_input *input, struct error *err);
void merge_write_samples(const struct merge *merge);

// events.c
bool merge_add_events(struct merge_input *input, uint64_t *calls, struct error *err);
void merge_close_stream(struct merged_thread *thread);

// Waiting is stored by path only if every recording that has any knows its path.
static inline bool merge_has_path_waits(const struct merge *merge)
{
    return (merge->seen & (SEEN_PATH_WAITS | SEEN_THREAD_WAITS)) == SEEN_PATH_WAITS;
}

static inline uint32_t row_key_function(uint64_t key)
{
    return key & ((1U << KEY_FUNCTION_BITS) - 1);
}

static inline uint32_t row_key_thread(uint64_t key)
{
    return (uint32_t)(key >> KEY_FUNCTION_BITS) - 1;
}
