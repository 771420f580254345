// Cuts streams into segments and writes them: a large one as a chunk, small ones together.
#include "trace/native/stream.h"

enum {
    // A stream's segments grow from the first size to the second, so that a cut loses only part
    // of a short recording. The columns of the largest fit in a second-level cache.
    FIRST_SEGMENT_EVENTS = 4 << 10,
    SEGMENT_EVENTS = 128 << 10,
    // Each segment repeats the stack, so under a deep one it is made long enough to pay for that.
    EVENTS_PER_FRAME = 4,
    OPERAND_BYTES_PER_EVENT = 2,
    // Reading one segment unpacks its whole chunk, so shared chunks stay small.
    SMALL_SEGMENT_SIZE = 6 << 10,
    SHARED_CHUNK_SIZE = 24 << 10,
    BUFFER_BUDGET = 16 << 20,
};

void event_columns_free(struct event_columns *columns)
{
    bytes_free(&columns->ops);
    bytes_free(&columns->deltas);
    bytes_free(&columns->operands);
}

static size_t columns_size(const struct event_columns *columns)
{
    return columns->ops.size + columns->deltas.size + columns->operands.size;
}

static void columns_clear(struct event_columns *columns)
{
    columns->ops.size = columns->deltas.size = columns->operands.size = 0;
}

static void write_columns(struct trace_writer *writer, struct event_columns *columns,
                          struct bytes *directory)
{
    if (!writer->failure) {
        struct packer *packer = &writer->packer;
        block_pack(packer, PACK_REPEATS, &columns->ops, EVENT_BLOCK_ALLOWANCE, &writer->body);
        block_pack(packer, PACK_NOISE, &columns->deltas, EVENT_BLOCK_ALLOWANCE, &writer->body);
        block_pack(packer, PACK_GENERAL, &columns->operands, EVENT_BLOCK_ALLOWANCE, &writer->body);
        output_data(writer, CHUNK_EVENTS, directory);
    }
    columns_clear(columns);
    directory->size = 0;
}

static void write_shared(struct trace_writer *writer)
{
    if (!writer->events.directory.size)
        return;
    write_columns(writer, &writer->events.shared, &writer->events.directory);
    writer->events.shared_chunks++;
}

static void list_segment(const struct trace_stream *stream, struct bytes *directory)
{
    bytes_varint(directory, stream->thread);
    bytes_varint(directory, stream->first_event);
    bytes_varint(directory, segment_events(stream));
    bytes_varint(directory, output_time(stream->writer, stream->start));
    bytes_varint(directory, stream->time - stream->start);
    bytes_varint(directory, stream->start_stalled);
    bytes_varint(directory, stream->columns.operands.size);
}

static void share_segment(struct trace_stream *stream)
{
    struct trace_writer *writer = stream->writer;
    struct event_columns *shared = &writer->events.shared, *own = &stream->columns;
    list_segment(stream, &writer->events.directory);
    bytes_append(&shared->ops, own->ops.data, own->ops.size);
    bytes_append(&shared->deltas, own->deltas.data, own->deltas.size);
    bytes_append(&shared->operands, own->operands.data, own->operands.size);
    columns_clear(own);
    stream->shared_chunk = writer->events.shared_chunks + 1;
    if (columns_size(shared) >= SHARED_CHUNK_SIZE)
        write_shared(writer);
}

static void write_segment(struct trace_stream *stream)
{
    struct trace_writer *writer = stream->writer;
    if (stream->shared_chunk > writer->events.shared_chunks)
        write_shared(writer); // it holds earlier events of this thread
    SCOPED(bytes_free) struct bytes directory = {0};
    list_segment(stream, &directory);
    write_columns(writer, &stream->columns, &directory);
}

static void segment_end(struct trace_stream *stream)
{
    size_t events = segment_events(stream);
    if (events && columns_size(&stream->columns) < SMALL_SEGMENT_SIZE)
        share_segment(stream);
    else if (events)
        write_segment(stream);
    columns_clear(&stream->columns);
    stream->first_event += events;
    stream->event_limit = stream->operand_limit = 0;
}

static void put_stack(struct trace_stream *stream)
{
    struct bytes *out = &stream->columns.operands;
    bytes_varint(out, stream->frames.count);
    uint64_t time = stream->writer->state.start_ticks, stalled = 0;
    for (size_t i = 0; i < stream->frames.count; i++) {
        const struct stream_frame *frame = &stream->frames.items[i];
        uint32_t flags = frame->flags | (frame->stalled_before != stalled ? FRAME_STALLED : 0);
        bytes_varint(out, (uint64_t)frame->function << FRAME_FLAG_BITS | flags);
        bytes_varint(out, frame->start - time);
        if (flags & FRAME_RESUMED)
            bytes_varint(out, frame->earlier);
        if (flags & FRAME_ARGUMENT)
            bytes_varint(out, frame->argument);
        if (flags & FRAME_STALLED)
            bytes_varint(out, frame->stalled_before - stalled);
        time = frame->start;
        stalled = frame->stalled_before;
    }
}

void segment_begin(struct trace_stream *stream, uint64_t time)
{
    segment_end(stream);
    stream->start = stream->time = time;
    stream->start_stalled = stream->stalled;
    stream->start_depth = stream->frames.count;
    put_stack(stream);

    size_t events = MIN(stream->first_event / 4 + FIRST_SEGMENT_EVENTS, (size_t)SEGMENT_EVENTS);
    stream->event_limit = MAX(events, stream->start_depth * EVENTS_PER_FRAME);
    stream->operand_limit =
        stream->columns.operands.size + stream->event_limit * OPERAND_BYTES_PER_EVENT;
}

void segment_release(struct trace_stream *stream)
{
    segment_end(stream);
    event_columns_free(&stream->columns);
    stream->writer->events.buffered -= stream->accounted;
    stream->accounted = 0;
}

static COLD void release_buffers(struct trace_writer *writer)
{
    for (struct trace_stream *stream = writer->events.streams; stream; stream = stream->next)
        if (segment_events(stream) >= stream->start_depth)
            segment_release(stream);
    writer->events.unreleased = writer->events.buffered;
}

void segment_account(struct trace_stream *stream)
{
    struct trace_writer *writer = stream->writer;
    const struct event_columns *columns = &stream->columns;
    size_t held = columns->ops.capacity + columns->deltas.capacity + columns->operands.capacity;
    writer->events.buffered += held - stream->accounted;
    stream->accounted = held;
    if (unlikely(writer->events.buffered > writer->events.unreleased + BUFFER_BUDGET))
        release_buffers(writer);
}

void streams_flush(struct trace_writer *writer)
{
    for (struct trace_stream *stream = writer->events.streams; stream; stream = stream->next)
        segment_release(stream);
    writer->events.unreleased = 0;
    write_shared(writer);
}
