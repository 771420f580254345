// The index of segments, and where damage breaks a thread's chain of them.
#include <inttypes.h>

#include "base/units.h"
#include "trace/native/input.h"

void segments_list(struct native *native, struct chunk *chunk, struct cursor *directory)
{
    struct trace *trace = native->trace;
    const uint64_t max_ticks = native->timebase.max_ticks;
    uint32_t event_offset = 0, operand_offset = 0;
    chunk->first_segment = native->segments.count;
    while (cursor_left(directory)) {
        struct segment segment = {
            .chunk = (size_t)(chunk - native->chunks.items),
            .event_offset = event_offset,
            .operand_offset = operand_offset,
        };
        uint64_t thread = cursor_bounded(directory, MAX_ROWS - 1);
        segment.first_event = cursor_bounded(directory, INT64_MAX);
        uint32_t events = (uint32_t)cursor_bounded(directory, MAX_BLOCK_SIZE - event_offset);
        segment.start = get_ticks(directory, max_ticks);
        segment.end = segment.start + get_ticks(directory, max_ticks - segment.start);
        segment.stalled = get_ticks(directory, max_ticks);
        segment.operand_size = (uint32_t)cursor_bounded(directory, MAX_BLOCK_SIZE - operand_offset);
        event_offset += events;
        operand_offset += segment.operand_size;
        // The counts must be such as the body could hold, for callers may plan by them.
        uint64_t body_limit = (uint64_t)chunk->header.body_size * MAX_EXPANSION;
        if (directory->failed || !events || event_offset > body_limit + EVENT_BLOCK_ALLOWANCE ||
            !reserve_threads(native, thread + 1)) {
            cursor_fail(directory);
            trace->segment_count = native->segments.count = chunk->first_segment;
            break;
        }
        vector_push(&native->segments, segment);
        TRACE_APPEND(trace, segments, segment,
                     (struct trace_segment){.thread = (uint32_t)thread,
                                            .start = ticks_to_ns(native, segment.start),
                                            .end = ticks_to_ns(native, segment.end),
                                            .events = events});
    }
    chunk->segment_count = native->segments.count - chunk->first_segment;
}

// Time never steps back within a thread, whatever the file says.
static void keep_in_order(struct native *native, size_t index, uint64_t earliest)
{
    struct segment *segment = &native->segments.items[index];
    struct trace_segment *listed = &native->trace->segments[index];
    segment->start = MAX(segment->start, earliest);
    segment->end = MAX(segment->end, earliest);
    listed->start = ticks_to_ns(native, segment->start);
    listed->end = ticks_to_ns(native, segment->end);
}

uint64_t segments_link(struct native *native)
{
    const struct trace *trace = native->trace;
    // Each thread's last segment so far, plus one.
    SCOPED(free_pointer) size_t *latest = xcalloc(trace->thread_count, sizeof *latest);
    uint64_t missing = 0;
    for (size_t i = 0; i < native->segments.count; i++) {
        struct segment *segment = &native->segments.items[i];
        segment->previous = latest[trace->segments[i].thread] - 1;
        latest[trace->segments[i].thread] = i + 1;
        segment->next = NO_SEGMENT;
        size_t run_start = i;
        uint64_t expected = 0;
        if (segment->previous != NO_SEGMENT) {
            struct segment *previous = &native->segments.items[segment->previous];
            previous->next = i;
            expected = previous->first_event + trace->segments[segment->previous].events;
            if (segment->first_event == expected)
                run_start = previous->run_start;
            keep_in_order(native, i, previous->end);
        }
        atomic_init(&segment->run_start, run_start);
        if (segment->first_event > expected)
            missing += segment->first_event - expected;
    }
    return missing;
}

static void break_after(struct native *native, size_t index)
{
    struct segment *segments = native->segments.items;
    size_t run_start = segments[index].next;
    for (size_t i = run_start; i != NO_SEGMENT && segments[i].run_start < run_start;
         i = segments[i].next)
        atomic_store_explicit(&segments[i].run_start, run_start, memory_order_relaxed);
}

void segments_condemn(struct native *native, const struct chunk *chunk)
{
    uint64_t events = 0, start = UINT64_MAX, end = 0;
    for (size_t i = chunk->first_segment + chunk->segment_count; i-- > chunk->first_segment;) {
        const struct trace_segment *segment = &native->trace->segments[i];
        events += segment->events;
        start = MIN(start, segment->start);
        end = MAX(end, segment->end);
        break_after(native, i);
    }
    trace_missing(native->trace, "calls",
                  "the chunk at byte %" PRIu64 " is damaged: %s event%s missing, between %s and %s",
                  chunk->offset, format_count(events).text, events == 1 ? " is" : "s are",
                  format_duration(MIN(start, end)).text, format_duration(end).text);
}
