// Encodes a thread's events and follows its stack.
#include "trace/native/stream.h"

#include "format/event.h"

enum {
    RUN_WORDS = 512, // how many words the bulk path makes room for at a time
    EXIT_FLAG_MASK = OP_SUSPEND - 1,
};

static const uint8_t closing_ops[] = {
    [WORD_EXIT] = 0,
    [WORD_TAIL] = EXIT_TAIL,
    [WORD_UNWOUND] = EXIT_UNWOUND,
    [WORD_SUSPEND] = OP_SUSPEND,
};

_Static_assert(WORD_ENTER == 0 && COUNT_OF(closing_ops) == 5, "the plain words come first");

struct trace_stream *trace_stream_open(struct trace_writer *writer, uint32_t thread)
{
    struct trace_stream *stream = xcalloc(1, sizeof *stream);
    stream->writer = writer;
    stream->thread = thread;
    stream->time = writer->state.start_ticks;
    stream->next = writer->events.streams;
    if (stream->next)
        stream->next->previous = stream;
    writer->events.streams = stream;
    return stream;
}

uint64_t trace_stream_time(const struct trace_stream *stream)
{
    return stream->time;
}

size_t trace_stream_depth(const struct trace_stream *stream)
{
    return stream->frames.count + stream->too_deep;
}

// The caller adds the operands, then changes the stack: a new segment lists the stack before this.
static void put_op(struct trace_stream *stream, uint32_t op, uint64_t time)
{
    time = MAX(time, stream->time);
    if (!segment_has_room(stream))
        segment_begin(stream, time);
    uint64_t delta = time - stream->time;
    stream->time = time;
    bytes_fixed(&stream->columns.ops, op, OP_SIZE);
    bytes_fixed(&stream->columns.deltas, MIN(delta, (uint64_t)DELTA_LONG), 1);
    if (delta >= DELTA_LONG)
        bytes_varint(&stream->columns.operands, delta - DELTA_LONG);
}

static void open_frame(struct trace_stream *stream, const struct trace_event *event)
{
    if (stream->frames.count == MAX_DEPTH) {
        stream->too_deep++;
        stream->writer->state.too_deep_events += 2;
        return;
    }
    struct stream_frame frame = {.stalled_before = stream->stalled, .function = event->function};
    if (event->kind == EVENT_RESUME) {
        put_op(stream, OP_RESUME, event->time);
        bytes_varint(&stream->columns.operands, event->function);
        bytes_varint(&stream->columns.operands, event->value);
        frame.flags = FRAME_RESUMED;
        frame.earlier = event->value;
    } else if (event->function < NARROW_FUNCTIONS) {
        put_op(stream, OP_ENTER + event->function, event->time);
    } else {
        put_op(stream, OP_ENTER_WIDE, event->time);
        bytes_varint(&stream->columns.operands, event->function);
    }
    frame.start = stream->time;
    vector_push(&stream->frames, frame);
}

static void close_frame(struct trace_stream *stream, uint32_t op, uint64_t time)
{
    if (stream->too_deep) {
        stream->too_deep--;
    } else if (stream->frames.count) {
        put_op(stream, op, time);
        stream->frames.count--;
    }
}

static void close_all(struct trace_stream *stream, uint32_t op, uint64_t time)
{
    while (trace_stream_depth(stream))
        close_frame(stream, op, time);
}

static void put_argument(struct trace_stream *stream, const struct trace_event *event)
{
    if (!stream->frames.count || stream->too_deep)
        return;
    struct stream_frame *frame = &stream->frames.items[stream->frames.count - 1];
    if (stream->event_limit && !(frame->flags & FRAME_ARGUMENT)) {
        // A full segment stretches, so that the argument stays with its entry.
        stream->event_limit = MAX(stream->event_limit, segment_events(stream) + 1);
        stream->operand_limit = MAX(stream->operand_limit, stream->columns.operands.size + 1);
    }
    put_op(stream, OP_ARGUMENT, event->time);
    bytes_varint(&stream->columns.operands, event->value);
    frame->flags |= FRAME_ARGUMENT;
    frame->argument = event->value;
}

static void put_data(struct trace_stream *stream, enum data_kind kind,
                     const struct trace_event *event)
{
    size_t size = event->data ? event->size : 0;
    put_op(stream, OP_DATA, event->time);
    bytes_varint(&stream->columns.operands, kind);
    bytes_varint(&stream->columns.operands, event->value);
    bytes_varint(&stream->columns.operands, size);
    bytes_append(&stream->columns.operands, event->data, size);
}

static void put_values(struct trace_stream *stream, const struct trace_event *event)
{
    size_t depth = stream->frames.count;
    if (!depth || stream->too_deep)
        return;
    put_data(stream, DATA_VALUES, event);
    if (event->value)
        return;
    size_t count = stream->entry_values.count;
    while (count && stream->entry_values.items[count - 1].depth >= depth)
        count--;
    stream->entry_values.count = count + 1;
    vector_reserve(&stream->entry_values, count + 1);
    struct entry_values *kept = &stream->entry_values.items[count];
    kept->depth = depth;
    kept->start = stream->frames.items[depth - 1].start;
    kept->packed.size = 0;
    bytes_append(&kept->packed, event->data, event->size);
}

void trace_stream_add(struct trace_stream *stream, const struct trace_event *event)
{
    switch ((enum trace_event_kind)event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        open_frame(stream, event);
        break;
    case EVENT_EXIT:
        if (event->flags == EXIT_BOUNDED && stream->frames.count)
            trace_writer_bounded(stream->writer,
                                 stream->frames.items[stream->frames.count - 1].function);
        close_frame(stream, event->flags & EXIT_FLAG_MASK, event->time);
        break;
    case EVENT_SUSPEND:
        close_frame(stream, OP_SUSPEND, event->time);
        break;
    case EVENT_ARGUMENT:
        put_argument(stream, event);
        break;
    case EVENT_MARK:
        put_data(stream, DATA_MARK, event);
        break;
    case EVENT_CUSTOM:
        put_data(stream, DATA_CUSTOM, event);
        break;
    case EVENT_TYPED:
        put_data(stream, DATA_TYPED, event);
        break;
    case EVENT_VALUES:
        put_values(stream, event);
        break;
    case EVENT_JUMP:
        put_data(stream, DATA_JUMP, event);
        break;
    case EVENT_STALL:
        put_op(stream, OP_STALL, event->time);
        bytes_varint(&stream->columns.operands, event->value);
        stream->stalled += event->value;
        break;
    case EVENT_GAP:
        close_all(stream, OP_SUSPEND, stream->time);
        put_op(stream, OP_GAP, event->time);
        break;
    }
    segment_account(stream);
}

void trace_stream_close(struct trace_stream *stream, uint64_t time)
{
    close_all(stream, EXIT_UNFINISHED, time);
    segment_release(stream);
    *(stream->previous ? &stream->previous->next : &stream->writer->events.streams) = stream->next;
    if (stream->next)
        stream->next->previous = stream->previous;
    for (size_t i = 0; i < stream->entry_values.capacity; i++)
        bytes_free(&stream->entry_values.items[i].packed);
    free(stream->entry_values.items);
    free(stream->frames.items);
    free(stream);
}

struct trace_stream *trace_stream_carry_over(struct trace_stream *stream,
                                             struct trace_writer *successor, uint32_t thread)
{
    struct trace_stream *next = trace_stream_open(successor, thread);
    uint64_t time = next->time;
    for (size_t i = 0, kept = 0; i < stream->frames.count; i++) {
        const struct stream_frame *frame = &stream->frames.items[i];
        uint64_t ran = time - MIN(time, frame->start + stream->stalled - frame->stalled_before);
        // How long a frame has run stays unknown, as 0, if it was unknown before.
        if (frame->flags & FRAME_RESUMED)
            ran = frame->earlier ? ran + frame->earlier : 0;
        else
            ran = MAX(ran, UINT64_C(1));
        struct trace_event event = {
            .kind = EVENT_RESUME, .time = time, .function = frame->function, .value = ran};
        trace_stream_add(next, &event);
        if (frame->flags & FRAME_ARGUMENT)
            put_argument(next, &(struct trace_event){.time = time, .value = frame->argument});
        if (kept < stream->entry_values.count && stream->entry_values.items[kept].depth == i + 1) {
            const struct entry_values *values = &stream->entry_values.items[kept++];
            if (values->start == frame->start)
                put_values(next, &(struct trace_event){.time = time,
                                                       .data = values->packed.data,
                                                       .size = (uint16_t)values->packed.size});
        }
    }
    next->too_deep = stream->too_deep;
    close_all(stream, OP_SUSPEND, time);
    trace_stream_close(stream, time);
    return next;
}

struct word_source {
    uint64_t time_base;
    const uint32_t *functions;
    uint32_t id_limit;
};

// Each word is read once, since the program may change it.
static uint64_t load_word(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

// Encodes words until one needs more thought, and returns how many.
static size_t encode_run(struct trace_stream *stream, const uint64_t *words, size_t count,
                         struct word_source source)
{
    struct event_columns *columns = &stream->columns;
    uint8_t *ops = bytes_room(&columns->ops, count * OP_SIZE);
    uint8_t *deltas = bytes_room(&columns->deltas, count);
    vector_reserve(&stream->frames, stream->frames.count + 1);
    struct stream_frame *frames = stream->frames.items;
    struct stream_frame *top = frames + stream->frames.count; // just above the stack
    const struct stream_frame *limit = frames + MIN(stream->frames.capacity, (size_t)MAX_DEPTH);
    const uint64_t stalled = stream->stalled;
    size_t i = 0;
    uint64_t last = stream->time;

    for (; i < count; i++) {
        uint64_t word = load_word(words + i);
        uint64_t time = source.time_base | (uint32_t)word, delta = time - last;
        uint32_t kind = word_kind(word), op;
        if (unlikely(time < last))
            break;
        if (kind == WORD_ENTER) {
            uint32_t id = word_id(word);
            uint32_t function = id < source.id_limit ? source.functions[id] - 1 : TRACE_NONE;
            if (unlikely(function >= NARROW_FUNCTIONS || top == limit))
                break;
            top->start = time;
            top->stalled_before = stalled;
            top->function = function;
            top++->flags = 0;
            op = OP_ENTER + function;
        } else {
            if (unlikely(kind >= COUNT_OF(closing_ops) || top == frames))
                break;
            top--;
            op = closing_ops[kind];
        }
        if (unlikely(delta >= DELTA_LONG)) {
            bytes_varint(&columns->operands, delta - DELTA_LONG);
            delta = DELTA_LONG;
        }
        memcpy(ops + i * OP_SIZE, &(uint16_t){htole16(op)}, OP_SIZE);
        deltas[i] = (uint8_t)delta;
        last = time;
    }
    columns->ops.size += i * OP_SIZE;
    columns->deltas.size += i;
    stream->frames.count = (size_t)(top - frames);
    stream->time = last;
    return i;
}

// Encodes any plain word, and refuses the others.
static bool encode_word(struct trace_stream *stream, uint64_t word, struct word_source source)
{
    uint32_t kind = word_kind(word), id = word_id(word);
    uint64_t time = source.time_base | (uint32_t)word;
    if (kind >= COUNT_OF(closing_ops))
        return false;
    if (kind != WORD_ENTER) {
        close_frame(stream, closing_ops[kind], time);
        return true;
    }
    if (id >= source.id_limit || !source.functions[id])
        return false;
    open_frame(stream, &(struct trace_event){.kind = EVENT_ENTER,
                                             .time = time,
                                             .function = source.functions[id] - 1});
    return true;
}

size_t trace_stream_add_words(struct trace_stream *stream, const uint64_t *words, size_t count,
                              uint32_t time_high, const uint32_t *functions, uint32_t id_limit)
{
    const struct word_source source = {(uint64_t)time_high << 32, functions, id_limit};
    size_t taken = 0;
    while (taken < count) {
        if (segment_has_room(stream) && !stream->too_deep) {
            size_t room = MIN(stream->event_limit - segment_events(stream), (size_t)RUN_WORDS);
            size_t wanted = MIN(count - taken, room);
            size_t encoded = encode_run(stream, words + taken, wanted, source);
            taken += encoded;
            if (encoded == wanted)
                continue;
        }
        if (!encode_word(stream, load_word(words + taken), source))
            break;
        taken++;
    }
    segment_account(stream);
    return taken;
}
