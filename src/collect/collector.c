#include "collect/collector.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collect/read_events.h"
#include "collect/read_notes.h"
#include "collect/read_trie.h"
#include "format/event.h"

void collector_start(struct collector *collector, const struct arena_view *view,
                     const struct arena_config *config)
{
    collector->view = *view;
    collector->config = *config;
    collector->images = xcalloc(view->layout.process_count, sizeof(struct image *));
}

void collector_free(struct collector *collector)
{
    EACH_IMAGE (image, collector)
        collector_forget(collector, image);
    free(collector->images);
    catalog_free(&collector->catalog);
    map_free(&collector->threads_by_tid);
    map_free(&collector->spans);
}

struct image *collector_next_image(const struct collector *collector, uint32_t row)
{
    while (row < collector->row_limit && !collector->images[row])
        row++;
    return collector_image(collector, row);
}

static struct trace_process describe(const struct image *image)
{
    return (struct trace_process){image->facts.pid, image->facts.parent_pid, image->facts.name,
                                  image->wait_status};
}

struct image *collector_admit(struct collector *collector, uint32_t row)
{
    const struct arena_process *facts = arena_process(&collector->view, row);
    if (collector->images[row] ||
        atomic_load_explicit(&facts->state, memory_order_acquire) != PROCESS_LIVE)
        return NULL;
    struct image *image = xcalloc(1, sizeof *image);
    memcpy(&image->facts, facts, sizeof *facts);
    image->facts.name[sizeof facts->name - 1] = '\0';
    image->row = row;
    image->wait_status = image->pidfd = -1;
    struct trace_process process = describe(image);
    image->process = trace_writer_add_process(collector->writer, &process);
    collector->images[row] = image;
    collector->row_limit = MAX(collector->row_limit, row + 1);
    collector->live_images++;
    collector->total_images++;
    return image;
}

void collector_refresh(const struct collector *collector, struct image *image)
{
    const struct arena_process *row = arena_process(&collector->view, image->row);
    image->facts.exited = row->exited;
    image->facts.deferred = row->deferred;
    image->facts.lost_events = row->lost_events;
    image->facts.overwritten_events = row->overwritten_events;
    image->facts.filtered_calls = row->filtered_calls;
}

static void add_losses(struct trace_losses *losses, const struct image *image)
{
    uint64_t overwritten = image->facts.overwritten_events;
    losses->lost_events += image->facts.lost_events + image->facts.deferred;
    losses->overwritten_events += overwritten - MIN(overwritten, image->rescued_events);
    losses->filtered_calls += image->facts.filtered_calls;
}

void collector_write_losses(const struct collector *collector)
{
    struct trace_losses losses = collector->losses;
    EACH_IMAGE (image, collector)
        add_losses(&losses, image);
    trace_writer_losses(collector->writer, &losses);
}

void image_place(struct collector *collector, struct image *image,
                 const struct arena_object *object)
{
    struct catalog_file *file = catalog_find(&collector->catalog, object->token);
    if (!file || object->base > WORD_ID_MASK - file->id_count ||
        image_placement(image, object->base + 1))
        return;
    vector_push(&image->objects, (struct placement){file, object->base});
    uint32_t limit = object->base + file->id_count + 1;
    if (limit <= image->id_limit)
        return;
    // Only a cache, so it starts afresh, and calloc leaves the unused part untouched.
    free(image->functions);
    image->functions = xcalloc(limit, sizeof *image->functions);
    image->id_limit = limit;
}

void image_place_all(struct collector *collector, struct image *image,
                     const struct arena_buffer *buffer)
{
    uint32_t filled = MIN((uint32_t)buffer->filled, collector->view.layout.buffer_size);
    struct arena_object object;
    for (size_t at = sizeof *buffer; at + sizeof object <= filled; at += sizeof object)
        image_place(collector, image, memcpy(&object, (const char *)buffer + at, sizeof object));
}

const struct placement *image_placement(const struct image *image, uint32_t id)
{
    for (size_t i = 0; i < image->objects.count; i++)
        if (id - image->objects.items[i].base - 1 < image->objects.items[i].file->id_count)
            return &image->objects.items[i];
    return NULL;
}

uint32_t image_function(struct collector *collector, struct image *image, uint32_t id)
{
    if (id < image->id_limit && image->functions[id])
        return image->functions[id] - 1;
    if (id - SPAN_FIRST_ID < SPAN_IDS)
        return notes_span(collector, image, id);
    const struct placement *place = image_placement(image, id);
    if (place) {
        image->functions[id] =
            catalog_function(place->file, id - place->base, collector->writer) + 1;
        return image->functions[id] - 1;
    }
    if (!collector->unknown_function) {
        struct trace_function unknown = {.name = "(unknown)", .symbol = "", .object = TRACE_NONE};
        collector->unknown_function = trace_writer_add_function(collector->writer, &unknown) + 1;
    }
    return collector->unknown_function - 1;
}

static void take_name(struct strand *strand, const struct piece *piece)
{
    memcpy(strand->name, piece->buffer->name, sizeof piece->buffer->name);
}

struct strand *image_strand(struct collector *collector, struct image *image,
                            const struct piece *piece)
{
    struct strand *strand = (struct strand *)map_get(&image->strands, piece->thread);
    if (strand)
        return strand;
    strand = xcalloc(1, sizeof *strand);
    strand->serial = piece->thread;
    strand->facts = (struct trace_thread){image->process, piece->buffer->tid, strand->name,
                                          piece->started, piece->started};
    take_name(strand, piece);
    strand->thread = trace_writer_add_thread(collector->writer, &strand->facts);
    map_put(&image->strands, strand->serial, (uintptr_t)strand);
    if (image->pid)
        map_put(&collector->threads_by_tid, strand->facts.tid, strand->thread + 1);
    return strand;
}

static void free_strand(struct strand *strand)
{
    map_free(&strand->node_at);
    free(strand->nodes.items);
    free(strand->buckets.items);
    free(strand->held.items);
    free(strand);
}

static void end_strand(struct collector *collector, struct strand *strand, uint64_t now)
{
    strand->facts.end = MAX(strand->ended ? strand->ended : now, strand->facts.start);
    if (collector->config.mode <= ARENA_COUNT)
        trie_finish(collector, strand);
    else
        events_finish(strand, strand->facts.end);
    trace_writer_set_thread(collector->writer, strand->thread, &strand->facts);
}

static void forget_strand(struct collector *collector, struct strand *strand)
{
    if (map_get(&collector->threads_by_tid, strand->facts.tid) == strand->thread + 1)
        map_put(&collector->threads_by_tid, strand->facts.tid, 0);
    free_strand(strand);
}

static struct strand *read_piece(struct collector *collector, struct image *image,
                                 const struct piece *piece, uint64_t now)
{
    struct strand *strand = image_strand(collector, image, piece);
    take_name(strand, piece);
    strand->facts.start = MIN(strand->facts.start, piece->started);
    strand->ended = piece->buffer->ended ? piece->buffer->ended : strand->ended;
    strand->broken |= piece->sequence != strand->next_sequence;
    strand->next_sequence = piece->sequence + 1;
    collector->pieces_read++;
    if (piece->rescued)
        image->rescued_events += arena_event_count(piece->buffer, piece->filled);
    else
        collector->losses.filtered_calls += piece->buffer->filtered_calls;
    if (collector->config.mode <= ARENA_COUNT)
        trie_read(collector, image, strand, piece, now);
    else
        events_read(collector, image, strand, piece);
    // If another piece follows, its stack cannot be deduced from this one's.
    strand->broken |= piece->partial;
    return strand;
}

void collector_read(struct collector *collector, struct image *image, const struct piece *piece,
                    uint64_t now)
{
    struct strand *strand = read_piece(collector, image, piece, now);
    if (piece->buffer->last) {
        end_strand(collector, strand, now);
        map_put(&image->strands, strand->serial, 0);
        forget_strand(collector, strand);
    }
}

void collector_read_last(struct collector *collector, struct image *image,
                         const struct pieces *pieces, uint64_t now)
{
    now = image->facts.exited ? MIN(now, (uint64_t)image->facts.exited) : now;
    const struct piece *previous = NULL;
    for (size_t i = 0; i < pieces->all.count; i++) {
        const struct piece *piece = &pieces->all.items[i];
        bool repeated =
            previous && previous->thread == piece->thread && previous->sequence == piece->sequence;
        if (piece->row == image->row && !repeated)
            read_piece(collector, image, previous = piece, now);
    }
    for (size_t i = 0; i < image->strands.capacity; i++)
        if (image->strands.entries[i].value)
            end_strand(collector, (struct strand *)image->strands.entries[i].value, now);
    struct trace_process process = describe(image);
    trace_writer_set_process(collector->writer, image->process, &process);
}

void collector_forget(struct collector *collector, struct image *image)
{
    add_losses(&collector->losses, image);
    for (size_t i = 0; i < image->strands.capacity; i++)
        if (image->strands.entries[i].value)
            forget_strand(collector, (struct strand *)image->strands.entries[i].value);
    collector->images[image->row] = NULL;
    collector->live_images--;
    map_free(&image->strands);
    map_free(&image->mute_times);
    map_free(&image->span_names);
    map_free(&image->spans);
    bytes_free(&image->notes);
    close_fd(&image->pidfd);
    free(image->objects.items);
    free(image->functions);
    free(image);
}
