// One thread's events on their way to the file. stream.c encodes them, and write_events.c cuts
// them into segments and puts those into chunks.
#pragma once

#include "trace/native/output.h"

// The bulk path writes only the first four fields. The others count where `flags` says so.
struct stream_frame {
    uint64_t start;
    uint64_t stalled_before; // the stream's `stalled` when the frame opened
    uint32_t function;
    uint32_t flags;
    uint64_t earlier, argument;
};

// What --capture read as a call began, kept in case the call goes on in another file.
struct entry_values {
    size_t depth;   // of its frame, from 1
    uint64_t start; // the frame's; another at that depth means that the call has ended
    struct bytes packed;
};

struct trace_stream {
    struct trace_writer *writer;
    struct trace_stream *previous, *next;
    uint32_t thread;

    uint64_t time;    // of the last event, on the writer's clock
    uint64_t stalled; // in all
    VECTOR(struct stream_frame) frames;
    VECTOR(struct entry_values) entry_values; // by rising depth; spare ones keep their memory
    uint64_t too_deep;                        // open calls beyond MAX_DEPTH, which are left out

    // The open segment. With none, the limits are 0.
    struct event_columns columns;
    uint64_t start, start_stalled;
    uint64_t first_event; // how many came before it
    size_t start_depth;
    size_t event_limit, operand_limit;

    size_t accounted;      // its share of the writer's `buffered`
    uint64_t shared_chunk; // the last that took a segment of this stream, counting from 1
};

static inline size_t segment_events(const struct trace_stream *stream)
{
    return stream->columns.deltas.size;
}

static inline bool segment_has_room(const struct trace_stream *stream)
{
    return segment_events(stream) < stream->event_limit &&
           stream->columns.operands.size < stream->operand_limit;
}

// Ends the open segment, if any, and begins one whose first event comes at `time`.
void segment_begin(struct trace_stream *stream, uint64_t time);
// Ends the open segment, if any, and frees its memory.
void segment_release(struct trace_stream *stream);
// Notes what the stream's columns have grown to, and cuts segments short if all hold too much.
void segment_account(struct trace_stream *stream);
