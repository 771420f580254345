// Matches a log's exits with its entries by llvm-xray's rules, and tells a visitor of each call.
// Threads are told apart by their ids alone. A profile gives whole nodes in place of calls.
#pragma once

#include "xray/files/threads.h"

// What an exit does that does not match the innermost frame.
enum xray_matching {
    MATCH_INNERMOST, // it is a mismatch
    MATCH_ANY,       // it ends the frames down to its own; with none, it is a mismatch
    MATCH_OR_UNWIND, // the same, but a mismatch ends every frame
};

struct xray_call {
    const struct xray_thread *thread;
    const struct xray_frame *frame;
    const struct xray_frame *caller;  // on entry; NULL for a root
    const struct xray_record *record; // NULL in a profile
};

// `duration` means nothing if the frame is `partial`.
typedef void xray_leave(void *context, const struct xray_call *call, uint64_t duration);

struct xray_visitor {
    // Returns the frame's token. May be NULL, which leaves tokens at 0.
    uint32_t (*enter)(void *context, const struct xray_call *call);
    xray_leave *leave;
    // May be NULL. A call of xray_walk_plainly with `leave`, for a visitor with no `enter`.
    size_t (*run)(void *context, struct xray_thread *thread, const struct xray_record *records,
                  size_t count);
    // Forgets all calls, for the walk to start over. NULL keeps the walk to the order given.
    void (*reset)(void *context);
    // For profiles. `node` follows each `enter`; `bucket` follows a tree's nodes, and may be NULL.
    void (*node)(void *context, const struct xray_frame *frame, const struct trace_node *node);
    void (*bucket)(void *context, const struct trace_bucket *bucket);
    void *context;
};

struct xray_walk {
    struct xray_log *log;
    // May be NULL. The frames that earlier logs left open, which the walk replaces with its own.
    struct xray_threads *carry;
    enum xray_order order;
    enum xray_matching matching;
    // Returns whether to go on; the walk fails otherwise, and this fills `err`. May be NULL.
    bool (*mismatch)(void *context, const struct xray_thread *thread,
                     const struct xray_record *record, struct error *err);
    void *context;
};

// Where records of a thread turn out to be out of place, the walk starts over in order of time.
bool xray_walk(const struct xray_walk *walk, const struct xray_visitor *visitor, struct error *err);

// Clocks of two processors can disagree; llvm-xray then takes the size of the difference.
static inline uint64_t xray_elapsed(uint64_t start, uint64_t end)
{
    return likely(end >= start) ? end - start : start - end;
}

// The bulk path. Takes the leading records that are plain entries and matching exits of `thread`,
// above its root frame, which must be open. Returns how many it took.
__attribute__((always_inline)) static inline size_t
xray_walk_plainly(xray_leave *leave, void *context, struct xray_thread *thread,
                  const struct xray_record *records, size_t count)
{
    struct xray_frame *root = thread->frames.items;
    struct xray_frame *last = root + thread->frames.capacity - 1;
    struct xray_frame *top = root + thread->frames.count - 1;
    const uint32_t tid = thread->tid;
    const struct xray_record *record = records;
    for (; record < records + count && record->tid == tid && !record->flags; record++) {
        if (xray_is_entry(record)) {
            if (unlikely(top == last))
                break;
            *++top = (struct xray_frame){.start = record->time, .function = record->function};
        } else {
            if (unlikely(top->function != record->function || top == root || xray_is_event(record)))
                break;
            leave(context, &(struct xray_call){thread, top, NULL, record},
                  xray_elapsed(top->start, record->time));
            top--;
        }
    }
    thread->frames.count = (size_t)(top - root) + 1;
    return (size_t)(record - records);
}

static inline bool xray_is_profile(const struct xray_log *log)
{
    return (log->format == XRAY_FORMAT_NONE || log->format == XRAY_FORMAT_PROFILE) &&
           !trace_has_events(log->trace);
}
