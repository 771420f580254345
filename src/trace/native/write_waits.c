// Encodes waits as short runs, each of one thread. They stay uncompressed, so that a reader can
// fetch one run without the rest of its chunk.
#include "trace/native/output.h"

enum { WAITS_PER_CHUNK = 32 << 10, WAITS_PER_RUN = 512 };

static int by_thread(const void *left, const void *right)
{
    const struct pending_wait *a = left, *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

// Encodes the run that begins at `waits`, and returns its length.
static size_t put_run(const struct pending_wait *waits, size_t most, struct bytes *directory,
                      struct bytes *body)
{
    size_t count = 0, offset = body->size;
    uint64_t start = waits[0].wait.start, time = start;
    for (; count < most && waits[count].thread == waits[0].thread; count++) {
        const struct trace_wait *wait = &waits[count].wait;
        uint64_t from = MAX(wait->start, time), to = MAX(wait->end, from);
        bytes_varint(body, from - time);
        bytes_varint(body, (to - from) << 1 | wait->runnable);
        time = to;
    }
    bytes_varint(directory, waits[0].thread);
    bytes_varint(directory, start);
    bytes_varint(directory, time - start);
    bytes_varint(directory, body->size - offset);
    return count;
}

void waits_flush(struct trace_writer *writer)
{
    size_t count = writer->waits.count;
    if (!count)
        return;
    qsort(writer->waits.items, count, sizeof *writer->waits.items, by_thread);
    SCOPED(bytes_free) struct bytes directory = {0};
    for (size_t i = 0; i < count;)
        i += put_run(writer->waits.items + i, MIN(count - i, (size_t)WAITS_PER_RUN), &directory,
                     &writer->body);
    output_data(writer, CHUNK_WAITS, &directory);
    writer->waits.count = 0;
}

void trace_writer_wait(struct trace_writer *writer, uint32_t thread, const struct trace_wait *wait)
{
    struct pending_wait pending = {
        .thread = thread,
        .order = (uint32_t)writer->waits.count,
        .wait = {output_time(writer, wait->start), output_time(writer, wait->end), wait->runnable},
    };
    vector_push(&writer->waits, pending);
    if (writer->waits.count == WAITS_PER_CHUNK)
        waits_flush(writer);
}
