// A repeat starts where a thread's time fails to advance and the very same record lies earlier in
// the file. It lasts until the thread's time has caught up.
#include "xray/files/repeats.h"

#include <stdlib.h>

#include "xray/files/threads.h"

// Looking back may read this many chunks for each that the log has.
enum { LOOKS_PER_CHUNK = 16, SPARE_LOOKS = 4096 };

struct finding {
    struct xray_reading *reading;
    struct xray_threads threads;
    VECTOR(uint64_t) ties; // for each thread, how many of its records have its last time
    struct xray_batch batch, earlier;
    size_t chunk;
    uint64_t number; // of the record at hand
    uint64_t looks_left;
    bool steps_back;

    bool repeating;
    uint64_t repeated_time, repeated_ties;
};

// 1 if `record` is among the others, 0 if it cannot be there or before, and -1 if it may be before.
static int look_among(const struct xray_record *others, size_t count,
                      const struct xray_record *record)
{
    while (count--) {
        const struct xray_record *other = &others[count];
        if (other->tid != record->tid || other->pid != record->pid)
            continue;
        if (other->time < record->time)
            return 0;
        if (other->time == record->time && other->function == record->function &&
            other->kind == record->kind)
            return 1;
    }
    return -1;
}

static bool came_before(struct finding *finding, size_t index, struct error *err)
{
    const struct xray_record *record = &finding->batch.records.items[index];
    int found = look_among(finding->batch.records.items, index, record);
    for (size_t chunk = finding->chunk; found < 0 && chunk && finding->looks_left; chunk--) {
        finding->looks_left--;
        if (!xray_log_decode(finding->reading->log, chunk - 1, &finding->earlier, err))
            return false;
        found = look_among(finding->earlier.records.items, finding->earlier.records.count, record);
    }
    return found > 0;
}

static void mark_repeat(struct finding *finding, uint64_t time)
{
    struct xray_reading *reading = finding->reading;
    size_t count = reading->repeats.count;
    if (count && reading->repeats.items[count - 1].last + 1 == finding->number)
        reading->repeats.items[count - 1].last++;
    else
        vector_push(&reading->repeats, (struct xray_repeat){finding->number, finding->number});
    reading->repeat_count++;
    finding->repeated_time = time;
}

static void examine(struct finding *finding, size_t index, struct error *err)
{
    const struct xray_record *record = &finding->batch.records.items[index];
    uint32_t before = finding->threads.current ? finding->threads.current->number : 0;
    struct xray_thread *thread = xray_thread_of(&finding->threads, record);
    bool switched = thread->number != before;
    vector_reserve(&finding->ties, finding->threads.count);
    uint64_t *ties = &finding->ties.items[thread->number];

    if (likely(record->time > thread->last_time)) {
        finding->repeating = false;
        thread->last_time = record->time;
        *ties = 1;
        return;
    }
    bool behind = record->time < thread->last_time;
    if (switched || !finding->repeating || record->time < finding->repeated_time) {
        finding->repeating = (behind || switched) && came_before(finding, index, err);
        finding->repeated_ties = 0;
    }
    if (finding->repeating && (behind || finding->repeated_ties++ < *ties)) {
        mark_repeat(finding, record->time);
        return;
    }
    finding->repeating = false;
    finding->steps_back |= behind;
    *ties = behind ? 1 : *ties + 1;
    thread->last_time = record->time;
}

static void free_finding(struct finding *finding)
{
    xray_threads_free(&finding->threads);
    xray_batch_free(&finding->batch);
    xray_batch_free(&finding->earlier);
    free(finding->ties.items);
}

bool xray_reading_plan(struct xray_reading *reading, struct error *err)
{
    struct xray_log *log = reading->log;
    if (log->format != XRAY_FORMAT_BASIC)
        return xray_log_best_order(log, &reading->order, err);
    SCOPED(free_finding)
    struct finding finding = {
        .reading = reading,
        .looks_left = LOOKS_PER_CHUNK * (uint64_t)log->chunk_count + SPARE_LOOKS,
    };
    for (; finding.chunk < log->chunk_count && !err->kind; finding.chunk++) {
        if (!xray_log_decode(log, finding.chunk, &finding.batch, err))
            return false;
        for (size_t i = 0; i < finding.batch.records.count; i++, finding.number++)
            examine(&finding, i, err);
    }
    if (!err->kind && finding.steps_back && !reading->repeat_count)
        return xray_log_best_order(log, &reading->order, err);
    return !err->kind;
}

struct filter {
    const struct xray_repeat *repeats;
    size_t repeat_count, next;
    uint64_t number;
    bool (*visit)(void *context, const struct xray_record *record);
    void *context;
};

static bool filter_records(void *context, const struct xray_record *records, size_t count)
{
    struct filter *filter = context;
    const struct xray_repeat *repeats = filter->repeats;
    for (size_t i = 0; i < count; i++, filter->number++) {
        if (filter->next < filter->repeat_count && filter->number >= repeats[filter->next].first)
            filter->next += filter->number == repeats[filter->next].last;
        else if (!filter->visit(filter->context, &records[i]))
            return false;
    }
    return true;
}

bool xray_reading_run(const struct xray_reading *reading,
                      bool (*visit)(void *context, const struct xray_record *record), void *context,
                      struct error *err)
{
    struct filter filter = {reading->repeats.items, reading->repeats.count, 0, 0, visit, context};
    return xray_log_read(reading->log, reading->order, filter_records, &filter, err);
}

void xray_reading_free(struct xray_reading *reading)
{
    free(reading->repeats.items);
}
