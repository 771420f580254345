// Copies a recording's events, waits and triggers to their place on the merge's timeline.
//
// A period suspends the calls that are open at its end, and the next resumes them. Each such pair
// is left out, so that the joined periods read as one recording would.
#include "analysis/merge/state.h"
#include "analysis/walk/saturate.h"

struct copy {
    const struct merge_input *input;
    uint32_t thread; // the merge's number
    uint64_t calls;
};

static uint64_t shifted(const struct copy *copy, uint64_t time)
{
    return saturating_add(time, copy->input->offset);
}

static void write_held(struct merged_thread *thread)
{
    for (size_t i = 0; i < thread->held.count; i++)
        trace_stream_add(thread->stream, &thread->held.items[i]);
    thread->held.count = 0;
}

// Takes the events that may cancel out at the start or the end of a period.
static bool hold_back(const struct merge_input *input, struct merged_thread *thread,
                      const struct trace_event *event)
{
    bool at_start = event->time == input->offset;
    if (event->kind == EVENT_SUSPEND && !at_start) {
        vector_push(&thread->held, *event);
        return true;
    }
    if (!at_start || !thread->held.count)
        return false;
    const struct trace_event *outermost = &thread->held.items[thread->held.count - 1];
    bool cancels = event->kind == EVENT_RESUME && event->function == outermost->function &&
                   event->time <= saturating_add(outermost->time, CLOCK_SLACK_NS);
    thread->held.count -= cancels;
    // A resumed call repeats what was captured at its entry.
    return cancels || event->kind == EVENT_ARGUMENT || event->kind == EVENT_VALUES;
}

static bool copy_events(void *context, const struct trace_event *events, size_t count)
{
    struct copy *copy = context;
    struct merge *merge = copy->input->merge;
    struct merged_thread *thread = &merge->threads.items[copy->thread];
    if (!thread->stream)
        thread->stream = trace_stream_open(merge->writer, copy->thread);
    for (size_t i = 0; i < count; i++) {
        struct trace_event event = events[i];
        event.time = shifted(copy, event.time);
        if (event.kind == EVENT_ENTER || event.kind == EVENT_RESUME || event.kind == EVENT_SUSPEND)
            event.function = copy->input->functions[event.function];
        copy->calls += event.kind == EVENT_ENTER;
        if (copy->input->trace->period && hold_back(copy->input, thread, &event))
            continue;
        write_held(thread);
        trace_stream_add(thread->stream, &event);
    }
    return true;
}

static bool copy_wait(void *context, const struct trace_wait *wait)
{
    const struct copy *copy = context;
    trace_writer_wait(
        copy->input->merge->writer, copy->thread,
        &(struct trace_wait){shifted(copy, wait->start), shifted(copy, wait->end), wait->runnable});
    return true;
}

static bool copy_blocking(void *context, const struct trace_blocking *old)
{
    const struct copy *copy = context;
    struct trace_blocking blocking = *old;
    blocking.start = shifted(copy, old->start);
    blocking.end = shifted(copy, old->end);
    blocking.woken = old->woken ? shifted(copy, old->woken) : 0;
    trace_writer_blocking(copy->input->merge->writer, copy->thread, &blocking);
    return true;
}

void merge_close_stream(struct merged_thread *thread)
{
    if (!thread->stream)
        return;
    write_held(thread);
    trace_stream_close(thread->stream, thread->row.end);
    thread->stream = NULL;
}

// An open stream holds buffers, so only those stay open that the next period may go on with.
static void close_streams(const struct merge_input *input)
{
    const struct trace *trace = input->trace;
    for (size_t i = 0; i < trace->thread_count; i++) {
        struct merged_thread *thread = &input->merge->threads.items[input->threads[i]];
        if (!trace->period || trace->threads[i].end < trace->duration)
            merge_close_stream(thread);
    }
}

bool merge_add_events(struct merge_input *input, uint64_t *calls, struct error *err)
{
    struct trace *trace = input->trace;
    struct trace_writer *writer = input->merge->writer;
    struct copy copy = {.input = input};
    SCOPED(trace_decoder_free) struct trace_decoder *decoder = trace_decoder_new();
    for (size_t i = 0; i < trace->segment_count; i++) {
        copy.thread = input->threads[trace->segments[i].thread];
        if (!trace_read_segment(trace, i, decoder,
                                &(struct trace_sink){NULL, copy_events, .context = &copy}, err))
            return false;
    }
    for (uint32_t i = 0; i < trace->thread_count; i++) {
        copy.thread = input->threads[i];
        if (!trace_read_waits(trace, i, 0, UINT64_MAX, copy_wait, &copy, err) ||
            !trace_read_blocking(trace, i, 0, UINT64_MAX, copy_blocking, &copy, err))
            return false;
    }
    for (size_t i = 0; i < trace->trigger_count; i++) {
        struct trace_trigger trigger = trace->triggers[i];
        trigger.function = input->functions[trigger.function];
        trigger.thread = input->threads[trigger.thread];
        trigger.start = shifted(&copy, trigger.start);
        trigger.end = shifted(&copy, trigger.end);
        trace_writer_trigger(writer, &trigger);
    }
    if (trace->has_waits)
        trace_writer_has_waits(writer, true);
    if (trace->has_blocking)
        trace_writer_has_blocking(writer);
    close_streams(input);
    *calls = copy.calls;
    return true;
}
