// The first of the timeline's two walks over a recording. It learns enough to choose what the
// second keeps: how long calls are, how busy each thread is, and each function's slowest calls.
//
// A stretch is a call, or the part of one between two switches of stack. Both walks number the
// stretches from 1, in the order that they begin.
#pragma once

#include "analysis/walk/calls.h"
#include "base/memory.h"
#include "format/histogram.h"

struct survey_thread {
    uint64_t start, end; // of all that it did within the selection
    uint64_t stretches, events, waits;
};

struct ranked_call {
    uint64_t duration;
    uint64_t start, end;  // of its last stretch
    uint64_t first, last; // the numbers of that stretch, and of the last one inside it
    uint32_t thread, depth;
};

struct ranked_calls {
    struct ranked_call *items; // the slowest first
    size_t count;
};

struct survey {
    struct survey_thread *threads; // by the recording's thread
    struct survey_thread all;      // the sums, and the bounds
    struct ranked_calls *slowest;  // by the recording's function
    size_t function_count;
    size_t slowest_limit;
    uint64_t lengths[HISTOGRAM_BUCKETS]; // of the stretches
};

// Keeps up to `slowest_limit` calls of each function. Free the survey even if this fails.
bool survey_take(struct survey *survey, struct trace *trace, const struct selection *selection,
                 size_t slowest_limit, struct error *err);
void survey_free(struct survey *survey);

static inline bool survey_thread_active(const struct survey_thread *thread)
{
    return thread->stretches || thread->events;
}

// The least length that at most `count` stretches reach; 0 if there are no more than that.
uint64_t survey_threshold(const struct survey *survey, uint64_t count);

// How wide a thread's time slots are when `count` things of its own, out of `total`, get their
// share of `limit` slots. 0 if they all fit as they are.
uint64_t survey_slot(const struct survey_thread *thread, uint64_t count, uint64_t total,
                     uint64_t limit);
