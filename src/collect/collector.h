// Turns buffers into a recording, whether they come from a live process, a dead one or a dump
// (buffers.h). They are untrusted bytes: a program may have written anything there.
//
// A tracee is one program in one process, from its start or fork to its end or exec. The collector
// keeps each tracee's objects and threads, and turns its function ids into the recording's numbers.
//
// The work goes in epochs. collector_read_so_far() writes what a running tracee has up to some
// instant, and collector_next_epoch() goes on in another file. The program takes no part: each
// thread's place in its events, and its trie's totals, are remembered here, and the next epoch gets
// what has been added since. So the epochs add up to what one recording would have held.
#pragma once

#include "base/bytes.h"
#include "collect/buffers.h"
#include "collect/catalog.h"

struct placement {
    struct catalog_file *file;
    uint32_t base, id_count; // a file's sleds and its stubs are placed apart
};

struct tracee {
    uint32_t row, process;      // in the arena and in the recording
    struct arena_process facts; // a copy of the row
    // As we know them. In a container these differ from the row's, and are 0 if it had gone before
    // they could be translated; see namespaces.h.
    pid_t pid, parent_pid;
    bool in_container;
    struct index tids; // then, from its threads' own ids to ours
    int wait_status;   // these three as in struct trace_process
    uint32_t crashed_tid;
    bool vanished;
    VECTOR(struct placement) objects;
    uint32_t *functions; // by id: the function's number in the recording plus one, or 0
    uint32_t id_limit;
    struct pointer_map threads; // by the thread's serial
    struct map untimed_at;      // by id: when its exit probes last went off
    struct map written_counts;  // see read_counts.c
    uint64_t written_events;    // in flight mode: entries and exits that are in the recording,
    uint64_t rescued_events;    // and those of them that the arena no longer has
    uint64_t filtered_calls;    // as counted by the buffers that it still holds
    struct bytes notes;         // see read_notes.h
    size_t notes_read;
    struct map span_names; // by id: an offset in `notes`
    struct index spans;    // by id: the function's number

    int pidfd;
    ino_t executable;
    struct governor *governor; // see budget.h
};

// Under --min-time: an entry that the runtime may yet erase, or whose call may yet prove short.
struct held_entry {
    uint64_t time, argument;
    uint32_t function;
    struct bytes values; // packed, if any were captured at its entry
    bool has_argument;
    bool written;             // an epoch ended, and it had run for long enough
    uint32_t sequence, place; // of its buffer, and of its word in that
    uint64_t word;
};

// How far a thread's events have been read.
struct event_position {
    uint32_t sequence, words; // the buffer, and how much of it
    uint32_t time_high;
    bool whole; // that was all that the buffer will ever hold
};

// What earlier epochs have had of a node.
struct written_node {
    uint64_t calls, total, max;
    bool open; // a call was running at the last epoch's end
};

struct tracee_thread {
    uint64_t serial;
    uint32_t number; // in this epoch's recording
    struct trace_thread facts;
    char name[17];
    uint32_t next_sequence; // of the next buffer to leave the arena
    uint64_t ended;         // 0 while it runs
    bool known_to_kernel;   // `facts.tid` is the id in the kernel's records
    bool finished;          // all of it is in the recording
    bool seen;              // the last epoch found a buffer of it

    struct trace_stream *stream;
    struct event_position position;
    uint64_t unknown_frames; // open beneath those that the stream knows of
    bool broken;             // events are missing before the next
    VECTOR(struct held_entry) held;
    uint32_t ended_early; // calls that were found over, and ended, before their exits were written
    uint64_t jump_over;   // when the open nodes with NODE_JUMPED_OUT were found over, or 0

    struct index node_at; // by offset in the arena / 16
    VECTOR(struct trace_node) nodes;
    VECTOR(struct trace_bucket) buckets;
    VECTOR(struct written_node) written_nodes;
    struct map written_buckets; // counts, by function << 32 | bucket
};

struct collector {
    struct arena_view view; // all zero for a dump
    struct arena_config config;
    struct trace_writer *writer;
    struct catalog catalog;
    VECTOR(struct tracee *) tracees; // by row
    size_t live_tracees, total_tracees;
    struct pointer_map threads_by_tid;  // those that the kernel knows by the same id
    struct map thread_exits;            // see collector_note_exit()
    struct trace_losses losses;         // but for what live tracees' rows count
    struct trace_losses earlier_losses; // those that earlier epochs have reported
    struct index named_functions;       // by the hash of a name
    uint64_t buffers_read, buffers_missing;
    const struct plan_list *plans; // of --capture; may be NULL
    struct bytes packed_values;    // the last that were read
    uint64_t untested_calls;       // whose --trigger-if had no value to test
    // Hears of each number that one of `threads_by_tid` is given. May be NULL.
    void (*thread_numbered)(void *listener, uint32_t tid, const struct tracee_thread *thread);
    void *thread_listener;
    // Is given the bytes of each RECORD_WAIT, and its time. May be NULL.
    void (*wait_read)(void *listener, const struct tracee *tracee,
                      const struct tracee_thread *thread, uint64_t end, const void *record,
                      size_t size);
    void *wait_listener;
};

#define EACH_TRACEE(name, collector)                                                  \
    for (struct tracee *name = collector_next_tracee(collector, 0), *next_;           \
         (name) && (next_ = collector_next_tracee(collector, (name)->row + 1), true); \
         (name) = next_)

// The loop's body must not add or remove threads, and cannot `break`.
#define EACH_TRACEE_THREAD(name, tracee)                            \
    for (size_t slot_ = 0; slot_ < (tracee)->threads.map.capacity;) \
        for (struct tracee_thread * name; ((name) = pointer_next(&(tracee)->threads, &slot_));)

// A collector starts zeroed, but for `view`, `config` and `writer`.
void collector_free(struct collector *collector);
struct tracee *collector_next_tracee(const struct collector *collector, uint32_t row);

static inline struct tracee *collector_tracee(const struct collector *collector, uint32_t row)
{
    return row < collector->tracees.count ? collector->tracees.items[row] : NULL;
}

struct tracee *collector_add(struct collector *collector, uint32_t row,
                             const struct arena_process *facts);
// Makes the tracee of a row that has come to life; NULL if there is nothing new in it.
struct tracee *collector_admit(struct collector *collector, uint32_t row);
// Copies the row's counters and end.
void collector_refresh(const struct collector *collector, struct tracee *tracee);
// Gives the writer this epoch's losses so far.
void collector_write_losses(const struct collector *collector);
// Adds each enum arena_fault, and buffers that were not found, to the account of what is missing.
// Returns the first fault that makes the recording a failure, or NULL.
const struct trace_omission *collector_write_faults(const struct collector *collector,
                                                    uint32_t faults);

void tracee_place(struct collector *collector, struct tracee *tracee,
                  const struct arena_object *object);
// Reads a BUFFER_OBJECTS.
void tracee_place_all(struct collector *collector, struct tracee *tracee,
                      const struct arena_buffer *buffer);
// The object of an id, or NULL.
const struct placement *tracee_placement(const struct tracee *tracee, uint32_t id);
// The function's number in the recording.
uint32_t tracee_function(struct collector *collector, struct tracee *tracee, uint32_t id);
// The number of a function that lies in no object, and is the same in every tracee.
uint32_t collector_named_function(struct collector *collector, const char *name,
                                  const char *symbol);
// Our id of the thread that knows itself as `tid`, or 0 if we cannot tell.
uint32_t tracee_tid(const struct tracee *tracee, uint32_t tid);
struct tracee_thread *tracee_thread(struct collector *collector, struct tracee *tracee,
                                    const struct buffer *buffer);

// The kernel saw thread `tid` end. A thread that is killed cannot say so itself, and its open calls
// would otherwise last until its process is found gone.
void collector_note_exit(struct collector *collector, uint32_t tid, uint64_t time);

// Makes the threads that have handed nothing in yet, and are known only by the buffers they hold.
void collector_find_threads(struct collector *collector);

// Adds a buffer. A thread's buffers come in order; a sequence number that is skipped is a gap. Open
// calls in a trie end at `now`.
void collector_read(struct collector *collector, struct tracee *tracee, const struct buffer *buffer,
                    uint64_t now);
// Adds the tracee's buffers among sorted `buffers`, and ends its threads at `now`.
void collector_read_last(struct collector *collector, struct tracee *tracee,
                         struct buffer_list *buffers, uint64_t now);
// The same for a tracee that goes on. `buffers` must have been captured after `now`, and none may
// have been read with collector_read() since. What happened after `now` is left for later.
void collector_read_so_far(struct collector *collector, struct tracee *tracee,
                           struct buffer_list *buffers, uint64_t now);
// After that, for every tracee: goes on in a successor of the writer that begins at `now`.
// Processes and threads get new numbers. The caller finishes the old writer.
void collector_next_epoch(struct collector *collector, struct trace_writer *successor,
                          uint64_t now);
void collector_forget(struct collector *collector, struct tracee *tracee);
