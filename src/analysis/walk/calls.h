// Walks the calls of a trace or flight recording in order, one thread after another, with times as
// measured. It runs a call cursor, and shows the visitor only the calls that a selection keeps.
#pragma once

#include "analysis/walk/cursor.h"

// Every function may be NULL, and returns false to stop the walk, which is no error. `call` is the
// last of an array that holds its selected callers: call[-1] exists when call->depth > 0. A thread
// in which nothing is selected is not begun. A call's argument is known in `enter` already.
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
