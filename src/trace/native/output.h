// The writer's state, shared by the files that encode each kind of chunk.
//
// Two rules make a file survive damage. Rows reach the file before any chunk that refers to them,
// so a cut file has all its names. And every chunk of rows is written again further on, with the
// state, so no one damaged place loses them.
#pragma once

#include "base/map.h"
#include "trace/native/chunk.h"
#include "trace/writer.h"

// Events in their three columns: of one segment, or of several end to end.
struct event_columns {
    struct bytes ops, deltas, operands;
};

struct kept_chunk {
    size_t size;
    uint64_t offset; // of its first copy in the file
};

// A place among the kept chunks.
struct kept_position {
    size_t index, byte;
};

// A wait or a blocking call.
struct pending_wait {
    uint32_t thread;
    uint32_t order; // of arrival
    struct trace_wait wait;
    uint64_t woken, address;
    uint32_t waker_tid;
    uint32_t site, site_size; // its encoded site, in `sites`
};

struct pending_waits {
    VECTOR(struct pending_wait) list;
    struct bytes sites;
};

struct trace_writer {
    int fd;
    char *path;
    int failure; // the errno of the first write that failed, or 0
    uint64_t size;
    uint32_t recording;
    uint32_t chunk_counts[CHUNK_KINDS];
    struct packer packer;
    struct bytes chunk, head, body; // scratch for the chunk being made

    struct {
        enum trace_mode mode;
        bool has_waits, has_blocking;
        uint64_t start_ticks, ticks_per_second, duration;
        struct trace_losses losses;
        uint64_t too_deep_events;
        struct trace_calibration calibration;
        bool changed;
    } state;

    struct {
        uint32_t objects, functions, processes, threads;
        uint32_t run;
        struct map bounded;           // the functions that have a ROW_BOUNDED
        struct map looks, looks_over; // by function, for its ROW_LOOKS
        struct bytes row, pending;
        struct bytes lasting; // the rows that a successor starts with
        struct bytes kept;    // every chunk of rows so far, as written
        VECTOR(struct kept_chunk) chunks;
        struct kept_position copied;     // those before it have a spare copy,
        struct kept_position copied_far; // and these have one that is far from the original
    } tables;

    struct {
        struct trace_stream *streams;
        size_t buffered;   // bytes that the streams hold
        size_t unreleased; // what deep stacks kept when that last grew too large
        // Small segments share a chunk.
        struct event_columns shared;
        struct bytes directory;
        uint64_t shared_chunks;
    } events;

    struct bytes trees;
    uint64_t tree_count;
    struct pending_waits waits, blocking;
};

// Times in the file count from the start of the recording.
static inline uint64_t output_time(const struct trace_writer *writer, uint64_t ticks)
{
    return ticks > writer->state.start_ticks ? ticks - writer->state.start_ticks : 0;
}

// output.c
// Writes the signature, the state and all rows so far to a file that is empty.
void output_begin(struct trace_writer *writer);
// Writes the pending rows.
void output_rows(struct trace_writer *writer);
// Writes a chunk of events, trees or waits with `writer->body`, and empties that.
void output_data(struct trace_writer *writer, enum chunk_kind kind, const struct bytes *directory);
// Writes the pending rows and state, and spare copies of what has none.
void output_settle(struct trace_writer *writer);
// The same, then marks the file complete.
void output_end(struct trace_writer *writer);

// write_tables.c
void looks_flush(struct trace_writer *writer); // once, at the end
void state_encode(const struct trace_writer *writer, struct bytes *out);

// Each writes what its file has buffered.
void streams_flush(struct trace_writer *writer);
void trees_flush(struct trace_writer *writer);
void waits_flush(struct trace_writer *writer);

// write_events.c
void event_columns_free(struct event_columns *columns);
