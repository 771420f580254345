// Most events are plain entries and exits, which cursor_take_plain handles in a tight loop. Any
// other event, and any event at or after `careful_from`, comes here.
#include "analysis/walk/cursor.h"

#include <assert.h>
#include <stdlib.h>

#include "base/progress.h"

static struct call *innermost(const struct call_cursor *cursor)
{
    return &cursor->stack.items[cursor->stack.count - 1];
}

static void open_call(struct call_cursor *cursor, const struct trace_frame *frame)
{
    vector_reserve(&cursor->stack, cursor->stack.count + 1);
    struct call *call = &cursor->stack.items[cursor->stack.count++];
    cursor_fill_call(cursor, call, frame->function, frame->start, cursor->position.event);
    call->stalled -= frame->stalled;
    call->earlier = frame->earlier;
    call->argument = frame->argument;
    call->has_argument = frame->has_argument;
    call->resumed = frame->resumed;
    call->after_gap = frame->resumed && cursor->after_gap;
    if (cursor->in_range)
        cursor->hooks->open(cursor, call);
}

static void close_call(struct call_cursor *cursor, bool suspended, uint8_t exit_flags)
{
    assert(cursor->stack.count > 1);
    struct call *call = innermost(cursor);
    uint64_t time = cursor_time_in(cursor, call, cursor->now);
    call->end = MAX(cursor->now, call->start);
    call->stalled = call->end - call->start - time;
    call->duration = saturating_add(call->earlier, time);
    call->suspended = suspended;
    call->exit_flags = exit_flags;
    if (cursor->in_range)
        cursor->hooks->close(cursor, call);
    cursor->stack.count--;
}

// Cuts the open calls at the start of the time range, and shows them to the hooks.
static void enter_range(struct call_cursor *cursor)
{
    uint64_t from = cursor->filter->from;
    size_t count = cursor->stack.count;
    cursor->in_range = true;
    for (cursor->stack.count = 1; cursor->stack.count < count;) {
        struct call *call = &cursor->stack.items[cursor->stack.count++];
        if (call->start < from) {
            accumulate(&call->earlier, cursor_time_in(cursor, call, from));
            call->start = from;
            call->stalled = cursor->stalled;
            call->resumed = call->cut = true;
        }
        cursor->hooks->open(cursor, call);
    }
}

// Tells the hooks of the waits up to `until`, and passes over those from there to the present.
static void tell_waits(struct call_cursor *cursor, uint64_t until)
{
    for (; cursor->next_wait < cursor->waits.count; cursor->next_wait++) {
        const struct trace_wait *whole = &cursor->waits.items[cursor->next_wait];
        struct trace_wait wait = *whole;
        wait.start = MAX(wait.start, cursor->waits_told);
        wait.end = MIN(wait.end, until);
        if (wait.start < wait.end)
            cursor->hooks->wait(cursor, innermost(cursor), &wait);
        if (whole->end > cursor->now)
            break;
    }
    cursor->waits_told = MAX(cursor->waits_told, cursor->now);
}

// Moves the present to `time`, of which the last `stall` was spent waiting for the recorder.
static void pass_time(struct call_cursor *cursor, uint64_t time, uint64_t stall)
{
    const struct filter *filter = cursor->filter;
    cursor->now = MIN(time, filter->to);
    uint64_t stall_start = MIN(saturating_sub(time, stall), cursor->now);
    if (!cursor->in_range)
        cursor->stalled += saturating_sub(MIN(cursor->now, filter->from), stall_start);
    if (time < filter->from)
        return;
    if (!cursor->in_range)
        enter_range(cursor);
    tell_waits(cursor, stall_start);
    cursor->stalled += saturating_sub(cursor->now, MAX(stall_start, filter->from));
    cursor->past_range = time >= filter->to;
    while (cursor->past_range && cursor->stack.count > 1)
        close_call(cursor, true, 0);
}

// A call has at most one event for its entry and one for its result, but a damaged file may not.
static void take_values(struct call_cursor *cursor, const struct trace_event *event)
{
    struct call *call = innermost(cursor);
    vector_reserve(&cursor->values, cursor->stack.count);
    struct bytes *packed = &cursor->values.items[cursor->stack.count - 1];
    if (!call->has_values || !event->value || packed->size > UINT16_MAX)
        packed->size = 0;
    bytes_append(packed, event->data, event->size);
    call->values = (struct values){packed->data, packed->size};
    call->has_values = true;
}

static void take_event(struct call_cursor *cursor, const struct trace_event *event)
{
    pass_time(cursor, event->time, event->kind == EVENT_STALL ? event->value : 0);
    if (cursor->past_range)
        return;
    bool resumes = event->kind == EVENT_RESUME, inside = cursor->stack.count > 1;
    if (event->kind == EVENT_ENTER || resumes) {
        open_call(cursor, &(struct trace_frame){event->function, event->time,
                                                resumes ? event->value : 0, .resumed = resumes});
    } else if (event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) {
        if (inside)
            close_call(cursor, event->kind == EVENT_SUSPEND, event->flags);
    } else if (event->kind == EVENT_ARGUMENT) {
        innermost(cursor)->argument = event->value;
        innermost(cursor)->has_argument = true;
    } else if (event->kind == EVENT_JUMP) {
        innermost(cursor)->jumped = cursor->now;
        innermost(cursor)->has_jumped = true;
    } else if (event->kind == EVENT_VALUES) {
        take_values(cursor, event);
    } else if (cursor->in_range && cursor->hooks->instant) {
        cursor->hooks->instant(cursor, event);
    }
    cursor->after_gap = event->kind == EVENT_GAP ||
                        (cursor->after_gap &&
                         (resumes || event->kind == EVENT_ARGUMENT || event->kind == EVENT_VALUES));
}

static bool is_over(const struct call_cursor *cursor)
{
    return cursor->stopped || cursor->past_range;
}

static void plan_care(struct call_cursor *cursor)
{
    uint64_t time = cursor->filter->to;
    if (cursor->next_wait < cursor->waits.count)
        time = MIN(time, cursor->waits.items[cursor->next_wait].start);
    cursor->careful_from = cursor->in_range && !cursor->after_gap && !is_over(cursor) ? time : 0;
}

CURSOR_FAST_PATH(take_plain, cursor->hooks->open, cursor->hooks->close)

static bool take_events(void *context, const struct trace_event *events, size_t count)
{
    struct call_cursor *cursor = context;
    vector_reserve(&cursor->stack, cursor->stack.count + count);
    for (size_t i = 0; i < count && !is_over(cursor);) {
        size_t plain = (cursor->hooks->fast_path ?: take_plain)(cursor, events + i, count - i);
        cursor->position.event += (uint32_t)plain;
        i += plain;
        if (i == count || cursor->stopped)
            break;
        take_event(cursor, &events[i++]);
        cursor->position.event++;
        plan_care(cursor);
    }
    return !is_over(cursor);
}

// Only the first segment of a run needs its stack: a later one has what the one before left open.
static bool take_stack(void *context, const struct trace_segment *segment,
                       const struct trace_frame *frames, size_t depth)
{
    (void)segment;
    struct call_cursor *cursor = context;
    if (cursor->stack.count)
        return true;
    vector_push(&cursor->stack,
                (struct call){.depth = CALL_OUTSIDE, .node = cursor->root_node, .resumed = true});
    cursor->position.event = UINT32_MAX; // these calls began in earlier segments
    for (size_t i = 0; i < depth && frames[i].start < cursor->filter->to; i++)
        open_call(cursor, &frames[i]);
    cursor->position.event = 0;
    return true;
}

static bool take_wait(void *context, const struct trace_wait *wait)
{
    vector_push(&((struct call_cursor *)context)->waits, *wait);
    return true;
}

static bool read_step(struct call_cursor *cursor, size_t number, struct error *err)
{
    const struct segment_step *step = &cursor->steps->items[number];
    const struct trace_segment *segment = &cursor->trace->segments[step->segment];
    assert(segment->thread == cursor->thread);
    cursor->position = (struct call_position){.step = (uint32_t)number};
    cursor->waits.count = cursor->next_wait = cursor->careful_from = 0;
    cursor->waits_told = MAX(step->since, cursor->filter->from);
    if (cursor->hooks->wait && cursor->trace->has_waits &&
        !trace_read_waits(cursor->trace, cursor->thread, cursor->waits_told,
                          MIN(segment->end, cursor->filter->to), take_wait, cursor, err))
        return false;
    const struct trace_sink sink = {take_stack, take_events, cursor, cursor->hooks->run};
    if (!trace_read_segment(cursor->trace, step->segment, cursor->decoder, &sink, err))
        return false;
    // A segment can end with an event that the reader skips.
    if (!is_over(cursor) && cursor->stack.count > 1 && segment->end >= cursor->filter->to)
        pass_time(cursor, segment->end, 0);
    return true;
}

bool cursor_read(struct call_cursor *cursor, size_t first, size_t end, struct error *err)
{
    assert(first < end && end <= cursor->steps->count);
    if (!cursor->decoder)
        cursor->decoder = trace_decoder_new();
    cursor->thread = cursor->steps->items[first].thread;
    cursor->stack.count = cursor->stalled = 0;
    cursor->stopped = cursor->past_range = false;
    cursor->in_range = !cursor->filter->from;
    cursor->after_gap = !cursor->steps->items[first].since;
    for (size_t step = first; step < end && !is_over(cursor); step++) {
        if (!read_step(cursor, step, err))
            return false;
        progress_advance(1);
    }
    return true;
}

bool cursor_read_thread(struct call_cursor *cursor, uint32_t thread, struct error *err)
{
    const struct segment_steps *steps = cursor->steps;
    size_t first = COUNT_LEADING(i, steps->count,
                                 steps->items[i].thread != thread
                                     ? steps->items[i].thread < thread
                                     : cursor->trace->segments[steps->items[i].segment].end <
                                           cursor->filter->from);
    size_t end = first;
    while (end < steps->count && steps->items[end].thread == thread &&
           steps->items[end].since < cursor->filter->to)
        end++;
    return first == end || cursor_read(cursor, first, end, err);
}

void cursor_free(struct call_cursor *cursor)
{
    free(cursor->stack.items);
    free(cursor->waits.items);
    for (size_t i = 0; i < cursor->values.capacity; i++)
        bytes_free(&cursor->values.items[i]);
    free(cursor->values.items);
    trace_decoder_free(&cursor->decoder);
}
