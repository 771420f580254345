// A call is announced late: when it or a callee ends, or an instant falls in it. By then its
// argument is known, and whether it is long enough and reaches into the time range. Until then
// the instants inside it wait, so the visitor sees everything in order.
#include "analysis/walk/calls.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/profile/notices.h"
#include "analysis/walk/saturate.h"
#include "base/memory.h"
#include "base/progress.h"

struct stalls {
    uint64_t all, in_range;
};

// What a selected call needs besides what the visitor sees.
struct origin {
    uint64_t start, earlier;
    struct stalls stalls; // the thread's, as the stretch began
};

struct held_instant {
    struct trace_event event; // with its own copy of `data`
    size_t depth;
};

struct walk {
    const struct call_visitor *visitor;
    struct filter filter;
    uint32_t thread;
    bool has_stack, begun, past_range, stopped;
    uint64_t now;
    struct stalls stalls;

    VECTOR(struct call) calls; // the selected ones that are open
    VECTOR(struct origin) origins;
    size_t announced; // of `calls`
    size_t too_deep;  // open frames inside the last of `calls`

    VECTOR(struct held_instant) held; // depths never fall from one to the next
    size_t released;
};

#define VISIT(walk, method, ...)                        \
    ((walk)->stopped =                                  \
         (walk)->stopped || ((walk)->visitor->method && \
                             !(walk)->visitor->method((walk)->visitor->context, __VA_ARGS__)))

static void begin_thread(struct walk *walk)
{
    if (!walk->begun)
        VISIT(walk, begin_thread, walk->thread);
    walk->begun = true;
}

// Hands over the instants whose callers have all been announced.
static void release_instants(struct walk *walk)
{
    for (; walk->released < walk->held.count; walk->released++) {
        struct held_instant *held = &walk->held.items[walk->released];
        if (held->depth > walk->announced)
            return;
        begin_thread(walk);
        VISIT(walk, instant, &held->event, (uint32_t)held->depth);
        free((void *)held->event.data);
    }
    walk->released = walk->held.count = 0;
}

static void announce(struct walk *walk, size_t count)
{
    while (walk->announced < count) {
        begin_thread(walk);
        VISIT(walk, enter, &walk->calls.items[walk->announced]);
        walk->announced++;
        if (walk->held.count)
            release_instants(walk);
    }
}

static void open_frame(struct walk *walk, const struct trace_frame *frame)
{
    uint32_t depth = (uint32_t)walk->calls.count;
    uint32_t level = filter_level(&walk->filter, depth, frame->function);
    if (!filter_keeps_level(&walk->filter, level)) {
        walk->too_deep += level > 0;
        return;
    }
    struct stalls stalls = {walk->stalls.all - frame->stalled, walk->stalls.in_range};
    vector_push(&walk->origins, (struct origin){frame->start, frame->earlier, stalls});
    vector_push(&walk->calls, (struct call){
                                  .function = frame->function,
                                  .depth = depth,
                                  .start = MAX(frame->start, walk->filter.from),
                                  .argument = frame->argument,
                                  .has_argument = frame->has_argument,
                                  .resumed = frame->resumed || frame->start < walk->filter.from,
                              });
}

static uint64_t duration_so_far(const struct walk *walk, size_t depth)
{
    const struct origin *origin = &walk->origins.items[depth];
    uint64_t elapsed = saturating_sub(walk->now, origin->start);
    return saturating_add(origin->earlier,
                          saturating_sub(elapsed, walk->stalls.all - origin->stalls.all));
}

static void leave(struct walk *walk, struct call *call, bool suspended, uint8_t flags)
{
    announce(walk, call->depth + 1);
    call->end = MAX(walk->now, call->start);
    call->duration = duration_so_far(walk, call->depth);
    call->stalled = MIN(walk->stalls.in_range - walk->origins.items[call->depth].stalls.in_range,
                        call->end - call->start);
    call->suspended = suspended;
    call->exit_flags = flags;
    uint64_t time = call->end - call->start - call->stalled;
    call->callees = MIN(call->callees, time);
    if (call->depth)
        call[-1].callees += time;
    VISIT(walk, leave, call);
    walk->announced--;
}

static void close_frame(struct walk *walk, bool suspended, uint8_t flags)
{
    if (walk->too_deep || !walk->calls.count) {
        walk->too_deep -= walk->too_deep > 0;
        return;
    }
    size_t depth = walk->calls.count - 1;
    bool in_range =
        walk->now > walk->filter.from || walk->origins.items[depth].start >= walk->filter.from;
    if (depth < walk->announced ||
        (in_range && duration_so_far(walk, depth) >= walk->filter.min_time))
        leave(walk, &walk->calls.items[depth], suspended, flags);
    walk->calls.count = walk->origins.count = depth;
    if (walk->held.count) {
        for (size_t i = walk->held.count;
             i > walk->released && walk->held.items[i - 1].depth > depth; i--)
            walk->held.items[i - 1].depth = depth;
        release_instants(walk);
    }
}

static void add_instant(struct walk *walk, const struct trace_event *event)
{
    size_t depth = walk->calls.count;
    bool outside = walk->filter.functions && !depth && event->kind != EVENT_GAP;
    if (!walk->visitor->instant || event->time < walk->filter.from || outside)
        return;
    size_t long_enough = walk->announced;
    while (long_enough < depth && duration_so_far(walk, long_enough) >= walk->filter.min_time)
        long_enough++;
    announce(walk, long_enough);

    struct held_instant held = {*event, depth};
    uint8_t *data = xcalloc(event->size + 1, 1);
    if (event->size)
        memcpy(data, event->data, event->size);
    held.event.data = data;
    vector_push(&walk->held, held);
    release_instants(walk);
}

static void add_stall(struct walk *walk, const struct trace_event *event)
{
    uint64_t start = saturating_sub(event->time, event->value);
    walk->stalls.all += saturating_sub(walk->now, start);
    walk->stalls.in_range += saturating_sub(walk->now, MAX(start, walk->filter.from));
}

static void take_event(struct walk *walk, const struct trace_event *event)
{
    walk->now = MIN(event->time, walk->filter.to);
    if (event->kind == EVENT_STALL)
        add_stall(walk, event);
    walk->past_range = event->time >= walk->filter.to;
    if (walk->past_range)
        return;
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME: {
        bool resumed = event->kind == EVENT_RESUME;
        open_frame(walk, &(struct trace_frame){event->function, event->time,
                                               resumed ? event->value : 0, .resumed = resumed});
        break;
    }
    case EVENT_EXIT:
    case EVENT_SUSPEND:
        close_frame(walk, event->kind == EVENT_SUSPEND, event->flags);
        break;
    case EVENT_ARGUMENT:
        if (walk->calls.count && !walk->too_deep) {
            walk->calls.items[walk->calls.count - 1].argument = event->value;
            walk->calls.items[walk->calls.count - 1].has_argument = true;
        }
        break;
    default:
        add_instant(walk, event);
    }
}

static bool take_events(void *context, const struct trace_event *events, size_t count)
{
    struct walk *walk = context;
    for (size_t i = 0; i < count && !walk->stopped && !walk->past_range; i++)
        take_event(walk, &events[i]);
    return !walk->stopped && !walk->past_range;
}

static bool take_stack(void *context, const struct trace_segment *segment,
                       const struct trace_frame *frames, size_t depth)
{
    (void)segment;
    struct walk *walk = context;
    for (size_t i = 0; !walk->has_stack && i < depth && frames[i].start < walk->filter.to; i++)
        open_frame(walk, &frames[i]);
    walk->has_stack = true;
    return true;
}

static void end_thread(struct walk *walk)
{
    walk->too_deep = 0;
    while (walk->calls.count)
        close_frame(walk, walk->past_range, walk->past_range ? 0 : EXIT_UNFINISHED);
    if (walk->begun)
        VISIT(walk, end_thread, walk->thread);
    walk->has_stack = walk->begun = walk->past_range = false;
}

static bool walk_segments(struct walk *walk, struct trace *trace, struct error *err)
{
    size_t count;
    SCOPED(free_pointer) struct segment_step *steps = filter_segments(&walk->filter, trace, &count);
    SCOPED(trace_decoder_free) struct trace_decoder *decoder = trace_decoder_new();
    const struct trace_sink sink = {take_stack, take_events, walk};
    bool ok = true;
    progress_begin("Reading", count);
    for (size_t i = 0; i < count && !walk->stopped; i++) {
        uint32_t thread = trace->segments[steps[i].segment].thread;
        if (thread != walk->thread)
            end_thread(walk);
        walk->thread = thread;
        ok = walk->past_range || trace_read_segment(trace, steps[i].segment, decoder, &sink, err);
        walk->stopped |= !ok;
        progress_advance(1);
    }
    end_thread(walk);
    progress_end();
    return ok;
}

bool calls_walk(struct trace *trace, const struct selection *selection,
                const struct call_visitor *visitor, struct error *err)
{
    if (!trace_has_events(trace))
        return error_set(err, ERR_DATA,
                         "%s was recorded in %s mode, which keeps no single calls; record with "
                         "--mode trace or --mode flight",
                         trace->path, mode_name(trace->mode));
    struct walk walk = {.visitor = visitor};
    bool ok = filter_init(&walk.filter, trace, selection, err) && walk_segments(&walk, trace, err);
    filter_free(&walk.filter);
    free(walk.calls.items);
    free(walk.origins.items);
    free(walk.held.items);
    return ok;
}
