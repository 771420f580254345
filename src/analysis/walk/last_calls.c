// Counts a thread's calls from ever further back until there are enough, then walks that part again
// and passes over the surplus.
#include "analysis/walk/last_calls.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

// Starting a walk costs a look at every thread, so more than this many share one walk.
enum { MOST_SEPARATE_THREADS = 1000 };

struct tail {
    struct trace *trace;
    const struct call_visitor *visitor;
    uint64_t wanted;
    uint32_t only;    // the thread, since its id may select others too; or TRACE_NONE
    uint64_t *counts; // by thread
    uint64_t *count;  // that of the thread being walked, or NULL if it is passed over
    bool showing, stopped;
};

#define FORWARD(tail, method, ...)                  \
    (!((tail)->stopped = (tail)->visitor->method && \
                         !(tail)->visitor->method((tail)->visitor->context, __VA_ARGS__)))

static bool choose_thread(void *context, uint32_t thread)
{
    struct tail *tail = context;
    tail->count = tail->only == TRACE_NONE || tail->only == thread ? &tail->counts[thread] : NULL;
    return true;
}

static bool count_call(void *context, const struct call *call)
{
    const struct tail *tail = context;
    if (tail->count)
        *tail->count += !call->resumed;
    return true;
}

static bool begin_thread(void *context, uint32_t thread)
{
    struct tail *tail = context;
    choose_thread(tail, thread);
    tail->showing = tail->count && *tail->count <= tail->wanted;
    return !tail->count || FORWARD(tail, begin_thread, thread);
}

static bool show_callers(struct tail *tail, const struct call *call)
{
    SCOPED(free_pointer) struct call *callers = xcalloc(call->depth, sizeof *callers);
    const struct call *outermost = call - call->depth;
    for (uint32_t i = 0; i < call->depth; i++) {
        callers[i] = outermost[i];
        callers[i].start = call->start;
        callers[i].resumed = true;
        if (!FORWARD(tail, enter, &callers[i]))
            return false;
    }
    return true;
}

static bool enter(void *context, const struct call *call)
{
    struct tail *tail = context;
    if (!tail->showing) {
        if (!tail->count || call->resumed || (*tail->count)-- > tail->wanted)
            return true;
        tail->showing = true;
        if (!show_callers(tail, call))
            return false;
    }
    return FORWARD(tail, enter, call);
}

static bool leave(void *context, const struct call *call)
{
    struct tail *tail = context;
    return !tail->showing || FORWARD(tail, leave, call);
}

static bool instant(void *context, const struct trace_event *event, uint32_t depth)
{
    struct tail *tail = context;
    return !tail->showing || FORWARD(tail, instant, event, depth);
}

static bool end_thread(void *context, uint32_t thread)
{
    struct tail *tail = context;
    return !tail->count || FORWARD(tail, end_thread, thread);
}

static bool count_calls(struct tail *tail, const struct selection *selection, struct error *err)
{
    const struct call_visitor counter = {choose_thread, count_call, .context = tail};
    return calls_walk(tail->trace, selection, &counter, err);
}

static bool show_calls(struct tail *tail, const struct selection *selection, struct error *err)
{
    const struct call_visitor shower = {begin_thread, enter, leave, instant, end_thread, tail};
    return calls_walk(tail->trace, selection, &shower, err);
}

// `steps` are those of one thread.
static bool walk_thread(struct tail *tail, struct selection selection,
                        const struct segment_step *steps, size_t count, struct error *err)
{
    tail->only = steps[0].thread;
    char tid[16];
    snprintf(tid, sizeof tid, "%u", tail->trace->threads[tail->only].tid);
    selection.threads = (const char *const[]){tid};
    selection.thread_count = 1;
    uint64_t from = selection.from;
    for (size_t back = 1;; back *= 4) {
        selection.from = back < count ? MAX(from, steps[count - back].since + 1) : from;
        tail->counts[tail->only] = 0;
        if (!count_calls(tail, &selection, err))
            return false;
        if (back >= count || tail->counts[tail->only] > tail->wanted)
            return show_calls(tail, &selection, err);
    }
}

bool calls_walk_last(struct trace *trace, const struct selection *selection, uint64_t count,
                     const struct call_visitor *visitor, struct error *err)
{
    SCOPED(free_pointer) uint64_t *counts = xcalloc(trace->thread_count, sizeof *counts);
    struct tail tail = {trace, visitor, count, TRACE_NONE, .counts = counts};
    if (!trace_has_events(trace) || trace->thread_count > MOST_SEPARATE_THREADS)
        return count_calls(&tail, selection, err) && show_calls(&tail, selection, err);

    SCOPED(filter_free) struct filter filter = {0};
    if (!filter_init(&filter, trace, selection, err))
        return false;
    SCOPED(steps_free) struct segment_steps steps = filter_segments(&filter, trace);
    for (size_t first = 0, end; first < steps.count && !tail.stopped; first = end) {
        end = steps_thread_end(&steps, first);
        if (!walk_thread(&tail, *selection, steps.items + first, end - first, err))
            return false;
    }
    return true;
}
