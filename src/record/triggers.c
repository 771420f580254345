#include "record/triggers.h"

#include <stdlib.h>
#include <string.h>

static uint64_t duration(const struct arena_trigger *call)
{
    return call->end - call->start;
}

static void release(struct capture *capture)
{
    pieces_free(&capture->pieces);
    free(capture->waits.all.items);
    capture->waits = (struct wait_list){0};
}

// The history runs from as long before the call as the call took.
static void copy_history(struct capture *capture, const struct collector *collector,
                         const struct waits *waits)
{
    uint64_t since = capture->call.start - MIN(capture->call.start, duration(&capture->call));
    SCOPED(pieces_free) struct pieces ring = {0};
    pieces_scan(&ring, &collector->view, capture->image->row, STATE_BIT(SLOT_HELD));
    pieces_sort(&ring);
    for (size_t i = 0; i < ring.all.count; i++) {
        struct piece piece = ring.all.items[i];
        const struct piece *next = piece_successor(&ring, i);
        uint64_t end = next ? next->started : piece.buffer->ended;
        piece.rescued = true;
        if ((!end || end >= since) &&
            piece_copy(&piece, &collector->view, collector->config.min_ticks))
            vector_push(&capture->pieces.all, piece);
    }
    waits_copy(waits, since, &capture->waits);
}

static void consider(struct triggers *triggers, struct image *image, struct arena_trigger call)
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
    *place = (struct capture){.call = call, .image = image, .written.thread = TRACE_NONE};
}

bool triggers_take(struct triggers *triggers, struct collector *collector, struct image *image,
                   const struct waits *waits)
{
    struct arena_process *row = arena_process(&collector->view, image->row);
    uint32_t posted = row->triggers_posted, taken = row->triggers_taken;
    if (posted == taken)
        return false;
    for (uint32_t count = MIN(posted - taken, (uint32_t)ARENA_MAILBOX_SIZE); count; count--)
        consider(triggers, image, row->triggers[(posted - count) % ARENA_MAILBOX_SIZE]);
    for (size_t i = 0; i < triggers->captures.count; i++) {
        struct capture *capture = &triggers->captures.items[i];
        if (capture->image == image && !capture->pieces.all.count)
            copy_history(capture, collector, waits);
    }
    if (triggers->keep && triggers->captures.count == triggers->keep)
        collector->view.header->trigger_floor =
            duration(&triggers->captures.items[triggers->keep - 1].call);
    row->triggers_taken = posted;
    return true;
}

void triggers_surrender(struct triggers *triggers, const struct image *image, struct pieces *pieces,
                        struct wait_list *waits)
{
    for (size_t i = 0; i < triggers->captures.count; i++) {
        struct capture *capture = &triggers->captures.items[i];
        if (capture->image != image)
            continue;
        for (size_t k = 0; k < capture->pieces.all.count; k++)
            vector_push(&pieces->all, capture->pieces.all.items[k]);
        for (size_t k = 0; k < capture->waits.all.count; k++)
            vector_push(&waits->all, capture->waits.all.items[k]);
        capture->pieces.all.count = 0;
        release(capture);
    }
}

void triggers_resolve(struct triggers *triggers, struct collector *collector, struct image *image)
{
    for (size_t i = 0; i < triggers->captures.count; i++) {
        struct capture *capture = &triggers->captures.items[i];
        if (capture->image != image)
            continue;
        const struct strand *strand =
            (const struct strand *)map_get(&image->strands, capture->call.thread);
        if (strand)
            capture->written =
                (struct trace_trigger){image_function(collector, image, capture->call.id),
                                       strand->thread, capture->call.start, capture->call.end};
        capture->image = NULL;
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
