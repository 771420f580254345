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
    collector->tracees = xcalloc(view->layout.process_count, sizeof(struct tracee *));
}

void collector_free(struct collector *collector)
{
    EACH_TRACEE(tracee, collector)
    collector_forget(collector, tracee);
    free(collector->tracees);
    catalog_free(&collector->catalog);
    map_free(&collector->threads_by_tid);
    map_free(&collector->spans);
}

struct tracee *collector_next_tracee(const struct collector *collector, uint32_t row)
{
    while (row < collector->row_limit && !collector->tracees[row])
        row++;
    return collector_tracee(collector, row);
}

static struct trace_process describe(const struct tracee *tracee)
{
    return (struct trace_process){tracee->facts.pid, tracee->facts.parent_pid, tracee->facts.name,
                                  tracee->wait_status};
}

struct tracee *collector_admit(struct collector *collector, uint32_t row)
{
    const struct arena_process *facts = arena_process(&collector->view, row);
    if (collector->tracees[row] ||
        atomic_load_explicit(&facts->state, memory_order_acquire) != PROCESS_LIVE)
        return NULL;
    struct tracee *tracee = xcalloc(1, sizeof *tracee);
    memcpy(&tracee->facts, facts, sizeof *facts);
    tracee->facts.name[sizeof facts->name - 1] = '\0';
    tracee->row = row;
    tracee->wait_status = tracee->pidfd = -1;
    struct trace_process process = describe(tracee);
    tracee->process = trace_writer_add_process(collector->writer, &process);
    collector->tracees[row] = tracee;
    collector->row_limit = MAX(collector->row_limit, row + 1);
    collector->live_tracees++;
    collector->total_tracees++;
    return tracee;
}

void collector_refresh(const struct collector *collector, struct tracee *tracee)
{
    const struct arena_process *row = arena_process(&collector->view, tracee->row);
    tracee->facts.exited = row->exited;
    tracee->facts.deferred = row->deferred;
    tracee->facts.lost_events = row->lost_events;
    tracee->facts.overwritten_events = row->overwritten_events;
    tracee->facts.filtered_calls = row->filtered_calls;
}

static void add_losses(struct trace_losses *losses, const struct tracee *tracee)
{
    uint64_t overwritten = tracee->facts.overwritten_events;
    losses->lost_events += tracee->facts.lost_events + tracee->facts.deferred;
    losses->overwritten_events += overwritten - MIN(overwritten, tracee->rescued_events);
    losses->filtered_calls += tracee->facts.filtered_calls;
}

void collector_write_losses(const struct collector *collector)
{
    struct trace_losses losses = collector->losses;
    EACH_TRACEE(tracee, collector)
    add_losses(&losses, tracee);
    trace_writer_losses(collector->writer, &losses);
}

void tracee_place(struct collector *collector, struct tracee *tracee,
                  const struct arena_object *object)
{
    struct catalog_file *file = catalog_find(&collector->catalog, object->token);
    if (!file || object->base > WORD_ID_MASK - file->id_count ||
        tracee_placement(tracee, object->base + 1))
        return;
    vector_push(&tracee->objects, (struct placement){file, object->base});
    uint32_t limit = object->base + file->id_count + 1;
    if (limit <= tracee->id_limit)
        return;
    // Only a cache, so it starts afresh, and calloc leaves the unused part untouched.
    free(tracee->functions);
    tracee->functions = xcalloc(limit, sizeof *tracee->functions);
    tracee->id_limit = limit;
}

void tracee_place_all(struct collector *collector, struct tracee *tracee,
                      const struct arena_buffer *buffer)
{
    uint32_t filled = MIN((uint32_t)buffer->filled, collector->view.layout.buffer_size);
    struct arena_object object;
    for (size_t at = sizeof *buffer; at + sizeof object <= filled; at += sizeof object)
        tracee_place(collector, tracee, memcpy(&object, (const char *)buffer + at, sizeof object));
}

const struct placement *tracee_placement(const struct tracee *tracee, uint32_t id)
{
    for (size_t i = 0; i < tracee->objects.count; i++)
        if (id - tracee->objects.items[i].base - 1 < tracee->objects.items[i].file->id_count)
            return &tracee->objects.items[i];
    return NULL;
}

uint32_t tracee_function(struct collector *collector, struct tracee *tracee, uint32_t id)
{
    if (id < tracee->id_limit && tracee->functions[id])
        return tracee->functions[id] - 1;
    if (id - SPAN_FIRST_ID < SPAN_IDS)
        return notes_span(collector, tracee, id);
    const struct placement *place = tracee_placement(tracee, id);
    if (place) {
        tracee->functions[id] =
            catalog_function(place->file, id - place->base, collector->writer) + 1;
        return tracee->functions[id] - 1;
    }
    if (!collector->unknown_function) {
        struct trace_function unknown = {.name = "(unknown)", .symbol = "", .object = TRACE_NONE};
        collector->unknown_function = trace_writer_add_function(collector->writer, &unknown) + 1;
    }
    return collector->unknown_function - 1;
}

static void take_name(struct tracee_thread *thread, const struct buffer *buffer)
{
    memcpy(thread->name, buffer->header->name, sizeof buffer->header->name);
}

struct tracee_thread *tracee_thread(struct collector *collector, struct tracee *tracee,
                                    const struct buffer *buffer)
{
    struct tracee_thread *thread =
        (struct tracee_thread *)map_get(&tracee->threads, buffer->thread);
    if (thread)
        return thread;
    thread = xcalloc(1, sizeof *thread);
    thread->serial = buffer->thread;
    thread->facts = (struct trace_thread){tracee->process, buffer->header->tid, thread->name,
                                          buffer->started, buffer->started};
    take_name(thread, buffer);
    thread->number = trace_writer_add_thread(collector->writer, &thread->facts);
    map_put(&tracee->threads, thread->serial, (uintptr_t)thread);
    if (tracee->pid)
        map_put(&collector->threads_by_tid, thread->facts.tid, thread->number + 1);
    return thread;
}

static void free_thread(struct tracee_thread *thread)
{
    map_free(&thread->node_at);
    free(thread->nodes.items);
    free(thread->buckets.items);
    free(thread->held.items);
    free(thread);
}

static void end_thread(struct collector *collector, struct tracee_thread *thread, uint64_t now)
{
    thread->facts.end = MAX(thread->ended ? thread->ended : now, thread->facts.start);
    if (collector->config.mode <= ARENA_COUNT)
        trie_finish(collector, thread);
    else
        events_finish(thread, thread->facts.end);
    trace_writer_set_thread(collector->writer, thread->number, &thread->facts);
}

static void forget_thread(struct collector *collector, struct tracee_thread *thread)
{
    if (map_get(&collector->threads_by_tid, thread->facts.tid) == thread->number + 1)
        map_put(&collector->threads_by_tid, thread->facts.tid, 0);
    free_thread(thread);
}

static struct tracee_thread *read_buffer(struct collector *collector, struct tracee *tracee,
                                         const struct buffer *buffer, uint64_t now)
{
    struct tracee_thread *thread = tracee_thread(collector, tracee, buffer);
    take_name(thread, buffer);
    thread->facts.start = MIN(thread->facts.start, buffer->started);
    thread->ended = buffer->header->ended ? buffer->header->ended : thread->ended;
    thread->broken |= buffer->sequence != thread->next_sequence;
    thread->next_sequence = buffer->sequence + 1;
    collector->buffers_read++;
    if (buffer->rescued)
        tracee->rescued_events += arena_event_count(buffer->header, buffer->filled);
    else
        collector->losses.filtered_calls += buffer->header->filtered_calls;
    if (collector->config.mode <= ARENA_COUNT)
        trie_read(collector, tracee, thread, buffer, now);
    else
        events_read(collector, tracee, thread, buffer);
    // If another buffer follows, its stack cannot be deduced from this one's.
    thread->broken |= buffer->partial;
    return thread;
}

void collector_read(struct collector *collector, struct tracee *tracee, const struct buffer *buffer,
                    uint64_t now)
{
    struct tracee_thread *thread = read_buffer(collector, tracee, buffer, now);
    if (buffer->header->last) {
        end_thread(collector, thread, now);
        map_put(&tracee->threads, thread->serial, 0);
        forget_thread(collector, thread);
    }
}

void collector_read_last(struct collector *collector, struct tracee *tracee,
                         const struct buffer_list *buffers, uint64_t now)
{
    now = tracee->facts.exited ? MIN(now, (uint64_t)tracee->facts.exited) : now;
    const struct buffer *previous = NULL;
    for (size_t i = 0; i < buffers->all.count; i++) {
        const struct buffer *buffer = &buffers->all.items[i];
        bool repeated = previous && previous->thread == buffer->thread &&
                        previous->sequence == buffer->sequence;
        if (buffer->row == tracee->row && !repeated)
            read_buffer(collector, tracee, previous = buffer, now);
    }
    for (size_t i = 0; i < tracee->threads.capacity; i++)
        if (tracee->threads.entries[i].value)
            end_thread(collector, (struct tracee_thread *)tracee->threads.entries[i].value, now);
    struct trace_process process = describe(tracee);
    trace_writer_set_process(collector->writer, tracee->process, &process);
}

void collector_forget(struct collector *collector, struct tracee *tracee)
{
    add_losses(&collector->losses, tracee);
    for (size_t i = 0; i < tracee->threads.capacity; i++)
        if (tracee->threads.entries[i].value)
            forget_thread(collector, (struct tracee_thread *)tracee->threads.entries[i].value);
    collector->tracees[tracee->row] = NULL;
    collector->live_tracees--;
    map_free(&tracee->threads);
    map_free(&tracee->mute_times);
    map_free(&tracee->span_names);
    map_free(&tracee->spans);
    bytes_free(&tracee->notes);
    close_fd(&tracee->pidfd);
    free(tracee->objects.items);
    free(tracee->functions);
    free(tracee);
}
