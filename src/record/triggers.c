#include "record/triggers.h"

#include <stdlib.h>

#define EACH_CAPTURE(name, triggers)                                                    \
    for (struct incident *in_ = (triggers)->incidents.items;                            \
         in_ && in_ < (triggers)->incidents.items + (triggers)->incidents.count; in_++) \
        for (struct capture *name = in_->captures.items;                                \
             (name) < in_->captures.items + in_->captures.count; (name)++)

static uint64_t duration(const struct arena_trigger *call)
{
    return call->end - call->start;
}

static void release_history(struct capture *capture)
{
    buffers_free(&capture->buffers);
    free(capture->waits.all.items);
    capture->waits = (struct wait_list){0};
}

static void release(struct incident *incident)
{
    for (size_t i = 0; i < incident->captures.count; i++) {
        release_history(&incident->captures.items[i]);
        free(incident->captures.items[i].calls.items);
        free(incident->captures.items[i].written.items);
    }
    free(incident->captures.items);
}

ORDERING(by_place, struct buffer,
         COMPARE(a->thread, b->thread) ?: COMPARE(a->sequence, b->sequence));

// When the buffer's thread moved on, or 0 if it has not.
static uint64_t end_of(const struct buffer_list *ring, size_t at)
{
    const struct buffer *next = buffer_successor(ring, at);
    return next ? next->started : ring->all.items[at].header->ended;
}

static bool has_call_in(const struct capture *capture, size_t first, uint64_t thread)
{
    while (first < capture->calls.count && capture->calls.items[first].thread != thread)
        first++;
    return first < capture->calls.count;
}

// Adds the history of the capture's new calls to what it has of the earlier ones.
static void copy_history(struct capture *capture, const struct collector *collector,
                         const struct waits *waits)
{
    uint64_t since = UINT64_MAX, until = 0;
    size_t first_new = capture->copied_calls;
    for (; capture->copied_calls < capture->calls.count; capture->copied_calls++) {
        const struct arena_trigger *call = &capture->calls.items[capture->copied_calls];
        since = MIN(since, arena_history_start(call->start, call->end));
        until = MAX(until, call->end);
    }
    SCOPED(buffers_free) struct buffer_list ring = {0};
    buffers_scan(&ring, &collector->view, capture->tracee->row,
                 STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL));
    buffers_sort(&ring);
    size_t had = capture->buffers.all.count;
    for (size_t i = 0; i < ring.all.count; i++) {
        struct buffer buffer = ring.all.items[i];
        const struct buffer *next = buffer_successor(&ring, i);
        const struct buffer *old =
            had ? bsearch(&buffer, capture->buffers.all.items, had, sizeof buffer, by_place) : NULL;
        // A call's own thread keeps one more, since a short call may lie at the start of a buffer.
        uint64_t end = end_of(&ring, i + (next && has_call_in(capture, first_new, buffer.thread)));
        if (buffer.started > until || (end && end < since) ||
            (old && old->filled == buffer.filled && !(old->partial && next)))
            continue;
        buffer.rescued = true;
        if (buffer_copy(&buffer, &collector->view, collector->config.min_ticks))
            vector_push(&capture->buffers.all, buffer);
    }
    buffers_sort(&capture->buffers);
    waits_copy(waits, since, &capture->waits);
}

// Calls that wait for one thing overlap for most of the shorter, and end at about the same time.
static bool held_up_together(const struct arena_trigger *a, const struct arena_trigger *b)
{
    uint64_t shorter = MIN(duration(a), duration(b)), first_end = MIN(a->end, b->end);
    return MAX(a->start, b->start) + shorter / 2 <= first_end &&
           MAX(a->end, b->end) - first_end <= shorter;
}

static void add_call(struct incident *incident, struct tracee *tracee, struct arena_trigger call)
{
    size_t at = 0;
    while (at < incident->captures.count && incident->captures.items[at].tracee != tracee)
        at++;
    if (at == incident->captures.count)
        vector_push(&incident->captures, (struct capture){.tracee = tracee});
    vector_push(&incident->captures.items[at].calls, call);
    if (duration(&call) > duration(&incident->slowest))
        incident->slowest = call;
}

static void consider(struct triggers *triggers, struct tracee *tracee, struct arena_trigger call)
{
    size_t at = 0;
    while (at < triggers->incidents.count &&
           !held_up_together(&triggers->incidents.items[at].slowest, &call))
        at++;
    if (at == triggers->incidents.count)
        vector_push(&triggers->incidents, (struct incident){.slowest = call});
    struct incident *all = triggers->incidents.items, incident = all[at];
    add_call(&incident, tracee, call);
    for (; at && duration(&all[at - 1].slowest) < duration(&incident.slowest); at--)
        all[at] = all[at - 1];
    all[at] = incident;
    if (triggers->incidents.count > triggers->keep)
        release(&all[--triggers->incidents.count]);
}

static int slowest_first(const void *left, const void *right)
{
    return COMPARE(duration(right), duration(left));
}

bool triggers_take(struct triggers *triggers, struct collector *collector, struct tracee *tracee,
                   const struct waits *waits)
{
    struct arena_process *row = arena_process(&collector->view, tracee->row);
    uint32_t posted = row->triggers_posted;
    if (posted == row->triggers_taken)
        return false;
    struct arena_trigger calls[ARENA_MAILBOX_SIZE];
    size_t count = 0;
    for (size_t i = 0; i < ARENA_MAILBOX_SIZE; i++)
        if (arena_take_trigger(&row->triggers[i], &calls[count]) &&
            calls[count].start <= calls[count].end)
            count++;
    qsort(calls, count, sizeof *calls, slowest_first);
    for (size_t i = 0; i < count; i++)
        consider(triggers, tracee, calls[i]);
    EACH_CAPTURE(capture, triggers)
    if (capture->tracee == tracee && capture->copied_calls < capture->calls.count)
        copy_history(capture, collector, waits);
    if (triggers->keep && triggers->incidents.count == triggers->keep)
        collector->view.header->trigger_floor =
            duration(&triggers->incidents.items[triggers->keep - 1].slowest);
    row->triggers_taken = posted;
    return true;
}

void triggers_surrender(struct triggers *triggers, const struct tracee *tracee,
                        struct buffer_list *buffers, struct wait_list *waits)
{
    EACH_CAPTURE(capture, triggers)
    {
        if (capture->tracee != tracee)
            continue;
        for (size_t k = 0; k < capture->buffers.all.count; k++)
            vector_push(&buffers->all, capture->buffers.all.items[k]);
        for (size_t k = 0; k < capture->waits.all.count; k++)
            vector_push(&waits->all, capture->waits.all.items[k]);
        capture->buffers.all.count = 0;
        release_history(capture);
    }
}

void triggers_resolve(struct triggers *triggers, struct collector *collector, struct tracee *tracee)
{
    EACH_CAPTURE(capture, triggers)
    {
        if (capture->tracee != tracee)
            continue;
        for (size_t k = 0; k < capture->calls.count; k++) {
            const struct arena_trigger *call = &capture->calls.items[k];
            const struct tracee_thread *thread = pointer_get(&tracee->threads, call->thread);
            if (thread)
                vector_push(&capture->written,
                            (struct trace_trigger){tracee_function(collector, tracee, call->id),
                                                   thread->number, call->start, call->end});
        }
        capture->tracee = NULL;
    }
}

void triggers_write(const struct triggers *triggers, struct trace_writer *writer)
{
    EACH_CAPTURE(capture, triggers)
    for (size_t k = 0; k < capture->written.count; k++)
        trace_writer_trigger(writer, &capture->written.items[k]);
}

void triggers_free(struct triggers *triggers)
{
    for (size_t i = 0; i < triggers->incidents.count; i++)
        release(&triggers->incidents.items[i]);
    free(triggers->incidents.items);
}
