// Reads a segment, and mends the thread's stack where damage broke the chain of segments: frames
// are suspended before a hole, and resumed after it.
#include <inttypes.h>

#include "trace/native/decoder.h"

enum { LEAST_FRAME_SIZE = 2, MOST_IN_FLIGHT = 32 };

struct trace_decoder {
    struct chunk_buffers buffers;
    // The chunk last unpacked. Small segments share one.
    uint64_t serial;
    const struct chunk *chunk;
    struct bytes ops, deltas, operands;

    VECTOR(struct trace_frame) frames;
    struct decoder decoder;
};

struct trace_decoder *trace_decoder_new(void)
{
    return xcalloc(1, sizeof(struct trace_decoder));
}

void trace_decoder_free(struct trace_decoder **decoder)
{
    SCOPED(free_pointer) struct trace_decoder *reader = *decoder;
    *decoder = NULL;
    if (!reader)
        return;
    chunk_buffers_free(&reader->buffers);
    bytes_free(&reader->ops);
    bytes_free(&reader->deltas);
    bytes_free(&reader->operands);
    free(reader->frames.items);
    free(reader->decoder.stack.items);
}

static bool unpack_columns(struct trace_decoder *reader, const struct native *native,
                           const struct chunk *chunk)
{
    struct cursor body = cursor_make(reader->buffers.stored.data, reader->buffers.stored.size);
    ZSTD_DCtx **context = &reader->buffers.context;
    size_t index = chunk->first_segment + chunk->segment_count - 1;
    const struct segment *last = &native->segments.items[index];
    size_t events = last->event_offset + native->trace->segments[index].events;
    return block_unpack(context, &body, EVENT_BLOCK_ALLOWANCE, &reader->ops) &&
           block_unpack(context, &body, EVENT_BLOCK_ALLOWANCE, &reader->deltas) &&
           block_unpack(context, &body, EVENT_BLOCK_ALLOWANCE, &reader->operands) &&
           reader->ops.size == events * OP_SIZE && reader->deltas.size == events &&
           reader->operands.size == (size_t)last->operand_offset + last->operand_size;
}

static enum read_result load(struct trace_decoder *reader, struct native *native, size_t index,
                             struct error *err)
{
    struct chunk *chunk = &native->chunks.items[native->segments.items[index].chunk];
    if (reader->serial == native->serial && reader->chunk == chunk)
        return READ_OK;
    reader->chunk = NULL;
    enum read_result result = chunk_read_body(native, chunk, &reader->buffers, err);
    if (result != READ_OK)
        return result;
    if (!unpack_columns(reader, native, chunk)) {
        chunk_condemn(native, chunk);
        return READ_DAMAGED;
    }
    reader->serial = native->serial;
    reader->chunk = chunk;
    return READ_OK;
}

static struct decoder *start_decoder(struct trace_decoder *reader, const struct native *native,
                                     size_t index, const struct trace_sink *sink)
{
    const struct segment *segment = &native->segments.items[index];
    struct decoder *decoder = &reader->decoder;
    decoder->native = native;
    decoder->sink = sink;
    decoder->stopped = false;
    decoder->batched = decoder->stack.count = 0;
    decoder->time = segment->start;
    decoder->end = segment->end;
    decoder->stalled = segment->stalled;
    return decoder;
}

// A frame that was open before `run` began has been resumed there.
static void resume_at(const struct native *native, const struct segment *run,
                      const struct segment *segment, struct trace_frame *frame)
{
    uint64_t start = ticks_to_ns(native, run->start);
    uint64_t stalled = ticks_to_ns(native, segment->stalled) -
                       ticks_to_ns(native, MIN(run->stalled, segment->stalled));
    stalled = MIN(stalled, frame->stalled);
    uint64_t ran = start - frame->start;
    frame->earlier += ran - MIN(ran, frame->stalled - stalled);
    frame->start = start;
    frame->stalled = stalled;
    frame->resumed = true;
}

// Reads the frames that were open as a segment began.
static void read_stack(struct trace_decoder *reader, const struct segment *segment)
{
    const struct native *native = reader->decoder.native;
    const struct segment *run = &native->segments.items[segment->run_start];
    struct cursor *cursor = &reader->decoder.operands;
    size_t depth = cursor_count(cursor, LEAST_FRAME_SIZE);
    if (depth > MAX_DEPTH)
        cursor_fail(cursor);
    uint64_t time = 0, stalled = 0;
    reader->frames.count = 0;
    while (reader->frames.count < depth && !cursor->failed) {
        uint64_t word = cursor_varint(cursor), function = word >> FRAME_FLAG_BITS;
        time += cursor_bounded(cursor, segment->start - time);
        struct trace_frame frame = {
            .function = (uint32_t)function,
            .start = ticks_to_ns(native, time),
            .resumed = word & FRAME_RESUMED,
            .has_argument = word & FRAME_ARGUMENT,
        };
        if (frame.resumed)
            frame.earlier = ticks_to_ns(native, cursor_varint(cursor));
        if (frame.has_argument)
            frame.argument = cursor_varint(cursor);
        if (word & FRAME_STALLED)
            stalled += cursor_bounded(cursor, segment->stalled - stalled);
        frame.stalled = ticks_to_ns(native, segment->stalled) - ticks_to_ns(native, stalled);
        if (time < run->start)
            resume_at(native, run, segment, &frame);
        if (function >= native->trace->function_count)
            cursor_fail(cursor);
        vector_push(&reader->frames, frame);
    }
    if (cursor->failed)
        reader->frames.count = 0;
}

static void begin(struct decoder *decoder, size_t index, const struct trace_frame *frames,
                  size_t depth)
{
    const struct trace_sink *sink = decoder->sink;
    const struct trace_segment *segment = &decoder->native->trace->segments[index];
    decoder->stopped = sink->begin && !sink->begin(sink->context, segment, frames, depth);
    for (size_t i = 0; i < depth; i++)
        vector_push(&decoder->stack, frames[i].function);
}

static void resume_all(struct decoder *decoder, const struct trace_frame *frames, size_t depth)
{
    for (size_t i = 0; i < depth; i++) {
        decoder_emit(decoder, (struct trace_event){.kind = EVENT_RESUME,
                                                   .function = frames[i].function,
                                                   .value = frames[i].earlier});
        if (frames[i].has_argument)
            decoder_emit(decoder,
                         (struct trace_event){.kind = EVENT_ARGUMENT, .value = frames[i].argument});
    }
}

static void close_all(struct decoder *decoder, enum trace_event_kind kind, uint8_t flags)
{
    while (decoder->stack.count && !decoder->stopped)
        decoder_emit(decoder, (struct trace_event){.kind = kind, .flags = flags});
}

// Decodes a segment whose chunk is loaded.
static void decode(struct trace_decoder *reader, struct native *native, size_t index,
                   const struct trace_sink *sink)
{
    const struct segment *segments = native->segments.items, *segment = &segments[index];
    struct decoder *decoder = start_decoder(reader, native, index, sink);
    decoder->ops = reader->ops.data + (size_t)segment->event_offset * OP_SIZE;
    decoder->deltas = reader->deltas.data + segment->event_offset;
    decoder->operands =
        cursor_make(reader->operands.data + segment->operand_offset, segment->operand_size);
    decoder->at = 0;
    decoder->count = native->trace->segments[index].events;

    read_stack(reader, segment);
    if (segment->run_start != index) {
        begin(decoder, index, reader->frames.items, reader->frames.count);
    } else {
        begin(decoder, index, NULL, 0);
        if (segment->first_event)
            decoder_emit(decoder, (struct trace_event){.kind = EVENT_GAP});
        resume_all(decoder, reader->frames.items, reader->frames.count);
    }

    if (decoder->operands.failed || !decoder_run(decoder)) {
        trace_missing(native->trace, "calls", "the chunk at byte %" PRIu64 " is malformed",
                      native->chunks.items[segment->chunk].offset);
        close_all(decoder, EVENT_SUSPEND, 0);
        decoder_emit(decoder, (struct trace_event){.kind = EVENT_GAP});
    } else if (segment->next == NO_SEGMENT) {
        close_all(decoder, EVENT_EXIT, EXIT_UNFINISHED);
    } else if (segments[segment->next].first_event != segment->first_event + decoder->count) {
        close_all(decoder, EVENT_SUSPEND, 0);
    }
    decoder_flush(decoder);
}

// A sink that only follows the stack. Until the end, a frame's `stalled` is the total before it.
struct follower {
    VECTOR(struct trace_frame) frames;
    uint64_t stalled;
};

static bool follow_begin(void *context, const struct trace_segment *segment,
                         const struct trace_frame *frames, size_t depth)
{
    struct follower *follower = context;
    (void)segment;
    for (size_t i = 0; i < depth; i++) {
        vector_push(&follower->frames, frames[i]);
        follower->frames.items[i].stalled = -frames[i].stalled;
    }
    return true;
}

static bool follow_events(void *context, const struct trace_event *events, size_t count)
{
    struct follower *follower = context;
    for (const struct trace_event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
            vector_push(&follower->frames,
                        (struct trace_frame){.function = event->function,
                                             .start = event->time,
                                             .earlier = event->value,
                                             .stalled = follower->stalled,
                                             .resumed = event->kind == EVENT_RESUME});
        } else if (event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) {
            follower->frames.count--;
        } else if (event->kind == EVENT_STALL) {
            follower->stalled += event->value;
        } else if (event->kind == EVENT_ARGUMENT) {
            struct trace_frame *frame = &follower->frames.items[follower->frames.count - 1];
            frame->has_argument = true;
            frame->argument = event->value;
        }
    }
    return true;
}

// A damaged segment has lost its stack too, so that is found by decoding the one before.
static bool stand_in(struct trace_decoder *reader, struct native *native, size_t index,
                     const struct trace_sink *sink, struct error *err)
{
    size_t previous = native->segments.items[index].previous;
    enum read_result result =
        previous == NO_SEGMENT ? READ_DAMAGED : load(reader, native, previous, err);
    if (result == READ_FAILED)
        return false;
    struct follower follower = {0};
    if (result == READ_OK)
        decode(reader, native, previous,
               &(struct trace_sink){follow_begin, follow_events, .context = &follower});
    for (size_t i = 0; i < follower.frames.count; i++)
        follower.frames.items[i].stalled = follower.stalled - follower.frames.items[i].stalled;

    struct decoder *decoder = start_decoder(reader, native, index, sink);
    begin(decoder, index, follower.frames.items, follower.frames.count);
    free(follower.frames.items);
    close_all(decoder, EVENT_SUSPEND, 0);
    if (native->segments.items[index].next == NO_SEGMENT)
        decoder_emit(decoder, (struct trace_event){.kind = EVENT_GAP});
    decoder_flush(decoder);
    return true;
}

// A segment's stack depends on whether those before it are intact, and other threads may have begun
// on them without finding out yet. Segments before the first that anyone read do not matter.
static bool check_earlier(struct trace_decoder *reader, struct native *native, size_t index,
                          struct error *err)
{
    size_t first = atomic_load(&native->first_read);
    while (index < first && !atomic_compare_exchange_weak(&native->first_read, &first, index))
        continue;
    for (size_t back = 0; back < MOST_IN_FLIGHT && (!back || index > first); back++) {
        index = native->segments.items[index].previous;
        if (index == NO_SEGMENT)
            break;
        struct chunk *chunk = &native->chunks.items[native->segments.items[index].chunk];
        if (atomic_load(&chunk->health) == CHUNK_UNCHECKED &&
            chunk_read_body(native, chunk, &reader->buffers, err) == READ_FAILED)
            return false;
    }
    return true;
}

bool trace_read_segment(struct trace *trace, size_t segment, struct trace_decoder *reader,
                        const struct trace_sink *sink, struct error *err)
{
    struct native *native = trace->native;
    if (segment >= trace->segment_count)
        return true;
    enum read_result result = load(reader, native, segment, err);
    if (result == READ_FAILED || !check_earlier(reader, native, segment, err))
        return false;
    if (result == READ_DAMAGED)
        return stand_in(reader, native, segment, sink, err);
    decode(reader, native, segment, sink);
    return true;
}
