// The reader's state, shared by the files that decode each kind of chunk.
//
// Opening reads every chunk's header and head, and no body, so a body may turn out damaged at any
// time and on any thread. After opening, only the fields marked atomic change.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/index.h"
#include "trace/native/chunk.h"
#include "trace/source.h"

enum chunk_health { CHUNK_UNCHECKED, CHUNK_INTACT, CHUNK_DAMAGED };

struct chunk {
    uint64_t offset;
    struct chunk_header header;
    _Atomic uint8_t health;
    size_t first_segment, segment_count;
};

#define NO_SEGMENT SIZE_MAX

// The private half of a struct trace_segment. Times are in ticks.
struct segment {
    size_t chunk;
    uint32_t event_offset, operand_offset, operand_size; // in the chunk's columns
    uint64_t first_event, start, end, stalled;
    size_t previous, next; // in the thread
    // The first segment of the unbroken run that leads to this one.
    _Atomic size_t run_start;
};

struct wait_run {
    uint64_t owner; // the kind of its chunk, then its thread: see wait_run_owner
    uint32_t size;
    size_t chunk;
    uint64_t offset; // in the file
    uint64_t start, end;
};

struct sample_batch {
    size_t chunk;
    struct trace_sampling sampling;
};

// Ticks become nanoseconds by a multiplication and a shift. Instants are converted, and never
// durations between them, so that durations add up.
struct timebase {
    uint64_t multiplier;
    uint64_t max_ticks; // more would not fit
};

enum { TIMEBASE_SHIFT = 40 };

struct native {
    struct trace *trace;
    uint64_t serial; // tells this file from others that a decoder has read
    struct timebase timebase;

    VECTOR(struct chunk) chunks; // in file order
    VECTOR(struct segment) segments;
    VECTOR(struct wait_run) wait_runs; // by owner, then time
    VECTOR(struct sample_batch) batches;
    struct pointer_map source_files; // that samples name, by a hash of the path
    pthread_mutex_t lock;            // held to change `run_start`
    _Atomic size_t first_read;       // the lowest segment that was asked for

    // What opening found.
    struct {
        uint64_t bytes, places, first_offset;
    } damage;
    uint64_t cut_bytes;     // of a last chunk that the file's end cuts short
    uint64_t foreign_bytes; // chunks of another recording
    uint64_t written_chunks[CHUNK_KINDS];
    uint64_t nameless_functions, placeholders;
};

// Memory for reading chunks. Zero-initialised, it is ready.
struct chunk_buffers {
    ZSTD_DCtx *context;
    struct bytes stored, raw;
};

enum read_result { READ_OK, READ_DAMAGED, READ_FAILED };

static inline uint64_t ticks_scale(uint64_t ticks, uint64_t multiplier)
{
    return (uint64_t)((unsigned __int128)ticks * multiplier >> TIMEBASE_SHIFT);
}

static inline uint64_t ticks_to_ns(const struct native *native, uint64_t ticks)
{
    return ticks_scale(MIN(ticks, native->timebase.max_ticks), native->timebase.multiplier);
}

// An absurd time, as from a program that scribbled on its buffers, must not cost the other threads
// that share its chunk.
static inline uint64_t get_ticks(struct cursor *cursor, uint64_t most)
{
    return MIN(cursor_varint(cursor), most);
}

// scan.c
// Lists the chunks from `offset` on, passing over whatever lies between them.
bool chunks_scan(struct native *native, uint64_t offset, struct error *err);
// While opening.
void note_damage(struct native *native, uint64_t offset, uint64_t size);
// Reads and checks a chunk's head into `buffers->stored`.
enum read_result chunk_read_head(struct native *native, const struct chunk *chunk,
                                 struct chunk_buffers *buffers, struct error *err);
// Reads and checks a chunk's body into `buffers->stored`, and reports it if it is damaged.
enum read_result chunk_read_body(struct native *native, struct chunk *chunk,
                                 struct chunk_buffers *buffers, struct error *err);
// Unpacks the block that begins `buffers->stored` into `buffers->raw`.
bool chunk_unpack(struct chunk_buffers *buffers);
// Warns of what is lost with a chunk's body, once.
void chunk_condemn(struct native *native, struct chunk *chunk);
// What chunks of this kind hold, for messages.
const char *chunk_contents(enum chunk_kind kind);
void chunk_buffers_free(struct chunk_buffers *buffers);

// read_tables.c. Each fails the cursor if what it holds makes no sense.
void state_decode(struct native *native, struct cursor *cursor);
void rows_decode(struct native *native, struct cursor *cursor);
// Makes sure that these many rows exist, with stand-ins for lost ones.
bool reserve_functions(struct native *native, uint64_t count);
bool reserve_threads(struct native *native, uint64_t count);
void timebase_set(struct native *native, uint64_t ticks_per_second);

// segments.c
void segments_list(struct native *native, struct chunk *chunk, struct cursor *directory);
// Chains each thread's segments, and returns how many events are missing between them.
uint64_t segments_link(struct native *native);
// Notes that a chunk's segments are lost, and warns.
void segments_condemn(struct native *native, const struct chunk *chunk);

// read_samples.c
void sample_batch_list(struct native *native, const struct chunk *chunk, struct cursor *directory);

// read_waits.c
void wait_runs_list(struct native *native, const struct chunk *chunk, struct cursor *directory);
void wait_runs_sort(struct native *native);
