// Indexes the runs of waits, and decodes those that a question touches.
#include "trace/native/input.h"

void wait_runs_list(struct native *native, const struct chunk *chunk, struct cursor *directory)
{
    const uint64_t max_ticks = native->timebase.max_ticks;
    const size_t listed = native->wait_runs.count;
    uint64_t body = chunk->offset + CHUNK_HEADER_SIZE + chunk->header.head_size;
    uint32_t at = 0;
    while (cursor_left(directory)) {
        struct wait_run run = {.chunk = (size_t)(chunk - native->chunks.items),
                               .offset = body + at};
        run.thread = (uint32_t)cursor_bounded(directory, MAX_ROWS - 1);
        run.start = get_ticks(directory, max_ticks);
        run.end = run.start + get_ticks(directory, max_ticks - run.start);
        run.size = (uint32_t)cursor_bounded(directory, chunk->header.body_size - at);
        at += run.size;
        vector_push(&native->wait_runs, run);
    }
    if (directory->failed)
        native->wait_runs.count = listed;
}

static int by_thread_and_place(const void *left, const void *right)
{
    const struct wait_run *a = left, *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return a->offset < b->offset ? -1 : a->offset > b->offset;
}

void wait_runs_sort(struct native *native)
{
    if (native->wait_runs.count)
        qsort(native->wait_runs.items, native->wait_runs.count, sizeof(struct wait_run),
              by_thread_and_place);
}

// The first run of `thread` that ends at or after `time`.
static size_t find_run(const struct native *native, uint32_t thread, uint64_t time)
{
    size_t low = 0, high = native->wait_runs.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct wait_run *run = &native->wait_runs.items[middle];
        if (run->thread < thread || (run->thread == thread && ticks_to_ns(native, run->end) < time))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Reads one run into `buffers->raw`. Its whole chunk is read only the first time, for the checksum.
static enum read_result load_run(struct native *native, const struct wait_run *run,
                                 struct chunk_buffers *buffers, struct error *err)
{
    struct chunk *chunk = &native->chunks.items[run->chunk];
    if (atomic_load(&chunk->health) != CHUNK_INTACT) {
        enum read_result result = chunk_read_body(native, chunk, buffers, err);
        if (result != READ_OK)
            return result;
    }
    buffers->raw.size = 0;
    ssize_t size = trace_pread(native->trace, bytes_room(&buffers->raw, run->size), run->size,
                               run->offset, err);
    if (size < 0)
        return READ_FAILED;
    buffers->raw.size = (size_t)size;
    return READ_OK;
}

static bool next_wait(const struct native *native, const struct wait_run *run,
                      struct cursor *cursor, uint64_t *time, struct trace_wait *wait)
{
    *time += cursor_bounded(cursor, run->end - *time);
    wait->start = ticks_to_ns(native, *time);
    uint64_t word = cursor_bounded(cursor, (run->end - *time) << 1 | 1);
    *time += word >> 1;
    wait->end = ticks_to_ns(native, *time);
    wait->runnable = word & 1;
    return !cursor->failed;
}

bool native_read_waits(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                       bool (*visit)(void *context, const struct trace_wait *), void *context,
                       struct error *err)
{
    struct native *native = native_of(trace);
    SCOPED(chunk_buffers_free) struct chunk_buffers buffers = {0};
    for (size_t i = find_run(native, thread, start); i < native->wait_runs.count; i++) {
        const struct wait_run *run = &native->wait_runs.items[i];
        if (run->thread != thread || ticks_to_ns(native, run->start) > end)
            break;
        enum read_result result = load_run(native, run, &buffers, err);
        if (result == READ_FAILED)
            return false;
        struct cursor cursor = cursor_make(buffers.raw.data, buffers.raw.size);
        uint64_t time = run->start;
        while (result == READ_OK && cursor_left(&cursor)) {
            struct trace_wait wait;
            if (!next_wait(native, run, &cursor, &time, &wait))
                chunk_condemn(native, &native->chunks.items[run->chunk]);
            else if (wait.start > end || (wait.end >= start && !visit(context, &wait)))
                return true;
        }
    }
    return true;
}
