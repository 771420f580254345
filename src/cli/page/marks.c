#include "cli/page/marks.h"

#include <stdlib.h>

#include "base/text.h"
#include "cli/text/call_text.h"

enum { TEXT_MOST = 200 }; // bytes of an event's name or payload

void marks_init(struct marks *marks)
{
    *marks = (struct marks){.waits = {{.name = "waits.start", .steps = true},
                                      {.name = "waits.length"},
                                      {.name = "waits.blocked"},
                                      {.name = "waits.runnable"},
                                      {.name = "waits.count"}}};
    json_begin_array(page_json_open(&marks->texts), NULL);
}

void marks_begin_thread(struct marks *marks, uint64_t event_slot)
{
    memset(marks->latest, 0, sizeof marks->latest);
    marks->event_slot = event_slot;
}

static struct mark mark_of(const struct trace_event *event, uint64_t since)
{
    struct mark mark = {.kind = MARK_NAMED, .end = event->time, .count = 1};
    if (event->kind == EVENT_CUSTOM) {
        mark.kind = MARK_CUSTOM;
    } else if (event->kind == EVENT_TYPED) {
        mark.kind = MARK_TYPED;
    } else if (event->kind == EVENT_STALL) {
        mark.kind = MARK_STALL;
        mark.length = MIN(event->value, event->time);
    } else if (event->kind == EVENT_GAP) {
        mark.kind = MARK_GAP;
        mark.length = event->time - MIN(since, event->time);
    }
    return mark;
}

// The value goes as text too, since JavaScript's numbers have only 53 bits.
static void add_text(struct json *json, const struct trace_event *event)
{
    SCOPED(free_pointer) char *start = text_escape_bytes(event->data, MIN(event->size, TEXT_MOST));
    SCOPED(free_pointer)
    char *text = xasprintf(event->size > TEXT_MOST ? "%s... (%u bytes)" : "%s", start, event->size);
    json_begin_array(json, NULL);
    json_string(json, NULL, text);
    json_string(json, NULL, format_argument(event->value).text);
    json_end_array(json);
}

void marks_add_event(struct marks *marks, const struct trace_event *event, uint64_t since)
{
    struct mark mark = mark_of(event, since);
    size_t latest = marks->latest[mark.kind];
    if (latest && mark.end - marks->events.items[latest - 1].end < marks->event_slot) {
        marks->events.items[latest - 1].count++;
        marks->merged_events++;
        return;
    }
    vector_push(&marks->events, mark);
    marks->latest[mark.kind] = marks->events.count;
    add_text(&marks->texts.json, event);
}

struct wait_walk {
    struct marks *marks;
    uint64_t from, to, slot;
    struct wait_block {
        uint64_t start, end, blocked, runnable, count;
    } block;
};

static void end_waits(struct wait_walk *walk)
{
    const struct wait_block *block = &walk->block;
    if (!block->count)
        return;
    PAGE_ROW(walk->marks->waits, block->start, block->end - block->start, block->blocked,
             block->runnable, block->count);
    walk->marks->wait_count++;
    walk->marks->merged_waits += block->count > 1 ? block->count : 0;
    walk->block = (struct wait_block){0};
}

static bool add_wait(void *context, const struct trace_wait *wait)
{
    struct wait_walk *walk = context;
    struct wait_block *block = &walk->block;
    uint64_t start = MAX(wait->start, walk->from), end = MIN(wait->end, walk->to);
    if (end <= start)
        return true;
    if (end - block->start > walk->slot)
        end_waits(walk);
    if (!block->count++)
        block->start = start;
    block->end = end;
    *(wait->runnable ? &block->runnable : &block->blocked) += end - start;
    return true;
}

bool marks_add_waits(struct marks *marks, struct trace *trace, uint32_t thread, uint64_t start,
                     uint64_t end, uint64_t slot, struct error *err)
{
    struct wait_walk walk = {.marks = marks, .from = start, .to = end, .slot = slot};
    bool read = trace_read_waits(trace, thread, start, end, add_wait, &walk, err);
    end_waits(&walk);
    return read;
}

void marks_finish(struct marks *marks, FILE *out)
{
    struct page_column events[] = {
        {.name = "events.kind"},
        {.name = "events.end", .steps = true},
        {.name = "events.length"},
        {.name = "events.count"},
    };
    for (size_t i = 0; i < marks->events.count; i++) {
        const struct mark *mark = &marks->events.items[i];
        PAGE_ROW(events, mark->kind, mark->end, mark->length, mark->count);
    }
    free(marks->events.items);
    page_columns_write(out, events, COUNT_OF(events));
    page_columns_write(out, marks->waits, COUNT_OF(marks->waits));
    json_end_array(&marks->texts.json);
    page_json_write(out, "events.text", &marks->texts);
}
