#include "record/triggers.h"

#include <stdlib.h>
#include <string.h>

static uint64_t duration(const struct arena_trigger *call)
{
    return call->end - call->start;
}

static void release(struct capture *capture)
{
    buffers_free(&capture->buffers);
    free(capture->waits.all.items);
    capture->waits = (struct wait_list){0};
}

// The history runs from as long before the call as the call took.
static void copy_history(struct capture *capture, const struct collector *collector,
                         const struct waits *waits)
{
    uint64_t since = capture->call.start - MIN(capture->call.start, duration(&capture->call));
    SCOPED(buffers_free) struct buffer_list ring = {0};
    buffers_scan(&ring, &collector->view, capture->tracee->row, STATE_BIT(SLOT_HELD));
    buffers_sort(&ring);
    for (size_t i = 0; i < ring.all.count; i++) {
        struct buffer buffer = ring.all.items[i];
        const struct buffer *next = buffer_successor(&ring, i);
        uint64_t end = next ? next->started : buffer.header->ended;
        buffer.rescued = true;
        if ((!end || end >= since) &&
            buffer_copy(&buffer, &collector->view, collector->config.min_ticks))
            vector_push(&capture->buffers.all, buffer);
    }
    waits_copy(waits, since, &capture->waits);
}

static void consider(struct triggers *triggers, struct tracee *tracee, struct arena_trigger call)
{
    size_t at = 0;
    while (at < triggers->captures.count &&
           duration(&triggers->captures.items[at].call) >= duration(&call))
        at++;
    if (at >= triggers->keep || call.end < call.start)
        return;
    if (triggers->captures.count == triggers->keep)
        release(&triggers->captures.items[--triggers->captures.count]);
    vector_reserve(&triggers->captures, triggers->captures.count + 1);
    struct capture *place = &triggers->captures.items[at];
    memmove(place + 1, place, (triggers->captures.count++ - at) * sizeof *place);
    *place = (struct capture){.call = call, .tracee = tracee, .written.thread = TRACE_NONE};
}

bool triggers_take(struct triggers *triggers, struct collector *collector, struct tracee *tracee,
                   const struct waits *waits)
{
    struct arena_process *row = arena_process(&collector->view, tracee->row);
    uint32_t posted = row->triggers_posted, taken = row->triggers_taken;
    if (posted == taken)
        return false;
    for (uint32_t count = MIN(posted - taken, (uint32_t)ARENA_MAILBOX_SIZE); count; count--)
        consider(triggers, tracee, row->triggers[(posted - count) % ARENA_MAILBOX_SIZE]);
    for (size_t i = 0; i < triggers->captures.count; i++) {
        struct capture *capture = &triggers->captures.items[i];
        if (capture->tracee == tracee && !capture->buffers.all.count)
            copy_history(capture, collector, waits);
    }
    if (triggers->keep && triggers->captures.count == triggers->keep)
        collector->view.header->trigger_floor =
            duration(&triggers->captures.items[triggers->keep - 1].call);
    row->triggers_taken = posted;
    return true;
}

void triggers_surrender(struct triggers *triggers, const struct tracee *tracee,
                        struct buffer_list *buffers, struct wait_list *waits)
{
    for (size_t i = 0; i < triggers->captures.count; i++) {
        struct capture *capture = &triggers->captures.items[i];
        if (capture->tracee != tracee)
            continue;
        for (size_t k = 0; k < capture->buffers.all.count; k++)
            vector_push(&buffers->all, capture->buffers.all.items[k]);
        for (size_t k = 0; k < capture->waits.all.count; k++)
            vector_push(&waits->all, capture->waits.all.items[k]);
        capture->buffers.all.count = 0;
        release(capture);
    }
}

void triggers_resolve(struct triggers *triggers, struct collector *collector, struct tracee *tracee)
{
    for (size_t i = 0; i < triggers->captures.count; i++) {
        struct capture *capture = &triggers->captures.items[i];
        if (capture->tracee != tracee)
            continue;
        const struct tracee_thread *thread = pointer_get(&tracee->threads, capture->call.thread);
        if (thread)
            capture->written =
                (struct trace_trigger){tracee_function(collector, tracee, capture->call.id),
                                       thread->number, capture->call.start, capture->call.end};
        capture->tracee = NULL;
    }
}

void triggers_write(const struct triggers *triggers, struct trace_writer *writer)
{
    for (size_t i = 0; i < triggers->captures.count; i++)
        if (triggers->captures.items[i].written.thread != TRACE_NONE)
            trace_writer_trigger(writer, &triggers->captures.items[i].written);
}

void triggers_free(struct triggers *triggers)
{
    for (size_t i = 0; i < triggers->captures.count; i++)
        release(&triggers->captures.items[i]);
    free(triggers->captures.items);
}
