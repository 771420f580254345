// The part of a recording that a command looks at. Zero selects everything.
#pragma once

#include "trace/reader.h"

struct selection {
    const char *const *threads; // tids, or globs on thread names
    size_t thread_count;
    const char *const *functions; // patterns: their calls, with all that those call
    size_t function_count;
    uint64_t from, to;  // nanoseconds; `to` 0 is the end. Calls that straddle a bound are cut.
    uint32_t max_depth; // 1 keeps the roots alone; 0 is no limit
    uint64_t min_time;  // leaves out shorter calls
    // For calls_walk: skips each thread's early segments, but keeps at least this many events.
    uint64_t last_events;
    // For calls_walk: only this many of each thread's calls, from its end. The calls that are open
    // there come first, as resumed. 0 is all.
    uint64_t last_calls;
    uint32_t run; // only the threads of this run, counted from 1; 0 is all
};

// A selection with its patterns looked up in one trace.
struct filter {
    bool *threads, *functions; // by number; NULL selects all
    uint64_t from, to;         // `to` is the first time that is left out
    uint32_t max_depth;
    uint64_t min_time, last_events;
};

// `selection` may be NULL. A pattern that matches nothing is an error that offers what there is.
// Free the filter even then.
bool filter_init(struct filter *filter, const struct trace *trace,
                 const struct selection *selection, struct error *err);
void filter_free(struct filter *filter);

// Which of the trace's functions match any of the patterns, as an array that the caller frees.
// NULL, with an error that offers near names, if one of them matches nothing.
bool *match_functions(const struct trace *trace, const char *const *patterns, size_t count,
                      struct error *err);

// The depth of a call among the selected functions' calls, from 0, given its caller's. UINT32_MAX
// is outside them all. A call is selected if its depth is less than `max_depth`.
static inline uint32_t filter_depth(const struct filter *filter, uint32_t caller_depth,
                                    uint32_t function)
{
    bool inside = caller_depth != UINT32_MAX || !filter->functions || filter->functions[function];
    return caller_depth + inside;
}

struct segment_step {
    size_t segment;
    uint32_t thread;
    uint64_t since; // where the thread's previous segment ended, or 0
};

struct segment_steps {
    struct segment_step *items;
    size_t count;
};

// The segments that have to be read, by rising thread and in time order.
struct segment_steps filter_segments(const struct filter *filter, const struct trace *trace);
// The step after the last one of the thread that step `first` belongs to.
size_t steps_thread_end(const struct segment_steps *steps, size_t first);
void steps_free(struct segment_steps *steps);
