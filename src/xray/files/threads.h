// The threads of a log and their open frames, for each pass that matches exits with entries.
#pragma once

#include "base/memory.h"
#include "xray/files/log.h"

struct xray_frame {
    uint64_t start;
    int32_t function;
    uint32_t token; // for the pass's own use
    bool has_callees;
    bool partial; // the log has only a part of the call, so its duration is unknown
};

struct xray_thread {
    uint32_t tid, pid;
    uint32_t number; // from 0, in order of appearance
    uint64_t last_time;
    VECTOR(struct xray_frame) frames; // outermost first
};

// Zero is empty.
struct xray_threads {
    VECTOR(struct xray_thread);
    bool ignore_pids; // tell threads apart by their tids alone
    struct index numbers;
    struct xray_thread *current; // the one that was last asked for, or NULL
};

// Finds or adds a thread, and makes it the current one. Adding one moves the others.
struct xray_thread *xray_thread_find(struct xray_threads *threads, uint32_t pid, uint32_t tid);
void xray_threads_free(struct xray_threads *threads);

// The same for a record, with no call when its thread is the current one.
static inline struct xray_thread *xray_thread_of(struct xray_threads *threads,
                                                 const struct xray_record *record)
{
    struct xray_thread *thread = threads->current;
    if (likely(thread && thread->tid == record->tid &&
               (thread->pid == record->pid || threads->ignore_pids)))
        return thread;
    return xray_thread_find(threads, record->pid, record->tid);
}

// The depth of a function's innermost frame, from 1; 0 if it has none.
static inline size_t xray_depth_of(const struct xray_thread *thread, int32_t function)
{
    size_t depth = thread->frames.count;
    while (depth && thread->frames.items[depth - 1].function != function)
        depth--;
    return depth;
}

// Finds the order in which more exits match their entries. Times that step back within a thread are
// either a clock's fault, and then the file has the order right, or records out of place.
bool xray_log_best_order(struct xray_log *log, enum xray_order *order, struct error *err);
