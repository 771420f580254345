#include "record/kernel/waits.h"

#include <stdlib.h>

enum { RING_SIZE = 1 << 18 };

static void take(void *context, uint32_t tid, const struct trace_wait *in_ns)
{
    struct waits *waits = context;
    struct collector *collector = waits->collector;
    struct thread_wait entry = {{timebase_tick_at(waits->timebase, in_ns->start),
                                 timebase_tick_at(waits->timebase, in_ns->end), in_ns->runnable},
                                tid};
    if (collector->config.mode == ARENA_FLIGHT) {
        if (waits->ring.all.count < RING_SIZE)
            vector_push(&waits->ring.all, entry);
        else
            waits->ring.all.items[waits->oldest++ % RING_SIZE] = entry;
        return;
    }
    if (!pointer_get(&collector->threads_by_tid, tid) && !waits->looked) {
        collector_find_threads(collector);
        waits->looked = true;
    }
    const struct tracee_thread *thread = pointer_get(&collector->threads_by_tid, tid);
    if (thread)
        trace_writer_wait(collector->writer, thread->number, &entry.wait);
}

static void take_record(void *context, const struct kernel_record *record)
{
    struct waits *waits = context;
    switches_take(&waits->switches, record);
    waits->looked &= record->kind != KERNEL_DRAINED;
}

void waits_listen(struct waits *waits, struct rings *rings, struct collector *collector,
                  const struct timebase *timebase)
{
    *waits = (struct waits){.switches = {.visit = take, .context = waits},
                            .collector = collector,
                            .timebase = timebase};
    rings_listen(rings, take_record, waits);
}

void waits_copy(const struct waits *waits, uint64_t since, struct wait_list *list)
{
    for (size_t i = 0; i < waits->ring.all.count; i++)
        if (waits->ring.all.items[i].wait.end > since)
            vector_push(&list->all, waits->ring.all.items[i]);
}

ORDERING(by_thread_and_time, struct thread_wait,
         COMPARE(a->tid, b->tid) ?: COMPARE(a->wait.start, b->wait.start));

static size_t first_of(const struct wait_list *list, uint32_t tid)
{
    return COUNT_LEADING(i, list->all.count, list->all.items[i].tid < tid);
}

void waits_write(struct wait_list *list, struct collector *collector, const struct tracee *tracee)
{
    if (!list->all.count || !tracee->pid)
        return;
    vector_sort(&list->all, by_thread_and_time);
    EACH_TRACEE_THREAD (thread, tracee) {
        uint64_t written = 0;
        for (size_t at = first_of(list, thread->facts.tid);
             at < list->all.count && list->all.items[at].tid == thread->facts.tid; at++) {
            const struct trace_wait *wait = &list->all.items[at].wait;
            if (wait->end > written && wait->start < thread->facts.end) {
                trace_writer_wait(collector->writer, thread->number, wait);
                written = wait->end;
            }
        }
    }
}

void waits_free(struct waits *waits)
{
    switches_free(&waits->switches);
    free(waits->ring.all.items);
}
