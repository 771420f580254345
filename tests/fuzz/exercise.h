// Reads all of an open trace as the commands do, and checks what trace/reader.h promises.
#pragma once

#include "analysis/profile/profile.h"
#include "analysis/walk/calls.h"
#include "format/histogram.h"
#include "fuzz.h"

// A few bytes may rightly hold a million events, which would only slow the search.
enum { MOST_EVENTS_EXERCISED = 100000 };

struct exercise {
    const struct trace *trace;
    VECTOR(uint32_t) stack;
    uint64_t time, end, text;
};

static inline bool exercise_begin(void *context, const struct trace_segment *segment,
                                  const struct trace_frame *frames, size_t depth)
{
    struct exercise *exercise = context;
    exercise->stack.count = 0;
    exercise->time = segment->start;
    exercise->end = segment->end;
    for (size_t i = 0; i < depth; i++) {
        REQUIRE(frames[i].function < exercise->trace->function_count);
        REQUIRE(frames[i].start <= segment->start);
        vector_push(&exercise->stack, frames[i].function);
    }
    return true;
}

static inline bool exercise_events(void *context, const struct trace_event *events, size_t count)
{
    struct exercise *exercise = context;
    for (const struct trace_event *event = events; event < events + count; event++) {
        REQUIRE(event->time >= exercise->time && event->time <= exercise->end);
        exercise->time = event->time;
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
            REQUIRE(event->function < exercise->trace->function_count);
            vector_push(&exercise->stack, event->function);
        } else if (event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) {
            REQUIRE(exercise->stack.count);
            REQUIRE(exercise->stack.items[--exercise->stack.count] == event->function);
        }
        REQUIRE(event->kind != EVENT_GAP || !exercise->stack.count);
        for (size_t i = 0; i < event->size; i++)
            exercise->text += event->data[i];
    }
    return true;
}

static inline bool exercise_tree(void *context, const struct trace_tree *tree)
{
    const struct trace *trace = context;
    REQUIRE(tree->thread < trace->thread_count);
    for (size_t i = 0; i < tree->node_count; i++) {
        REQUIRE(tree->nodes[i].parent == TRACE_NONE || tree->nodes[i].parent < i);
        REQUIRE(tree->nodes[i].function < trace->function_count);
    }
    for (size_t i = 0; i < tree->bucket_count; i++) {
        REQUIRE(tree->buckets[i].function < trace->function_count);
        REQUIRE(tree->buckets[i].bucket < HISTOGRAM_BUCKETS);
    }
    return true;
}

static inline bool exercise_wait(void *context, const struct trace_wait *wait)
{
    (void)context;
    REQUIRE(wait->start <= wait->end);
    return true;
}

static inline void exercise_tables(const struct trace *trace)
{
    for (size_t i = 0; i < trace->function_count; i++) {
        const struct trace_function *function = &trace->functions[i];
        REQUIRE(function->name && function->symbol);
        REQUIRE(function->object == TRACE_NONE || function->object < trace->object_count);
    }
    for (size_t i = 0; i < trace->thread_count; i++)
        REQUIRE(trace->threads[i].name && trace->threads[i].process < trace->process_count);
    for (size_t i = 0; i < trace->mute_count; i++)
        REQUIRE(trace->mutes[i].function < trace->function_count &&
                trace->mutes[i].process < trace->process_count);
    for (size_t i = 0; i < trace->trigger_count; i++)
        REQUIRE(trace->triggers[i].function < trace->function_count &&
                trace->triggers[i].thread < trace->thread_count);
    for (size_t i = 0; i < trace->segment_count; i++)
        REQUIRE(trace->segments[i].thread < trace->thread_count);
}

static inline bool exercise_blocking(void *context, const struct trace_blocking *blocking)
{
    (void)context;
    REQUIRE(blocking->start <= blocking->end && blocking->woken <= blocking->end);
    REQUIRE(wait_site_order(&blocking->site, &blocking->site) == 0 &&
            blocking->site.kind < WAIT_KINDS);
    return true;
}

static inline void exercise_trace(struct trace *trace)
{
    exercise_tables(trace);
    uint64_t events = 0;
    for (size_t i = 0; i < trace->segment_count; i++)
        events += trace->segments[i].events;
    if (events > MOST_EVENTS_EXERCISED)
        return;

    struct error err;
    struct exercise exercise = {.trace = trace};
    const struct trace_sink sink = {exercise_begin, exercise_events, .context = &exercise};
    SCOPED(trace_decoder_free) struct trace_decoder *decoder = trace_decoder_new();
    for (size_t i = 0; i < trace->segment_count; i++)
        REQUIRE(trace_read_segment(trace, i, decoder, &sink, &err));
    free(exercise.stack.items);
    REQUIRE(trace_read_trees(trace, SIZE_MAX, exercise_tree, trace, &err));
    for (uint32_t i = 0; i < trace->thread_count; i++)
        REQUIRE(trace_read_waits(trace, i, 0, UINT64_MAX, exercise_wait, NULL, &err) &&
                trace_read_blocking(trace, i, 0, UINT64_MAX, exercise_blocking, NULL, &err));

    struct profile *profile = profile_build(trace, NULL, &err);
    profile_free(&profile);
    if (trace_has_events(trace))
        calls_walk(trace, NULL, &(struct call_visitor){0}, &err);
}
