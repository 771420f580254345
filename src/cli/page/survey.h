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
    uint64_t last; // the number of its last stretch
};

struct ranked_call {
    uint64_t duration;
    uint64_t start, end;  // of its last stretch
    uint64_t first, last; // the numbers of that stretch, and of the last one inside it
    uint32_t thread;
    bool at_least;
};

// As in `slowest`, a call inside another of its function is part of the outer one.
struct ranked_calls {
    struct ranked_call *items; // the slowest first
    size_t count;
    uint32_t open; // calls of the function, during the walk
};

struct survey {
    struct survey_thread *threads; // by the recording's thread
    struct survey_thread all;      // the sums, and the bounds
    struct ranked_calls *slowest;  // by the recording's function
    size_t function_count;
    size_t slowest_limit;
    uint64_t lengths[HISTOGRAM_BUCKETS]; // of the stretches
};

// The duration that the page shows for a stretch. As in a profile, a call that the start of the
// time range cuts has only its part within.
static inline uint64_t shown_duration(const struct call *call)
{
    return call->cut ? call_time(call) : call->duration;
}

// Whether the whole call took longer, or may have.
static inline bool is_open_ended(const struct call *call)
{
    return call->cut || call->suspended || (call->resumed && !call->earlier) ||
           call->exit_flags & EXIT_UNFINISHED;
}

// Keeps up to `slowest_limit` calls of each function. Free the survey even if this fails.
bool survey_take(struct survey *survey, struct trace *trace, const struct selection *selection,
                 size_t slowest_limit, struct error *err);
void survey_free(struct survey *survey);

static inline bool survey_thread_active(const struct survey_thread *thread)
{
    return thread->stretches || thread->events;
}

// The least length that at most `count` of a histogram's reach; 0 if there are no more than that.
uint64_t lengths_threshold(const uint64_t *lengths, uint64_t count);

// How wide a thread's time slots are when `count` things of its own, out of `total`, get their
// share of `limit` slots. 0 if they all fit as they are.
uint64_t survey_slot(const struct survey_thread *thread, uint64_t count, uint64_t total,
                     uint64_t limit);
