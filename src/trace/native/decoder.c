#include "trace/native/decoder.h"

#include "trace/native/run.h"

void decoder_flush(struct decoder *decoder)
{
    if (decoder->batched && !decoder->stopped)
        decoder->stopped =
            !decoder->sink->events(decoder->sink->context, decoder->batch, decoder->batched);
    decoder->batched = 0;
}

void decoder_emit(struct decoder *decoder, struct trace_event event)
{
    if (event.kind == EVENT_ENTER || event.kind == EVENT_RESUME)
        vector_push(&decoder->stack, event.function);
    else if (event.kind == EVENT_EXIT || event.kind == EVENT_SUSPEND)
        event.function = decoder->stack.items[--decoder->stack.count];
    event.time = ticks_to_ns(decoder->native, decoder->time);
    if (decoder->batched == BATCH_EVENTS)
        decoder_flush(decoder);
    decoder->batch[decoder->batched++] = event;
}

static uint32_t op_at(const uint8_t *ops, size_t index)
{
    uint16_t op;
    memcpy(&op, ops + index * OP_SIZE, OP_SIZE);
    return le16toh(op);
}

// The last four fields of an event, so that the loop below stores them at once.
union event_tail {
    struct {
        uint32_t function;
        uint16_t size;
        uint8_t kind, flags;
    };
    uint64_t bits;
};

_Static_assert(offsetof(struct trace_event, flags) - offsetof(struct trace_event, function) ==
                   offsetof(union event_tail, flags),
               "union event_tail mirrors struct trace_event");
_Static_assert(EVENT_ENTER == 0, "an entry's tail is its function alone");

// Decodes plain entries and exits into the batch until it is full, and returns whether another
// event came first. Programs repeat themselves enough that branching on the kind beats branch-free
// code.
static bool decode_run(struct decoder *decoder, size_t most)
{
    static const union event_tail exits[OP_SUSPEND + 1] = {
#define EXIT(how) {.kind = EVENT_EXIT, .flags = (how)}
        EXIT(0),
        EXIT(1),
        EXIT(2),
        EXIT(3),
        EXIT(4),
        EXIT(5),
        EXIT(6),
        EXIT(7),
#undef EXIT
        {.kind = EVENT_SUSPEND},
    };
    most = MIN(most, BATCH_EVENTS - decoder->batched);
    const size_t count = MIN(decoder->count - decoder->at, most);
    vector_reserve(&decoder->stack, decoder->stack.count + BATCH_EVENTS);
    const uint8_t *ops = decoder->ops + decoder->at * OP_SIZE;
    const uint8_t *deltas = decoder->deltas + decoder->at;
    const uint64_t multiplier = decoder->native->timebase.multiplier, end = decoder->end;
    const size_t op_limit = OP_ENTER + decoder->native->trace->function_count;
    struct trace_event *out = decoder->batch + decoder->batched;
    uint32_t *stack = decoder->stack.items;
    size_t depth = decoder->stack.count;
    uint64_t time = decoder->time;

    size_t i = 0;
    for (; i < count; i++) {
        uint32_t op = op_at(ops, i);
        union event_tail tail = {.function = op - OP_ENTER};
        if (op >= OP_ENTER) {
            if (unlikely(op >= op_limit))
                break;
            stack[depth++] = tail.function;
        } else {
            if (unlikely(op > OP_SUSPEND || !depth))
                break;
            tail.function = stack[--depth];
            tail.bits |= exits[op].bits;
        }
        uint64_t next = time + deltas[i];
        if (unlikely(deltas[i] == DELTA_LONG))
            next += cursor_bounded(&decoder->operands, end);
        time = MIN(next, end);
        out[i].time = ticks_scale(time, multiplier);
        out[i].value = 0;
        out[i].data = NULL;
        memcpy((char *)&out[i] + offsetof(struct trace_event, function), &tail, sizeof tail);
    }
    decoder->at += i;
    decoder->batched += i;
    decoder->stack.count = depth;
    decoder->time = time;
    return i < count;
}

static void offer_run(struct decoder *decoder)
{
    decoder_flush(decoder);
    for (size_t end = decoder->at; decoder->at == end && end < decoder->count &&
                                   !decoder->stopped && decoder->stack.count <= MAX_DEPTH;) {
        end = MIN(decoder->count, end + BATCH_EVENTS);
        vector_reserve(&decoder->stack, decoder->stack.count + BATCH_EVENTS);
        struct trace_run run = {
            .ops = decoder->ops,
            .deltas = decoder->deltas,
            .at = decoder->at,
            .count = end,
            .operands = &decoder->operands,
            .ticks = decoder->time,
            .end = decoder->end,
            .multiplier = decoder->native->timebase.multiplier,
            .op_limit = (uint32_t)(OP_ENTER + decoder->native->trace->function_count),
            .stack = decoder->stack.items,
            .depth = decoder->stack.count,
        };
        decoder->sink->run(decoder->sink->context, &run);
        decoder->at = run.at;
        decoder->time = run.ticks;
        decoder->stack.count = run.depth;
    }
}

static uint32_t get_function(struct decoder *decoder)
{
    uint64_t function = cursor_varint(&decoder->operands);
    if (function >= decoder->native->trace->function_count)
        cursor_fail(&decoder->operands);
    return (uint32_t)function;
}

// Returns whether the event is of a kind that this release knows.
static bool get_data(struct cursor *operands, struct trace_event *event)
{
    static const uint8_t kinds[] = {[DATA_MARK] = EVENT_MARK,
                                    [DATA_CUSTOM] = EVENT_CUSTOM,
                                    [DATA_TYPED] = EVENT_TYPED,
                                    [DATA_VALUES] = EVENT_VALUES,
                                    [DATA_JUMP] = EVENT_JUMP};
    uint64_t kind = cursor_varint(operands);
    event->value = cursor_varint(operands);
    event->size = (uint16_t)cursor_bounded(operands, UINT16_MAX);
    event->data = cursor_take(operands, event->size);
    if (kind >= COUNT_OF(kinds))
        return false;
    event->kind = kinds[kind];
    return true;
}

// Stalls are converted as a running total, so that a frame's share equals the sum of its events.
static uint64_t get_stall(struct decoder *decoder)
{
    const struct native *native = decoder->native;
    uint64_t before = ticks_to_ns(native, decoder->stalled);
    decoder->stalled +=
        cursor_bounded(&decoder->operands, native->timebase.max_ticks - decoder->stalled);
    return ticks_to_ns(native, decoder->stalled) - before;
}

// Decodes the event at which decode_run stopped.
static void decode_other(struct decoder *decoder)
{
    struct cursor *operands = &decoder->operands;
    uint32_t op = op_at(decoder->ops, decoder->at);
    uint64_t delta = decoder->deltas[decoder->at++];
    if (delta == DELTA_LONG)
        delta += cursor_bounded(operands, decoder->end);
    decoder->time = MIN(decoder->time + delta, decoder->end);

    struct trace_event event = {0};
    bool sensible = true, known = true;
    switch (op) {
    case OP_ENTER_WIDE:
        event = (struct trace_event){.kind = EVENT_ENTER, .function = get_function(decoder)};
        break;
    case OP_RESUME:
        event = (struct trace_event){.kind = EVENT_RESUME, .function = get_function(decoder)};
        event.value = ticks_to_ns(decoder->native, cursor_varint(operands));
        break;
    case OP_ARGUMENT:
        event = (struct trace_event){.kind = EVENT_ARGUMENT, .value = cursor_varint(operands)};
        sensible = decoder->stack.count > 0;
        break;
    case OP_DATA:
        known = get_data(operands, &event);
        break;
    case OP_STALL:
        event = (struct trace_event){.kind = EVENT_STALL, .value = get_stall(decoder)};
        break;
    case OP_GAP:
        event.kind = EVENT_GAP;
        sensible = decoder->stack.count == 0;
        break;
    case OP_EXTENSION:
        cursor_take(operands, cursor_varint(operands));
        known = false;
        break;
    default: // an exit with no frame, or an entry with no function
        sensible = false;
    }
    if (!sensible)
        cursor_fail(operands);
    else if (known && !operands->failed)
        decoder_emit(decoder, event);
}

bool decoder_run(struct decoder *decoder)
{
    while (decoder->at < decoder->count && !decoder->stopped) {
        if (decoder->sink->run)
            offer_run(decoder);
        if (decode_run(decoder, decoder->sink->run ? 1 : BATCH_EVENTS))
            decode_other(decoder);
        else if (decoder->batched == BATCH_EVENTS)
            decoder_flush(decoder);
        if (decoder->operands.failed || decoder->stack.count > MAX_DEPTH)
            return false;
    }
    return true;
}
