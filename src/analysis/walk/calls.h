// Walks the calls of a trace or flight recording in order, one thread after another, with times as
// measured. It keeps the stack, applies a selection, and reads only the segments that it needs.
#pragma once

#include "analysis/walk/selection.h"

struct call {
    uint32_t function;
    uint32_t depth;    // among the selected calls, from 0
    uint64_t start;    // of this stretch on the timeline
    uint64_t end;      // known in `leave`, as the fields below are
    uint64_t duration; // of the whole call so far: with earlier stretches, and without stalls
    uint64_t stalled;  // the part of this stretch spent waiting for the recorder
    uint64_t callees;  // time in selected direct callees during this stretch, without stalls
    uint64_t argument; // known in `enter` too
    bool has_argument;
    bool resumed;   // no call began here: see EVENT_RESUME; or the selection cut its start
    bool suspended; // the call does not end here: see EVENT_SUSPEND; or the selection cut its end
    uint8_t exit_flags;
};

// Every function may be NULL, and returns false to stop the walk, which is no error. `call` is the
// last of an array that holds its selected callers: call[-1] exists when call->depth > 0. A thread
// in which nothing is selected is not begun.
struct call_visitor {
    bool (*begin_thread)(void *context, uint32_t thread);
    bool (*enter)(void *context, const struct call *call);
    bool (*leave)(void *context, const struct call *call);
    // MARK, CUSTOM, TYPED, STALL and GAP, with the number of selected calls that are open.
    bool (*instant)(void *context, const struct trace_event *event, uint32_t depth);
    bool (*end_thread)(void *context, uint32_t thread);
    void *context;
};

// `selection` may be NULL. A thread or function pattern that matches nothing is an error that
// offers near names.
bool calls_walk(struct trace *trace, const struct selection *selection,
                const struct call_visitor *visitor, struct error *err);
