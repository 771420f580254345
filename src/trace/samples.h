// Samples of the threads' stacks, as a recording holds them: in batches that each stand alone.
#pragma once

#include <string.h>

#include "trace/model.h"

// Samples that stand for less running time than this say nothing, and get no rows.
enum { TRACE_LEAST_SAMPLED_NS = 10000000 };

// The `unit` of a function's row that stands for its inlined copies.
#define TRACE_INLINED_UNIT "<inlined>"

static inline bool function_is_inlined(const struct trace_function *function)
{
    return function->unit && strcmp(function->unit, TRACE_INLINED_UNIT) == 0;
}

// How a batch was sampled, or all of a recording's.
struct trace_sampling {
    uint64_t
        period; // nanoseconds of a thread's running time from one sample to the next; 0 if none
    uint64_t count, lost;
    bool has_kernel; // time in the kernel was sampled too
    bool has_waits;  // the threads' times are known
    bool attached;   // calls may have been open before the recording began
};

static inline bool sampling_is_enough(const struct trace_sampling *sampling)
{
    return (double)sampling->count * (double)sampling->period >= TRACE_LEAST_SAMPLED_NS;
}

enum trace_stack_kind {
    STACK_CALL,
    STACK_INLINED, // into its parent
    STACK_KERNEL,  // a leaf
    STACK_CUT,     // a root that stands for callers which could not be found
    // A call that its parent did not name. A function that jumped to it may be missing above it.
    STACK_INDIRECT,
};

// Stacks share their outer frames. Parents come first.
struct trace_stack_frame {
    uint32_t parent; // index in the same batch, or TRACE_NONE
    uint32_t function;
    const char *file; // where the frame was, which for a caller is the call; NULL if unknown
    uint32_t line;
    enum trace_stack_kind kind;
};

struct trace_sample {
    uint32_t thread;
    uint32_t frame; // the innermost; TRACE_NONE only in a probe
    uint64_t time;  // 0 in a profile
    uint32_t count;
    bool in_probe; // the thread was in Fluoro's own code, called from `frame`
};

// How a stretch of a thread's life went, always in nanoseconds. A thread's stretches add up.
struct trace_thread_time {
    uint32_t thread;
    uint64_t elapsed, blocked, preempted;
};

enum trace_sighting_flags {
    SIGHTING_PREEMPTED = 1, // or else blocked
    // Not the waits that were seen, but an estimate of those like them that fell between looks.
    SIGHTING_ESTIMATED = 2,
    SIGHTING_KINDS = 4,
};

// Waiting that the recorder saw in a profile, with the timed calls that were open. Its looks
// are at most about TRACE_LOOK_NS apart. Sightings add up.
struct trace_sighting {
    uint32_t thread;
    uint32_t frame; // the innermost of those calls, or TRACE_NONE
    uint8_t flags;
    uint64_t time;
};

// For adding them up in a map.
static inline uint64_t sighting_key(uint32_t thread, uint32_t frame, unsigned flags)
{
    return ((uint64_t)thread * SIGHTING_KINDS + flags) << 32 | frame;
}

static inline struct trace_sighting sighting_from_key(uint64_t key, uint64_t time)
{
    return (struct trace_sighting){(uint32_t)((key >> 32) / SIGHTING_KINDS), (uint32_t)key,
                                   (key >> 32) % SIGHTING_KINDS, time};
}

enum { TRACE_LOOK_NS = 8000000 };

struct trace_samples {
    struct trace_sampling sampling; // the writer works out its `count`
    const struct trace_stack_frame *frames;
    const struct trace_sample *samples;
    const struct trace_thread_time *times;
    const struct trace_sighting *sightings;
    size_t frame_count, sample_count, time_count, sighting_count;
};

// Gets a batch, whose arrays are valid during the call, and its strings as long as the trace.
// Returns false to stop.
typedef bool trace_samples_visitor(void *context, const struct trace_samples *batch);
