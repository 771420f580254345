// Turns one segment's columns into batches of events.
#pragma once

#include "trace/native/input.h"

enum { BATCH_EVENTS = 256 }; // small enough to stay in the first-level cache

struct decoder {
    const struct native *native;
    const struct trace_sink *sink;
    bool stopped; // by the sink

    const uint8_t *ops, *deltas;
    size_t at, count;
    struct cursor operands;
    uint64_t time, end, stalled; // in ticks

    VECTOR(uint32_t) stack; // the functions of the open frames
    struct trace_event batch[BATCH_EVENTS];
    size_t batched;
};

// Adds an event at the decoder's time, and follows it on the stack. An EXIT or SUSPEND needs an
// open frame, and gets its function.
void decoder_emit(struct decoder *decoder, struct trace_event event);
// Hands the batch to the sink.
void decoder_flush(struct decoder *decoder);
// Decodes the rest of the segment. Fails at an event that makes no sense.
bool decoder_run(struct decoder *decoder);
