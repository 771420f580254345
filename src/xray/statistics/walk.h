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
    size_t (*run)(void *context, struct xray_thread *thread, const void *records, size_t count,
                  bool raw);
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

// What the bulk path needs of a record, from either form. Flags or damage give a kind that it stops
// at.
__attribute__((always_inline)) static inline struct xray_record xray_plain_record(const void *at,
                                                                                  bool raw)
{
    const struct xray_basic_function *basic = at;
    const struct xray_record *record = at;
    if (raw)
        return (struct xray_record){basic->time, basic->tid, .function = basic->function,
                                    .kind = likely(basic->type == XRAY_BASIC_FUNCTION) ? basic->kind
                                                                                       : UINT8_MAX};
    return (struct xray_record){record->time, record->tid, .function = record->function,
                                .kind = likely(!record->flags) ? record->kind : UINT8_MAX};
}

// The bulk path. Takes the leading records that are plain entries and matching exits of `thread`,
// above its root frame, which must be open. Returns how many it took. The records are of struct
// xray_basic_function if `raw`, and else of struct xray_record. `leave` is given none of them.
__attribute__((always_inline)) static inline size_t
xray_walk_plainly(xray_leave *leave, void *context, struct xray_thread *thread, const void *records,
                  size_t count, bool raw)
{
    struct xray_frame *root = thread->frames.items;
    struct xray_frame *last = root + thread->frames.capacity - 1;
    struct xray_frame *top = root + thread->frames.count - 1;
    const uint32_t tid = thread->tid;
    const size_t size = raw ? sizeof(struct xray_basic_function) : sizeof(struct xray_record);
    const char *at = records;
    for (; at < (const char *)records + count * size; at += size) {
        const struct xray_record record = xray_plain_record(at, raw);
        if (unlikely(record.tid != tid))
            break;
        if (record.kind == XRAY_ENTER || unlikely(record.kind == XRAY_ENTER_ARG)) {
            if (unlikely(top == last))
                break;
            *++top = (struct xray_frame){.start = record.time, .function = record.function};
        } else {
            if (unlikely(top->function != record.function) || unlikely(top == root) ||
                unlikely(xray_is_event(&record)))
                break;
            leave(context, &(struct xray_call){.thread = thread, .frame = top},
                  xray_elapsed(top->start, record.time));
            top--;
        }
    }
    thread->frames.count = (size_t)(top - root) + 1;
    return (size_t)(at - (const char *)records) / size;
}

static inline bool xray_is_profile(const struct xray_log *log)
{
    return (log->format == XRAY_FORMAT_NONE || log->format == XRAY_FORMAT_PROFILE) &&
           !trace_has_events(log->trace);
}
