// A call is announced late: when it or a callee ends, or an instant falls in it. By then its
// argument is known, and whether it is long enough and reaches into the time range. Until then
// the instants inside it wait, so the visitor sees everything in order.
#include "analysis/walk/calls.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/progress.h"

struct held_instant {
    struct trace_event event; // with its own copy of `data`
    uint32_t depth;
};

struct walk {
    struct call_cursor cursor;
    const struct call_visitor *visitor;
    bool begun;
    bool hiding;        // the visitor sees nothing until the call after the hidden ones
    uint64_t hidden;    // how many more calls to pass over
    uint32_t announced; // how many of the open selected calls the visitor has seen
    VECTOR(struct held_instant) held; // depths never fall from one to the next
    size_t released;
};

#define VISIT(walk, method, ...)                                                     \
    do {                                                                             \
        if (!(walk)->cursor.stopped && !(walk)->hiding && (walk)->visitor->method && \
            !(walk)->visitor->method((walk)->visitor->context, __VA_ARGS__))         \
            cursor_stop(&(walk)->cursor);                                            \
    } while (0)

static void begin_thread(struct walk *walk)
{
    if (!walk->begun)
        VISIT(walk, begin_thread, walk->cursor.thread);
    walk->begun = !walk->hiding;
}

// Hands over the instants whose callers have all been announced.
static void release_instants(struct walk *walk)
{
    for (; walk->released < walk->held.count; walk->released++) {
        struct held_instant *held = &walk->held.items[walk->released];
        if (held->depth > walk->announced)
            return;
        begin_thread(walk);
        VISIT(walk, instant, &held->event, held->depth);
        free((void *)held->event.data);
    }
    walk->released = walk->held.count = 0;
}

// Ends the hiding with the callers of `call`, as if they were resumed where it starts.
static COLD void show_callers(struct walk *walk, const struct call *call)
{
    SCOPED(free_pointer) struct call *callers = xcalloc(call->depth, sizeof *callers);
    walk->hiding = false;
    begin_thread(walk);
    for (uint32_t i = 0; i < call->depth; i++) {
        callers[i] = (call - call->depth)[i];
        callers[i].start = call->start;
        callers[i].resumed = true;
        VISIT(walk, enter, &callers[i]);
    }
}

static void announce(struct walk *walk, const struct call *call)
{
    assert(call->depth == walk->announced);
    if (unlikely(walk->hiding) && !call->resumed && !walk->hidden--)
        show_callers(walk, call);
    begin_thread(walk);
    VISIT(walk, enter, call);
    walk->announced++;
    if (walk->held.count)
        release_instants(walk);
}

static void open_call(struct call_cursor *cursor, struct call *call)
{
    (void)cursor;
    call->callees = call->blocked = call->runnable = 0;
}

static void close_call(struct call_cursor *cursor, struct call *call)
{
    struct walk *walk = (struct walk *)cursor;
    uint32_t depth = call->depth;
    call[-1].blocked += call->blocked;
    call[-1].runnable += call->runnable;
    if (!cursor_selects(cursor, call))
        return;
    bool in_range = !call->cut || call->end > call->start;
    if (depth < walk->announced || (in_range && call->duration >= cursor->filter->min_time)) {
        while (walk->announced <= depth)
            announce(walk, call - depth + walk->announced);
        call->callees = MIN(call->callees, call_time(call));
        call[-1].callees += call_time(call);
        VISIT(walk, leave, call);
        walk->announced--;
    }
    if (!walk->held.count)
        return;
    for (size_t i = walk->held.count; i > walk->released && walk->held.items[i - 1].depth > depth;)
        walk->held.items[--i].depth = depth;
    release_instants(walk);
}

static void add_instant(struct call_cursor *cursor, const struct trace_event *event)
{
    struct walk *walk = (struct walk *)cursor;
    const struct call *innermost = &cursor->stack.items[cursor->stack.count - 1];
    uint32_t levels = innermost->depth + 1, depth = MIN(levels, cursor->filter->max_depth);
    if (!walk->visitor->instant ||
        (cursor->filter->functions && !depth && event->kind != EVENT_GAP))
        return;
    while (walk->announced < depth) {
        const struct call *call = innermost + 1 - levels + walk->announced;
        if (saturating_add(call->earlier, cursor_time_in(cursor, call, cursor->now)) <
            cursor->filter->min_time)
            break;
        announce(walk, call);
    }
    struct held_instant held = {*event, depth};
    uint8_t *data = xcalloc(event->size + 1, 1);
    held.event.data = event->size ? memcpy(data, event->data, event->size) : data;
    vector_push(&walk->held, held);
    release_instants(walk);
}

static void add_wait(struct call_cursor *cursor, struct call *call, const struct trace_wait *wait)
{
    (void)cursor;
    *(wait->runnable ? &call->runnable : &call->blocked) += wait->end - wait->start;
}

CURSOR_FAST_PATH(fast_path, open_call, close_call)

static bool walk_thread(struct walk *walk, uint32_t thread, uint64_t hidden, struct error *err)
{
    walk->begun = false;
    walk->announced = 0;
    walk->hiding = hidden;
    walk->hidden = hidden;
    if (!cursor_read_thread(&walk->cursor, thread, err))
        return false;
    if (walk->begun)
        VISIT(walk, end_thread, thread);
    return true;
}

// Counts the calls in ever more of the thread's last steps until there are enough. Then it walks
// those steps again, and hides the surplus.
static bool walk_last_calls(struct walk *walk, struct filter *filter, size_t first, size_t end,
                            uint64_t wanted, struct error *err)
{
    const struct segment_step *steps = walk->cursor.steps->items;
    uint64_t from = filter->from, found = 0;
    bool ok = true, all = false;
    for (size_t back = 1; ok && !all && found <= wanted; back *= 4) {
        all = back >= end - first;
        filter->from = all ? from : MAX(from, steps[end - back].since + 1);
        ok = walk_thread(walk, steps[first].thread, UINT64_MAX, err);
        found = UINT64_MAX - walk->hidden;
    }
    ok = ok && walk_thread(walk, steps[first].thread, saturating_sub(found, wanted), err);
    filter->from = from;
    return ok;
}

bool calls_walk(struct trace *trace, const struct selection *selection,
                const struct call_visitor *visitor, struct error *err)
{
    static const struct cursor_hooks hooks = {open_call, close_call, add_wait, add_instant,
                                              .fast_path = fast_path};
    if (!trace_has_events(trace))
        return error_set(err, ERR_DATA,
                         "%s was recorded in %s mode, which keeps no single calls; record with "
                         "--mode trace or --mode flight",
                         trace->path, mode_name(trace->mode));
    SCOPED(filter_free) struct filter filter = {0};
    if (!filter_init(&filter, trace, selection, err))
        return false;
    SCOPED(steps_free) struct segment_steps steps = filter_segments(&filter, trace);
    struct walk walk = {{trace, &filter, &steps, .hooks = &hooks}, .visitor = visitor};
    bool ok = true;
    progress_begin("Reading", steps.count);
    for (size_t first = 0, end; ok && first < steps.count && !walk.cursor.stopped; first = end) {
        end = steps_thread_end(&steps, first);
        ok = selection && selection->last_calls
                 ? walk_last_calls(&walk, &filter, first, end, selection->last_calls, err)
                 : walk_thread(&walk, steps.items[first].thread, 0, err);
    }
    progress_end();
    while (walk.released < walk.held.count)
        free((void *)walk.held.items[walk.released++].event.data);
    free(walk.held.items);
    cursor_free(&walk.cursor);
    return ok;
}
