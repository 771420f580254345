// What the sampler gathers (sampler.c, sightings.c) and then writes (batch.c).
#pragma once

#include "record/kernel/backtrace.h"
#include "record/kernel/sampler.h"

// Where a look found a thread during the wait that it is in.
struct sighting {
    uint64_t time;  // 0 if none has
    uint64_t least; // the time between the looks, until the wait is settled
    uint32_t path;  // in `sampler.timed_paths`, or TRACE_NONE
    // Where such a wait is measured if no look sees it: a jump that has returned then stays open.
    uint32_t unseen_path;
};

// A thread from its start or exec to its end or next exec. Times are those of the rings.
struct sampled_thread {
    uint32_t serial, pid, tid, parent_pid;
    uint32_t origin; // see struct kernel_sample; 0 until it is sampled
    bool has_samples;
    char name[16];
    uint64_t born, died; // 0 if it was not seen to
    uint64_t last_batch; // the number of the last batch that refers to it

    uint64_t since; // the times below count from here
    uint64_t blocked, preempted, sampled;
    uint64_t waits_from; // 0 while it runs
    bool is_preempted;
    struct sighting sighting;
    struct map sighted; // waiting, by sighting_key() with no thread

    uint32_t number, process; // in the recording, or TRACE_NONE
    bool is_untraced;         // the row is the sampler's own, and not the collector's
};

// What a node holds in place of a point's number. The first stands at a root, the others at a leaf.
enum { POINT_CUT = INT32_MAX - 2, POINT_KERNEL, POINT_PROBE };

struct stack_node {
    uint32_t parent, point;
};

struct batch_sample {
    struct sampled_thread *thread;
    uint64_t time; // in ticks; 0 in a profile
    uint32_t node, count;
};

// Zero is empty.
struct batch {
    uint64_t period; // of its samples
    VECTOR(struct stack_node) nodes;
    VECTOR(struct batch_sample) samples;
    struct index node_at;   // by parent and point
    struct index sample_at; // in a profile, by thread and node
};

// The collector gave this number to a thread that was running at `time`, in ticks.
struct numbering {
    uint32_t tid, number, process;
    uint32_t earlier; // the last one with the same tid, or NO_INDEX
    uint64_t time;
};

struct sampler {
    struct rings *rings;
    struct rings_options options;
    struct collector *collector;
    const struct timebase *timebase;
    uint64_t started, drained; // when sampling began, and up to when records have been taken
    uint64_t count, probe_count, written_losses, batch_number;
    uint64_t looked, next_look;
    bool has_new_waits;                           // since the last look
    VECTOR(struct trace_stack_frame) timed_paths; // in which threads were seen to wait
    struct index timed_path_at;                   // by parent and function

    struct spaces spaces;
    struct live_pages live;
    struct backtrace trace;
    struct batch current, previous;

    VECTOR(struct sampled_thread *) threads; // living, or in a batch
    struct pointer_map living;               // by tid
    uint32_t next_serial;
    VECTOR(struct numbering) numberings; // since the last write
    struct index numbering_at;           // by tid: the last
    struct index untraced_processes;     // by pid: the sampler's own row
    struct index functions;              // by a hash of the file and the function: its number
};

// Adds samples to the current batch. `time` is in ticks, and ignored in a profile.
void sampler_add(struct sampler *sampler, struct sampled_thread *thread, uint32_t node,
                 uint32_t count, uint64_t time);
uint32_t batch_node(struct batch *batch, uint32_t parent, uint32_t point);
// Writes both batches, and each thread's times.
void batches_write(struct sampler *sampler);
// Counts a thread's wait up to `now`, if it is in one.
void sampled_thread_settle(struct sampled_thread *thread, uint64_t now);
// The same for where that wait was seen. It comes first.
void sighting_settle(struct sampled_thread *thread, uint64_t now);
// Once the paths have been written. The waits that are going on get another look.
void sightings_forget(struct sampler *sampler);
