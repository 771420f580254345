// Takes what the programs have handed in, and gives the buffers back.
#include <stdlib.h>
#include <string.h>

#include "record/recorder.h"

enum {
    BUFFERS_PER_PASS = 128, // so that questions and signals never wait long
    BUFFERS_PER_WAKE = 16,  // so that a waiting thread has a run of buffers ahead of it
};

static void give_back(struct recorder *recorder, uint32_t index, uint32_t row, bool counted)
{
    const struct arena_view *view = &recorder->host.view;
    arena_free(view, index);
    if (counted) {
        atomic_fetch_sub(&arena_process(view, row)->held, 1);
        atomic_fetch_sub(&arena_process(view, row)->queued, 1);
    }
    atomic_fetch_sub(&view->header->queued, 1);
}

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
            answer(recorder, tracee, buffer);
            atomic_store(&arena_slot(view, index)->owner, slot_owner(tracee->row, SLOT_ANSWERED));
            any = true;
        } else if (tracee && (buffer->kind == BUFFER_OBJECTS || buffer->kind == BUFFER_QUESTION)) {
            if (buffer->kind == BUFFER_OBJECTS)
                tracee_place_all(&recorder->collector, tracee, buffer);
            give_back(recorder, index, tracee->row, false);
            any = true;
        }
    }
    return any;
}

static int oldest_first(const void *left, const void *right)
{
    const struct buffer *a = left, *b = right;
    if (a->started != b->started)
        return a->started < b->started ? -1 : 1;
    return COMPARE(a->sequence, b->sequence);
}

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

// A ring's first lap would cost the program half as much again in page faults, so we take them.
static bool prepare_rings(struct recorder *recorder)
{
    const struct collector *collector = &recorder->collector;
    uint32_t quota = collector->config.quota;
    uint64_t room = 0;
    if (collector->config.mode != ARENA_FLIGHT)
        return false;
    EACH_TRACEE (tracee, collector)
        room +=
            quota - MIN(quota, atomic_load(&arena_process(&collector->view, tracee->row)->held));
    return host_commit_ahead(&recorder->host, room);
}

static size_t read_buffers(struct recorder *recorder, struct buffer_list *buffers)
{
    size_t done = 0;
    if (buffers->all.count)
        qsort(buffers->all.items, buffers->all.count, sizeof(struct buffer), oldest_first);
    for (size_t i = 0; i < buffers->all.count && done < BUFFERS_PER_PASS; i++) {
        const struct buffer *buffer = &buffers->all.items[i];
        struct tracee *tracee = collector_tracee(&recorder->collector, buffer->row);
        if (!tracee || !is_due(tracee, buffer))
            continue;
        budget_count(&recorder->budget, tracee, buffer);
        collector_read(&recorder->collector, tracee, buffer, timebase_now(&recorder->timebase));
        scrub(buffer);
        give_back(recorder, buffer->index, buffer->row, true);
        if (++done % BUFFERS_PER_WAKE == 0)
            arena_wake_waiters(&recorder->host.view);
    }
    return done;
}

bool recorder_drain(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    recorder_admit(recorder);
    // The calls are listed first, so that the objects that they name are sure to be seen below.
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, &collector->view, ANY_ROW, STATE_BIT(SLOT_FULL));
    bool busy = read_notices(recorder);
    recorder_drain_kernel(recorder, false);
    EACH_TRACEE (tracee, collector)
        busy |= triggers_take(&recorder->triggers, collector, tracee, &recorder->waits);
    if (busy)
        arena_wake_waiters(&collector->view);
    busy |= read_buffers(recorder, &buffers) != 0;
    atomic_fetch_add(&collector->view.header->idle_passes, !busy);
    arena_wake_waiters(&collector->view);
    return prepare_rings(recorder) || busy;
}

void recorder_write_tracee(struct recorder *recorder, struct tracee *tracee,
                           struct buffer_list *buffers, uint64_t now)
{
    struct collector *collector = &recorder->collector;
    struct wait_list waits = {0};
    waits_copy(&recorder->waits, tracee->facts.started, &waits);
    triggers_surrender(&recorder->triggers, tracee, buffers, &waits);
    buffers_sort(buffers);
    collector_read_last(collector, tracee, buffers, now);
    triggers_resolve(&recorder->triggers, collector, tracee);
    waits_write(&waits, collector, tracee);
    free(waits.all.items);
    budget_forget(tracee);
    collector_forget(collector, tracee);
}

void recorder_end_tracee(struct recorder *recorder, struct tracee *tracee, uint64_t now)
{
    struct collector *collector = &recorder->collector;
    const struct arena_view *view = &collector->view;
    uint32_t row = tracee->row;
    read_notices(recorder);
    recorder_drain_kernel(recorder, false);
    triggers_take(&recorder->triggers, collector, tracee, &recorder->waits);
    collector_refresh(collector, tracee);
    recorder->result->died |=
        !tracee->facts.exited && (pid_t)tracee->facts.pid == recorder->request->pid;
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, view, row, STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL));
    recorder_write_tracee(recorder, tracee, &buffers, now);

    for (uint32_t index = 0, used = arena_buffers_used(view); index < used; index++) {
        uint32_t owner = atomic_load(&arena_slot(view, index)->owner), state = owner & 0xff;
        if (owner >> 8 != row || state == SLOT_FREE)
            continue;
        arena_free(view, index);
        atomic_fetch_sub(&view->header->queued, state == SLOT_FULL);
    }
    struct arena_process *facts = arena_process(view, row);
    memset((char *)facts + sizeof facts->state, 0, sizeof *facts - sizeof facts->state);
    atomic_store(&facts->state, PROCESS_FREE);
}
