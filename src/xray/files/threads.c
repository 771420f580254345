#include "xray/files/threads.h"

#include <stdlib.h>

struct xray_thread *xray_thread_find(struct xray_threads *threads, uint32_t pid, uint32_t tid)
{
    pid = threads->ignore_pids ? 0 : pid;
    uint32_t number = index_intern(&threads->numbers, (uint64_t)pid << 32 | tid, threads->count);
    if (number == threads->count)
        vector_push(threads, (struct xray_thread){.tid = tid, .pid = pid, .number = number});
    return threads->current = &threads->items[number];
}

void xray_threads_free(struct xray_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        free(threads->items[i].frames.items);
    free(threads->items);
    index_free(&threads->numbers);
    *threads = (struct xray_threads){.ignore_pids = threads->ignore_pids};
}

// What reading a log in one order shows.
struct trial {
    struct xray_threads threads;
    uint64_t mismatches;
    bool steps_back;
};

static bool try_records(void *context, const struct xray_record *records, size_t count)
{
    struct trial *trial = context;
    for (const struct xray_record *record = records; record < records + count; record++) {
        struct xray_thread *thread = xray_thread_of(&trial->threads, record);
        trial->steps_back |= record->time < thread->last_time;
        thread->last_time = record->time;
        if (xray_is_entry(record)) {
            vector_push(&thread->frames, (struct xray_frame){.function = record->function});
        } else if (!xray_is_event(record)) {
            size_t depth = xray_depth_of(thread, record->function);
            trial->mismatches += depth == 0 || depth < thread->frames.count;
            if (depth)
                thread->frames.count = depth - 1;
        }
    }
    return true;
}

static struct trial try_order(struct xray_log *log, enum xray_order order, struct error *err)
{
    struct trial trial = {.threads.ignore_pids = true};
    xray_log_read(log, order, try_records, &trial, err);
    xray_threads_free(&trial.threads);
    return trial;
}

bool xray_log_best_order(struct xray_log *log, enum xray_order *order, struct error *err)
{
    struct trial logged = try_order(log, XRAY_AS_LOGGED, err);
    bool sorting_helps = !err->kind && logged.steps_back && logged.mismatches &&
                         try_order(log, XRAY_BY_TIME, err).mismatches < logged.mismatches;
    *order = sorting_helps ? XRAY_BY_TIME : XRAY_AS_LOGGED;
    return !err->kind;
}
