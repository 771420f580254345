// Turns what lies in an arena into a recording. The arena is untrusted bytes: a program may have
// written anything there, and may be writing still.
//
// A tracee is one program in one process, from its start or fork to its end or exec.
#pragma once

#include "base/bytes.h"
#include "collect/buffers.h"
#include "collect/catalog.h"

struct placement {
    struct catalog_file *file;
    uint32_t base;
};

struct tracee {
    uint32_t row, process;      // in the arena and in the recording
    struct arena_process facts; // a copy of the row
    pid_t pid;                  // as we know it; 0 if it lives in another namespace
    int wait_status;
    VECTOR(struct placement) objects;
    uint32_t *functions; // by id: the function's number in the recording plus one, or 0
    uint32_t id_limit;
    struct map threads;    // by the thread's serial
    struct map mute_times; // by id
    uint64_t rescued_events;
    struct bytes notes; // see read_notes.h
    size_t notes_read;
    struct map span_names, spans; // by id: an offset in `notes`; a function's number plus one

    int pidfd;
    ino_t executable;
    struct tally *tally; // see budget.h
};

struct held_entry {
    uint64_t time, argument;
    uint32_t function;
    bool has_argument;
};

struct tracee_thread {
    uint64_t serial;
    uint32_t number; // in the recording
    struct trace_thread facts;
    char name[17];
    uint32_t next_sequence;
    uint64_t ended; // 0 while it runs

    struct trace_stream *stream;
    uint32_t time_high;
    uint64_t unknown_frames;        // open beneath those that the stream knows of
    bool broken;                    // events are missing before the next
    VECTOR(struct held_entry) held; // under --min-time: entries not yet known to be long enough

    struct map node_at; // by offset in the arena / 16: the node's index plus one
    VECTOR(struct trace_node) nodes;
    VECTOR(struct trace_bucket) buckets;
};

struct collector {
    struct arena_view view;
    struct arena_config config;
    struct trace_writer *writer;
    struct catalog catalog;
    struct tracee **tracees; // by row
    uint32_t row_limit;      // no tracee has a row from here on
    size_t live_tracees, total_tracees;
    struct map threads_by_tid;  // threads' numbers in the recording, plus one
    struct trace_losses losses; // but for what live tracees' rows count
    uint32_t unknown_function;  // plus one
    struct map spans;           // by the hash of a name: its function plus one
    uint64_t buffers_read;
};

#define EACH_TRACEE(name, collector)                                                  \
    for (struct tracee *name = collector_next_tracee(collector, 0), *next_;           \
         (name) && (next_ = collector_next_tracee(collector, (name)->row + 1), true); \
         (name) = next_)

void collector_start(struct collector *collector, const struct arena_view *view,
                     const struct arena_config *config);
void collector_free(struct collector *collector);
struct tracee *collector_next_tracee(const struct collector *collector, uint32_t row);

static inline struct tracee *collector_tracee(const struct collector *collector, uint32_t row)
{
    return row < collector->row_limit ? collector->tracees[row] : NULL;
}

// Makes the tracee of a row that has come to life; NULL if there is nothing new in it.
struct tracee *collector_admit(struct collector *collector, uint32_t row);
// Copies the row's counters and end.
void collector_refresh(const struct collector *collector, struct tracee *tracee);
// Gives the losses so far to the writer.
void collector_write_losses(const struct collector *collector);

void tracee_place(struct collector *collector, struct tracee *tracee,
                  const struct arena_object *object);
// Reads a BUFFER_OBJECTS.
void tracee_place_all(struct collector *collector, struct tracee *tracee,
                      const struct arena_buffer *buffer);
// The object of an id, or NULL.
const struct placement *tracee_placement(const struct tracee *tracee, uint32_t id);
// The function's number in the recording.
uint32_t tracee_function(struct collector *collector, struct tracee *tracee, uint32_t id);
struct tracee_thread *tracee_thread(struct collector *collector, struct tracee *tracee,
                                    const struct buffer *buffer);

// Adds a buffer. A thread's buffers come in order; a sequence number that is skipped is a gap. Open
// calls in a trie end at `now`.
void collector_read(struct collector *collector, struct tracee *tracee, const struct buffer *buffer,
                    uint64_t now);
// Adds the tracee's buffers among sorted `buffers`, and ends its threads at `now`.
void collector_read_last(struct collector *collector, struct tracee *tracee,
                         const struct buffer_list *buffers, uint64_t now);
void collector_forget(struct collector *collector, struct tracee *tracee);
