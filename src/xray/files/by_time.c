// A stable sort of a log by time. A first pass finds each chunk's earliest time. The merge then
// loads a chunk only when that time has come, so it holds just the chunks that overlap: about one
// for each thread.
#include <stdlib.h>

#include "xray/files/formats.h"

struct place {
    uint64_t time;
    size_t chunk;
};

struct open_chunk {
    struct place next; // of its next record
    struct xray_batch batch;
    size_t at;
};

struct merge {
    VECTOR(struct place) waiting;
    VECTOR(struct open_chunk) heap;
};

static bool precedes(struct place a, struct place b)
{
    return a.time < b.time || (a.time == b.time && a.chunk < b.chunk);
}

ORDERING(compare_places, struct place, precedes(*a, *b) ? -1 : precedes(*b, *a));

static bool list_chunks(struct xray_log *log, struct merge *merge, struct error *err)
{
    SCOPED(xray_batch_free) struct xray_batch batch = {0};
    for (size_t chunk = 0; chunk < log->chunk_count; chunk++) {
        if (!xray_log_decode(log, chunk, &batch, err))
            return false;
        uint64_t earliest = UINT64_MAX;
        for (size_t i = 0; i < batch.records.count; i++)
            earliest = MIN(earliest, batch.records.items[i].time);
        if (batch.records.count)
            vector_push(&merge->waiting, (struct place){earliest, chunk});
    }
    vector_sort(&merge->waiting, compare_places);
    return true;
}

static void sort_batch(struct xray_batch *batch)
{
    struct xray_record *records = batch->records.items;
    size_t count = batch->records.count;
    size_t sorted = 1;
    while (sorted < count && records[sorted - 1].time <= records[sorted].time)
        sorted++;
    if (sorted >= count)
        return;
    SCOPED(free_pointer) struct place *places = xcalloc(count, sizeof *places);
    SCOPED(free_pointer) struct xray_record *copy = xcalloc(count, sizeof *copy);
    memcpy(copy, records, count * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        places[i] = (struct place){records[i].time, i};
    qsort(places, count, sizeof *places, compare_places);
    for (size_t i = 0; i < count; i++)
        records[i] = copy[places[i].chunk];
}

static void swap(struct open_chunk *a, struct open_chunk *b)
{
    struct open_chunk kept = *a;
    *a = *b;
    *b = kept;
}

static void sift_down(struct merge *merge)
{
    struct open_chunk *heap = merge->heap.items;
    for (size_t at = 0, child = 1; child < merge->heap.count; at = child, child = 2 * at + 1) {
        if (child + 1 < merge->heap.count && precedes(heap[child + 1].next, heap[child].next))
            child++;
        if (!precedes(heap[child].next, heap[at].next))
            break;
        swap(&heap[at], &heap[child]);
    }
}

static bool open_chunk(struct xray_log *log, struct merge *merge, struct place place,
                       struct error *err)
{
    struct open_chunk chunk = {.next = place};
    if (!xray_log_decode(log, place.chunk, &chunk.batch, err) || !chunk.batch.records.count) {
        xray_batch_free(&chunk.batch);
        return !err->kind;
    }
    sort_batch(&chunk.batch);
    vector_push(&merge->heap, chunk);
    struct open_chunk *heap = merge->heap.items;
    for (size_t at = merge->heap.count - 1; at && precedes(heap[at].next, heap[(at - 1) / 2].next);
         at = (at - 1) / 2)
        swap(&heap[at], &heap[(at - 1) / 2]);
    return true;
}

// Gives the first chunk's records, up to `limit` or the next record of another open chunk.
static bool give_run(struct merge *merge, struct place limit, xray_visit *visit, void *context)
{
    struct open_chunk *first = merge->heap.items;
    for (size_t child = 1; child <= 2 && child < merge->heap.count; child++)
        if (precedes(first[child].next, limit))
            limit = first[child].next;
    const struct xray_record *records = first->batch.records.items;
    size_t from = first->at;
    while (++first->at < first->batch.records.count) {
        first->next.time = records[first->at].time;
        if (!precedes(first->next, limit))
            break;
    }
    bool go_on = visit(context, records + from, first->at - from);
    if (first->at == first->batch.records.count) {
        xray_batch_free(&first->batch);
        *first = merge->heap.items[--merge->heap.count];
    }
    sift_down(merge);
    return go_on;
}

static void free_merge(struct merge *merge)
{
    for (size_t i = 0; i < merge->heap.count; i++)
        xray_batch_free(&merge->heap.items[i].batch);
    free(merge->heap.items);
    free(merge->waiting.items);
}

bool xray_log_read_by_time(struct xray_log *log, xray_visit *visit, void *context,
                           struct error *err)
{
    SCOPED(free_merge) struct merge merge = {0};
    if (!list_chunks(log, &merge, err))
        return false;
    for (size_t opened = 0; opened < merge.waiting.count || merge.heap.count;) {
        struct place next = {UINT64_MAX, SIZE_MAX};
        if (opened < merge.waiting.count)
            next = merge.waiting.items[opened];
        if (merge.heap.count == 0 || precedes(next, merge.heap.items[0].next)) {
            opened++;
            if (!open_chunk(log, &merge, next, err))
                return false;
        } else if (!give_run(&merge, next, visit, context)) {
            break;
        }
    }
    return true;
}
