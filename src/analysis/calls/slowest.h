// The slowest calls of some functions in a trace or flight recording, and where each spent more
// time than a typical call does. Times are as measured.
//
// A call inside another of the same functions, as in recursion, is part of the outer one. Memory
// grows with the calls that are asked for.
#pragma once

#include "analysis/calls/groups.h"
#include "analysis/calls/wait_chain.h"
#include "base/memory.h"

struct off_processor {
    uint64_t runnable, blocked;
};

// A path below a slow call. Typical figures are means over the calls that stand for a typical one.
struct slow_callee {
    uint32_t parent; // index among the call's callees; TRACE_NONE for the call itself
    uint32_t function;
    uint32_t depth;
    uint64_t calls, total, self;
    struct off_processor off, self_off;
    double typical_calls;
    uint64_t typical_total, typical_self;
    struct off_processor typical_self_off;
    bool is_sampled;  // its time comes from `samples`, and its calls are unknown
    uint64_t samples; // in it, and in the sampled paths beneath it
    // A library is never the cause: its time counts for the function that called it. `owner` is
    // that path while the rows are being made, and `owned_excess` the extra self time of all that
    // it owns.
    uint32_t owner;
    uint64_t owned_excess;
};

enum thread_state { STATE_UNKNOWN, STATE_RUNNING, STATE_RUNNABLE, STATE_BLOCKED, THREAD_STATES };

// Where most of the time went that a call took above a typical one.
struct slow_cause {
    enum thread_state state;
    uint64_t time; // the extra time in that state; 0 if the call was no slower
    // The function with most of that, and all of its extra self time. TRACE_NONE if that is under a
    // quarter of the call's.
    uint32_t function;
    uint64_t function_time;
    // Most of the extra time has no events. `function` is then the innermost callee that was open
    // for most of it, and the time may be in its callees; or TRACE_NONE.
    bool unseen;
};

struct slow_call {
    uint32_t function, thread;
    uint64_t start, end;
    uint64_t duration; // without time spent waiting for the recorder, or as a suspended fiber
    uint64_t unseen;   // the leading part of `duration` for which there are no events
    uint64_t argument;
    struct values values; // its own copy, in the calls of the result
    struct off_processor off;
    bool has_argument, has_off, has_typical;
    bool knows_start; // if not, `start` is when it was last resumed
    bool partial;     // it began an unknown time before `start`, so `duration` is too low
    bool triggered;
    bool has_events; // false for a trigger whose history is gone
    uint8_t exit_flags;
    uint32_t caller; // the innermost, in `callers`; or TRACE_NONE
    // In `callees`: the call itself, then depth first the paths that hold a twentieth or more of
    // what it took above a typical call, the greatest excess first.
    size_t first_callee, callee_count;
    struct call_position position;
    struct slow_cause cause;
    bool has_waits;               // they were looked for
    struct explained_wait *waits; // a list, longest first
};

struct slow_function {
    struct profile_function durations; // of the whole calls: `calls`, `max` and the buckets
    uint64_t typical;
    bool has_typical; // it takes two whole calls
};

struct slow_calls {
    VECTOR(struct slow_call);
};

struct slowest {
    struct slow_calls calls; // the slowest first
    VECTOR(struct slow_callee) callees;
    struct call_tree callers;
    VECTOR(struct slow_function) functions; // those that were called
    uint64_t found;                         // how many calls there were to choose from
    uint64_t nested;                        // calls inside those
    struct call_groups groups;              // for `by` or `tail`
    struct pool strings;
};

struct slowest_query {
    // It has the functions. Its time range chooses the calls that overlap it, and cuts none.
    struct selection selection;
    size_t limit;   // how many calls to keep; 0 is all
    const char *by; // groups all whole calls by the captured value of this name; or NULL
    double tail;    // keeps this percentage of the calls instead, and groups them by cause; or 0
    bool triggered; // chooses only among the calls that tripped a trigger
};

// Free the result even if this fails.
bool slowest_find(struct slowest *result, struct trace *trace, const struct slowest_query *query,
                  struct error *err);
void slowest_free(struct slowest *result);
