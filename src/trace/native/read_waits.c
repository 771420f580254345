// Indexes the runs of waits and of blocking calls, and decodes those that a question touches.
#include "trace/native/input.h"

static uint64_t wait_run_owner(enum chunk_kind kind, uint64_t thread)
{
    return (uint64_t)kind << 32 | thread;
}

void wait_runs_list(struct native *native, const struct chunk *chunk, struct cursor *directory)
{
    const uint64_t max_ticks = native->timebase.max_ticks;
    const size_t listed = native->wait_runs.count;
    uint64_t body = chunk->offset + CHUNK_HEADER_SIZE + chunk->header.head_size;
    uint32_t at = 0;
    while (cursor_left(directory)) {
        struct wait_run run = {.chunk = (size_t)(chunk - native->chunks.items),
                               .offset = body + at};
        run.owner = wait_run_owner(chunk->header.kind, cursor_bounded(directory, MAX_ROWS - 1));
        run.start = get_ticks(directory, max_ticks);
        run.end = run.start + get_ticks(directory, max_ticks - run.start);
        run.size = (uint32_t)cursor_bounded(directory, chunk->header.body_size - at);
        at += run.size;
        vector_push(&native->wait_runs, run);
    }
    if (directory->failed)
        native->wait_runs.count = listed;
}

ORDERING(by_owner_and_place, struct wait_run,
         COMPARE(a->owner, b->owner) ?: COMPARE(a->offset, b->offset));

void wait_runs_sort(struct native *native)
{
    vector_sort(&native->wait_runs, by_owner_and_place);
}

// The first run of `owner` that ends at or after `time`.
static size_t find_run(const struct native *native, uint64_t owner, uint64_t time)
{
    const struct wait_run *runs = native->wait_runs.items;
    return COUNT_LEADING(i, native->wait_runs.count,
                         runs[i].owner != owner ? runs[i].owner < owner
                                                : ticks_to_ns(native, runs[i].end) < time);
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

// A run that is being decoded.
struct run_reader {
    const struct native *native;
    const struct wait_run *run;
    struct cursor cursor;
    uint64_t time, address; // of the item before
    struct wait_site sites[WAITS_PER_RUN];
    size_t site_count;
};

static struct trace_wait get_wait(struct run_reader *reader)
{
    uint64_t end = reader->run->end;
    uint64_t start = reader->time + cursor_bounded(&reader->cursor, end - reader->time);
    uint64_t word = cursor_bounded(&reader->cursor, (end - start) << 1 | 1);
    reader->time = start + (word >> 1);
    return (struct trace_wait){ticks_to_ns(reader->native, start),
                               ticks_to_ns(reader->native, reader->time), .runnable = word & 1};
}

static const char *get_string(struct cursor *cursor)
{
    const char *text = (const char *)cursor_take(cursor, 0);
    return text && cursor_take(cursor, strnlen(text, cursor_left(cursor)) + 1) ? text : "";
}

static struct trace_blocking get_blocking(struct run_reader *reader, const struct trace_wait *wait)
{
    struct cursor *cursor = &reader->cursor;
    size_t number = cursor_bounded(cursor, MIN(reader->site_count, (size_t)WAITS_PER_RUN - 1));
    if (number == reader->site_count) {
        struct wait_site *site = &reader->sites[reader->site_count++];
        uint64_t kind = cursor_varint(cursor);
        site->kind = kind < WAIT_KINDS ? (enum wait_kind)kind : WAIT_OTHER;
        site->line = (uint32_t)cursor_bounded(cursor, UINT32_MAX);
        site->in = get_string(cursor);
        site->file = get_string(cursor);
    }
    struct trace_blocking blocking = {wait->start, wait->end, .site = reader->sites[number]};
    blocking.address = reader->address += zigzag_decode(cursor_varint(cursor));
    blocking.waker_tid = (uint32_t)cursor_bounded(cursor, UINT32_MAX);
    uint64_t woken = cursor_bounded(cursor, reader->time + 1);
    blocking.woken = woken ? ticks_to_ns(reader->native, reader->time + 1 - woken) : 0;
    return blocking;
}

// One of the two functions is given.
struct wait_query {
    uint64_t start, end;
    bool (*wait)(void *context, const struct trace_wait *);
    bool (*blocking)(void *context, const struct trace_blocking *);
    void *context;
};

// Returns false once the query is over.
static bool visit_run(struct run_reader *reader, const struct wait_query *query)
{
    reader->time = reader->run->start;
    reader->address = reader->site_count = 0;
    while (cursor_left(&reader->cursor)) {
        struct trace_wait wait = get_wait(reader);
        struct trace_blocking blocking = {0};
        if (query->blocking)
            blocking = get_blocking(reader, &wait);
        if (reader->cursor.failed || wait.end < query->start)
            continue;
        if (wait.start > query->end ||
            !(query->blocking ? query->blocking(query->context, &blocking)
                              : query->wait(query->context, &wait)))
            return false;
    }
    return true;
}

static bool read_runs(struct native *native, uint64_t owner, const struct wait_query *query,
                      struct error *err)
{
    SCOPED(chunk_buffers_free) struct chunk_buffers buffers = {0};
    struct run_reader reader;
    reader.native = native;
    for (size_t i = find_run(native, owner, query->start); i < native->wait_runs.count; i++) {
        const struct wait_run *run = reader.run = &native->wait_runs.items[i];
        if (run->owner != owner || ticks_to_ns(native, run->start) > query->end)
            break;
        enum read_result result = load_run(native, run, &buffers, err);
        if (result == READ_FAILED)
            return false;
        reader.cursor = cursor_make(buffers.raw.data, result == READ_OK ? buffers.raw.size : 0);
        if (!visit_run(&reader, query))
            break;
        if (reader.cursor.failed)
            chunk_condemn(native, &native->chunks.items[run->chunk]);
    }
    return true;
}

bool trace_read_waits(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                      bool (*visit)(void *context, const struct trace_wait *), void *context,
                      struct error *err)
{
    const struct wait_query query = {start, end, .wait = visit, .context = context};
    return thread >= trace->thread_count ||
           read_runs(trace->native, wait_run_owner(CHUNK_WAITS, thread), &query, err);
}

bool trace_read_blocking(struct trace *trace, uint32_t thread, uint64_t start, uint64_t end,
                         bool (*visit)(void *context, const struct trace_blocking *), void *context,
                         struct error *err)
{
    const struct wait_query query = {start, end, .blocking = visit, .context = context};
    return read_runs(trace->native, wait_run_owner(CHUNK_BLOCKING, thread), &query, err);
}
