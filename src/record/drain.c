// Takes what the programs have handed in, and gives the buffers back.
#include <stdlib.h>
#include <string.h>

#include "collect/read_counts.h"
#include "record/recorder.h"

enum {
    BYTES_PER_PASS = 8 << 20, // so that questions and signals never wait long
    BUFFERS_PER_WAKE = 16,    // so that a waiting thread has a run of buffers ahead of it
};

static void answer(struct recorder *recorder, struct tracee *tracee, struct arena_buffer *buffer)
{
    struct collector *collector = &recorder->collector;
    struct arena_question *shared = (struct arena_question *)(buffer + 1), question = *shared;
    question.path[sizeof question.path - 1] = '\0';
    struct catalog_file *file = catalog_find(&collector->catalog, question.object.token);
    if (!file)
        file = catalog_announce(&collector->catalog, tracee->pid, question.address, question.path,
                                &question.object);
    tracee_place(collector, tracee, &question.object);
    size_t room =
        (collector->view.layout.buffer_size - sizeof *buffer - sizeof question) / sizeof(uint16_t);
    if (!question.flag_count || question.flag_count > room ||
        question.flags_from > file->id_count ||
        question.flag_count > file->id_count - question.flags_from)
        return;
    const uint16_t *chosen =
        choice_flags(&recorder->request->choice, file) + 1 + question.flags_from;
    for (uint32_t i = 0; i < question.flag_count; i++)
        shared->flags[i] = chosen[i] & ~CHOICE_PROTECTED;
}

static void read_counts(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan_kinds(&buffers, &collector->view, ANY_ROW, STATE_BIT(SLOT_FULL),
                       KIND_BIT(BUFFER_COUNTS));
    for (size_t i = 0; i < buffers.all.count; i++) {
        const struct buffer *buffer = &buffers.all.items[i];
        struct tracee *tracee = collector_tracee(collector, buffer->row);
        if (!tracee)
            continue;
        budget_count(&recorder->budget, tracee, buffer);
        counts_read_last(collector, tracee, buffer);
        arena_give_back(&collector->view, buffer->row, buffer->index);
    }
}

// Questions, and lists of objects.
static bool read_notices(struct recorder *recorder)
{
    const struct arena_view *view = &recorder->host.view;
    bool any = false;
    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++) {
        uint32_t owner = atomic_load(&arena_slot(view, index)->owner), state = owner & 0xff;
        struct arena_buffer *buffer = arena_buffer(view, index);
        struct tracee *tracee = state == SLOT_ASKED || state == SLOT_FULL
                                    ? collector_tracee(&recorder->collector, owner >> 8)
                                    : NULL;
        if (tracee && state == SLOT_ASKED) {
            if (buffer->kind == BUFFER_QUESTION)
                answer(recorder, tracee, buffer);
            else if (buffer->kind == BUFFER_LOADED)
                late_objects_take(recorder, tracee, buffer);
            else if (buffer->kind == BUFFER_STUBS)
                patcher_answer(&recorder->patcher, tracee->pid, (void *)(buffer + 1),
                               view->layout.buffer_size - sizeof *buffer -
                                   sizeof(struct stubs_question));
            atomic_store(&arena_slot(view, index)->owner, slot_owner(tracee->row, SLOT_ANSWERED));
            any = true;
        } else if (tracee && (buffer->kind == BUFFER_OBJECTS || buffer->kind == BUFFER_QUESTION ||
                              buffer->kind == BUFFER_STUBS)) {
            if (buffer->kind == BUFFER_OBJECTS)
                tracee_place_all(&recorder->collector, tracee, buffer);
            arena_give_back(view, tracee->row, index);
            any = true;
        } else if (tracee && buffer->kind == BUFFER_LOADED) {
            late_objects_take(recorder, tracee, buffer);
            arena_give_back(view, tracee->row, index);
            any = true;
        }
    }
    return any;
}

ORDERING(oldest_first, struct buffer,
         COMPARE(a->started, b->started) ?: COMPARE(a->sequence, b->sequence));

// The scan can see a buffer and miss the one before it, which the next pass then finds.
static bool is_due(const struct tracee *tracee, const struct buffer *buffer)
{
    const struct tracee_thread *thread = pointer_get(&tracee->threads, buffer->thread);
    return buffer->sequence == (thread ? thread->next_sequence : 0);
}

// Reading has left each cache line shared with the writer's core, where every store would wait for
// our copy to be revoked. Once we own the lines, its prefetcher fetches them ready for writing.
static void scrub(const struct buffer *buffer)
{
    memset((void *)(buffer->header + 1), 0, buffer->filled - sizeof *buffer->header);
}

// These left a flight ring for a trigger's sake, and the trigger has been taken since.
static void release_pinned(struct recorder *recorder, const struct buffer_list *buffers)
{
    const struct arena_view *view = &recorder->host.view;
    for (size_t i = 0; i < buffers->all.count; i++) {
        const struct buffer *buffer = &buffers->all.items[i];
        if (!collector_tracee(&recorder->collector, buffer->row))
            continue;
        arena_count_overwritten(arena_process(view, buffer->row), buffer->header);
        host_discard_buffer(&recorder->host, buffer->index);
        arena_give_back(view, buffer->row, buffer->index);
    }
}

static bool read_buffers(struct recorder *recorder, struct buffer_list *buffers)
{
    size_t done = 0, bytes = 0;
    vector_sort(&buffers->all, oldest_first);
    for (size_t i = 0; i < buffers->all.count && bytes < BYTES_PER_PASS; i++) {
        const struct buffer *buffer = &buffers->all.items[i];
        struct tracee *tracee = collector_tracee(&recorder->collector, buffer->row);
        if (!tracee || !is_due(tracee, buffer))
            continue;
        budget_count(&recorder->budget, tracee, buffer);
        collector_read(&recorder->collector, tracee, buffer, timebase_now(&recorder->timebase));
        scrub(buffer);
        arena_give_back(&recorder->host.view, buffer->row, buffer->index);
        bytes += buffer->filled;
        if (++done % BUFFERS_PER_WAKE == 0)
            arena_wake_waiters(&recorder->host.view);
    }
    recorder->backlog = done && done < buffers->all.count;
    return done;
}

static bool read_posts(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    recorder_admit(recorder);
    // The calls are listed first, so that the objects that they name, and the triggers that pinned
    // them, are sure to be seen below.
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, &collector->view, ANY_ROW, STATE_BIT(SLOT_FULL));
    bool busy = read_notices(recorder);
    if (busy)
        arena_wake_waiters(&collector->view);
    if (recorder->budget.has_counted)
        read_counts(recorder);
    if (collector->config.mode != ARENA_FLIGHT)
        return read_buffers(recorder, &buffers) || busy;
    recorder_drain_kernel(recorder);
    EACH_TRACEE (tracee, collector)
        busy |= triggers_take(&recorder->triggers, collector, tracee, &recorder->waits);
    release_pinned(recorder, &buffers);
    return busy;
}

bool recorder_drain(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    struct host *host = &recorder->host;
    returns_look(&recorder->returns);
    recorder_drain_kernel(recorder);
    bool returned = returns_tell(&recorder->returns);
    sampler_look(recorder->sampler, recorder->returns.looked);
    bool busy = (host_take_posts(host) || recorder->backlog) && read_posts(recorder);
    atomic_fetch_add(&collector->view.header->idle_passes, !busy);
    arena_wake_waiters(&collector->view);
    // A ring's first lap would cost the program half as much again in page faults, so we take them.
    return (collector->config.mode == ARENA_FLIGHT &&
            host_commit_ahead(host, collector->live_tracees)) ||
           busy || returned;
}

void recorder_write_tracee(struct recorder *recorder, struct tracee *tracee,
                           struct buffer_list *buffers, uint64_t now)
{
    struct collector *collector = &recorder->collector;
    struct wait_list waits = {0};
    waits_copy(&recorder->waits, MAX((uint64_t)tracee->facts.started, recorder->header.start_ticks),
               &waits);
    triggers_surrender(&recorder->triggers, tracee, buffers, &waits);
    buffers_sort(buffers);
    if (recorder->budget.has_counted)
        counts_write(collector, tracee);
    collector_read_last(collector, tracee, buffers, now);
    triggers_resolve(&recorder->triggers, collector, tracee);
    waits_write(&waits, collector, tracee);
    free(waits.all.items);
    budget_forget(tracee);
    account_dismiss(&recorder->account, tracee);
    collector_forget(collector, tracee);
}

void recorder_write_so_far(struct recorder *recorder, uint64_t now)
{
    struct collector *collector = &recorder->collector;
    // A process, an object or a trigger may have come since the last pass.
    recorder_admit(recorder);
    recorder_drain_kernel(recorder);
    switches_divide(&recorder->waits.switches, monotonic_ns());
    EACH_TRACEE (tracee, collector)
        triggers_take(&recorder->triggers, collector, tracee, &recorder->waits);
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_capture(&buffers, &collector->view, ANY_ROW, collector->config.min_ticks);
    read_notices(recorder);
    EACH_TRACEE (tracee, collector) {
        struct wait_list waits = {0};
        collector_refresh(collector, tracee);
        waits_copy(&recorder->waits, recorder->header.start_ticks, &waits);
        triggers_surrender(&recorder->triggers, tracee, &buffers, &waits);
        buffers_sort(&buffers);
        if (recorder->budget.has_counted)
            counts_write(collector, tracee);
        collector_read_so_far(collector, tracee, &buffers, now);
        triggers_resolve(&recorder->triggers, collector, tracee);
        waits_write(&waits, collector, tracee);
        free(waits.all.items);
    }
}

void recorder_end_tracee(struct recorder *recorder, struct tracee *tracee, uint64_t now)
{
    struct collector *collector = &recorder->collector;
    const struct arena_view *view = &collector->view;
    uint32_t row = tracee->row;
    read_notices(recorder);
    recorder_drain_kernel(recorder);
    triggers_take(&recorder->triggers, collector, tracee, &recorder->waits);
    collector_refresh(collector, tracee);
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, view, row, STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL));
    recorder_write_tracee(recorder, tracee, &buffers, now);
    host_release_process(&recorder->host, row);
}
