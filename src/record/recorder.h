// The state of a recording in progress, shared by the files that make up record_run().
#pragma once

#include "collect/host.h"
#include "record/account.h"
#include "record/blocking.h"
#include "record/control/budget.h"
#include "record/control/foreign.h"
#include "record/control/patcher.h"
#include "record/kernel/returns.h"
#include "record/kernel/sampler.h"
#include "record/late_objects.h"
#include "record/periods/rotation.h"
#include "record/record.h"
#include "record/triggers.h"

struct recorder {
    struct record_request *request;
    struct record_result *result;
    struct foreign foreign;
    bool child_has_runtime;
    struct timebase timebase;
    struct host host;
    struct collector collector;
    struct rings *rings; // NULL if the kernel refused, which `rings_refusal` then explains
    struct error rings_refusal;
    struct waits waits;
    struct returns returns;
    struct sampler *sampler; // NULL if there are no samples
    struct account account;
    struct triggers triggers;
    struct budget budget;
    struct late_objects late;
    int ends; // an epoll set of the tracees' pidfds
    struct patcher patcher;
    struct blocking blocking;
    struct rotation rotation;
    struct trace_header header; // of the file that is being written
    struct trace_calibration calibration;
    uint64_t calibrated_until;  // it serves the periods that end before then
    uint64_t told_lost_records; // of the kernel's, in earlier periods
    int output;
    int listeners[2];
    int handover; // the socket of format/handover.h, or -1
    ino_t pid_namespace, program_namespace;

    pid_t child;         // until it is reaped
    pid_t launched;      // the same, for good
    uint64_t control_at; // in the process that was attached to
    int refusal;         // the errno with which that process failed to join, or 0
    uint32_t faults;     // enum arena_fault
    bool backlog;        // the last pass left buffers for the next
    bool overwritten;    // the program wrote over the arena
    struct error failure;
};

// drain.c: one pass over the arena. Returns whether there was anything to do.
bool recorder_drain(struct recorder *recorder);
// Writes out a tracee from `buffers`, which it sorts, and forgets it.
void recorder_write_tracee(struct recorder *recorder, struct tracee *tracee,
                           struct buffer_list *buffers, uint64_t now);
// Writes what the live tracees have done up to `now`, which must be the present.
void recorder_write_so_far(struct recorder *recorder, uint64_t now);
// For a tracee that is gone: writes it out, and frees its buffers and its row.
void recorder_end_tracee(struct recorder *recorder, struct tracee *tracee, uint64_t now);

// observe.c: asks the kernel for its records of process `pid`, and adds their consumers.
void recorder_observe(struct recorder *recorder, pid_t pid, bool running);
// Hands the records that have come to their consumers.
void recorder_drain_kernel(struct recorder *recorder);
// Once for each file, after the tracees: writes the samples, and what the kernel refused or
// dropped.
void recorder_note_kernel(struct recorder *recorder);

// watch.c: notices new tracees and those that have gone.
void recorder_admit(struct recorder *recorder);
void recorder_notice_ends(struct recorder *recorder);
// Goes through all the tracees, for the ends that no pidfd tells of.
void recorder_look_for_ends(struct recorder *recorder);
// A consumer of the rings, which learns when threads end, and the ids of new ones in containers.
void recorder_take_thread(void *context, const struct kernel_record *record);
// Answers the processes that could not open the arena.
void recorder_serve_latecomers(struct recorder *recorder);
// Reads what only /proc knows: threads' names, and whether a process has run another program.
void recorder_census(struct recorder *recorder);

// finish.c: copies what the live tracees hold, and returns the time at which it began to.
uint64_t recorder_capture(struct recorder *recorder, struct buffer_list *buffers);
// Writes what a file has besides its calls.
void recorder_write_ending(struct recorder *recorder);
// Completes the file with those buffers.
bool recorder_finish(struct recorder *recorder, struct buffer_list *buffers, uint64_t now,
                     struct error *err);
// Answers whoever is asking for a snapshot.
void recorder_serve_snapshots(struct recorder *recorder);
