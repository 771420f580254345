// The call cursor turns a thread's events into calls. It is the only code that knows what resuming,
// suspending and stalling mean for a call's times, and how a time range cuts a call.
//
// A cursor reads a run of one thread's segments and keeps the stack of open calls. It tells its
// hooks when a call opens or closes, and when the thread was off the processor. The hooks see only
// the filter's time range: calls that are open as it begins open there, and those still open at its
// end close there. They see every call in that range, whatever functions the filter selects.
//
// To add hooks, make the cursor the first member of a struct, and cast the hooks' argument to it.
// Cursors share nothing, so each thread of the tool can run its own.
#pragma once

#include "analysis/walk/saturate.h"
#include "analysis/walk/selection.h"
#include "base/memory.h"
#include "trace/values.h"

// The depth of a call that is not inside any of the selected functions.
#define CALL_OUTSIDE UINT32_MAX

// Names a call by its first event, so that another cursor with the same steps can find it again.
struct call_position {
    uint32_t step;  // among the cursor's steps
    uint32_t event; // within that segment
};

// One stretch of a call: all of it, unless a fiber switch, a gap or the time range divides it.
struct call {
    uint32_t function;
    uint32_t depth;    // among the selected calls, from 0; or CALL_OUTSIDE
    uint64_t start;    // of this stretch on the timeline
    uint64_t end;      // known when it closes, as the next three fields are
    uint64_t duration; // of the whole call so far: with earlier stretches, and without stalls
    uint64_t stalled;  // the part of this stretch spent waiting for the recorder
    uint64_t callees;  // for calls_walk: time in selected direct callees, without stalls
    uint64_t blocked, runnable; // for calls_walk: time off the processor, with that of callees
    uint64_t earlier;           // the part of `duration` before this stretch; 0 if none, or unknown
    uint64_t argument;
    uint64_t jumped;      // with `has_jumped`: when it jumped to untraced code
    struct values values; // read them with call_values
    struct call_position position;
    uint32_t node; // for the hooks to use, most often for the call's place in a tree
    union {
        struct {
            bool has_argument : 1;
            bool has_values : 1;
            bool resumed : 1;   // no call began here: see EVENT_RESUME and `cut`
            bool cut : 1;       // it was open as the time range began
            bool after_gap : 1; // it was resumed where the thread's events begin, or begin again
            bool suspended : 1; // it does not end here: see EVENT_SUSPEND; or the range ended
            bool has_jumped : 1;
            uint8_t exit_flags;
        };
        uint32_t unusual; // 0 if none of those is set
    };
};

struct call_cursor;

// `open` and `close` are required. A `call` lies in the cursor's stack, so call[-1] is its caller.
struct cursor_hooks {
    void (*open)(struct call_cursor *cursor, struct call *call);
    void (*close)(struct call_cursor *cursor, struct call *call);
    // The thread was off the processor while `call` was innermost. A wait is cut to the time range,
    // and where it overlaps an event or a stall.
    void (*wait)(struct call_cursor *cursor, struct call *call, const struct trace_wait *wait);
    // The events that open and close nothing: MARK, CUSTOM, TYPED, STALL and GAP.
    void (*instant)(struct call_cursor *cursor, const struct trace_event *event);
    // Optional, for speed: a function defined by CURSOR_FAST_PATH.
    size_t (*fast_path)(struct call_cursor *cursor, const struct trace_event *events, size_t count);
    // Faster still, for hooks that need no `position`: see trace_sink. It keeps the stack itself.
    void (*run)(void *cursor, struct trace_run *run);
};

// Set the first five fields, and leave the rest zero.
struct call_cursor {
    struct trace *trace;
    const struct filter *filter;
    const struct segment_steps *steps; // from filter_segments
    const struct cursor_hooks *hooks;
    uint32_t root_node; // the `node` of the stack's base

    // For the hooks to read.
    uint32_t thread;
    struct call_position position; // of the present event; `event` lags within a fast path
    uint64_t now;                  // in `wait` and `instant`: the time of the present event
    // The first item is the base, which stands for the thread and is never opened or closed. While
    // a call is open, its `stalled` holds the cursor's as it opened.
    VECTOR(struct call) stack;
    bool stopped;

    uint64_t stalled;      // the thread's stalls, added up since the run began
    uint64_t careful_from; // earlier entries and exits need no look at waits or the time range
    bool in_range, past_range, after_gap;
    VECTOR(struct trace_wait) waits; // those of the present segment
    size_t next_wait;
    VECTOR(struct bytes) values; // by depth in the stack: what each call's `values` points to
    uint64_t waits_told;         // the hooks know of all waits before this time
    struct trace_decoder *decoder;
};

// Reads steps [first, end), which are of one thread. The calls that are open before `first` are
// opened first, and those that go on after `end` stay open. Fails only if the file cannot be read.
bool cursor_read(struct call_cursor *cursor, size_t first, size_t end, struct error *err);
// Reads what `thread` did during the filter's time range. With `to` at `from` + 1, the calls that
// open are its stack at that moment, and a wait shows that it was off the processor.
bool cursor_read_thread(struct call_cursor *cursor, uint32_t thread, struct error *err);
void cursor_free(struct call_cursor *cursor);

// From a hook: ends cursor_read after the present event, which is no error.
static inline void cursor_stop(struct call_cursor *cursor)
{
    cursor->stopped = true;
    cursor->careful_from = 0;
}

static inline bool cursor_selects(const struct call_cursor *cursor, const struct call *call)
{
    return call->depth < cursor->filter->max_depth;
}

// How long an open call has run in its present stretch by `time`.
static inline uint64_t cursor_time_in(const struct call_cursor *cursor, const struct call *call,
                                      uint64_t time)
{
    return saturating_sub(saturating_sub(time, call->start), cursor->stalled - call->stalled);
}

// What --capture read for a call, which is complete as it closes. The bytes last until then.
static inline struct values call_values(const struct call *call)
{
    return call->has_values ? call->values : (struct values){0};
}

// The length of a closed stretch, without stalls.
static inline uint64_t call_time(const struct call *call)
{
    return call->end - call->start - call->stalled;
}

// The rest is the cursor's own, and stands here so that a fast path can inline its hooks.

static inline void cursor_fill_call(const struct call_cursor *cursor, struct call *call,
                                    uint32_t function, uint64_t start, uint32_t event)
{
    call->function = function;
    call->depth = filter_depth(cursor->filter, call[-1].depth, function);
    call->start = start;
    call->stalled = cursor->stalled;
    call->earlier = call->argument = call->unusual = 0;
    call->position = (struct call_position){cursor->position.step, event};
}

// Whether an exit at `time` ends a call that began with an entry and saw no stall.
static inline bool cursor_is_plain(const struct call_cursor *cursor, const struct call *call,
                                   uint64_t time)
{
    return !call->unusual && call->stalled == cursor->stalled && time >= call->start;
}

// Takes entries and plain exits. Returns how many events that was.
__attribute__((always_inline)) static inline size_t
cursor_take_plain(struct call_cursor *cursor, const struct trace_event *events, size_t count,
                  void (*open)(struct call_cursor *, struct call *),
                  void (*close)(struct call_cursor *, struct call *))
{
    struct call *top = &cursor->stack.items[cursor->stack.count - 1];
    size_t i = 0;
    for (; i < count && likely(events[i].time < cursor->careful_from); i++) {
        const struct trace_event *event = &events[i];
        if (event->kind == EVENT_ENTER) {
            cursor_fill_call(cursor, ++top, event->function, event->time,
                             cursor->position.event + (uint32_t)i);
            open(cursor, top);
            continue;
        }
        if (unlikely(event->kind != EVENT_EXIT || event->flags ||
                     !cursor_is_plain(cursor, top, event->time)))
            break;
        top->end = event->time;
        top->duration = event->time - top->start;
        top->stalled = 0;
        close(cursor, top--);
    }
    cursor->stack.count = (size_t)(top - cursor->stack.items) + 1;
    return i;
}

#define CURSOR_FAST_PATH(name, open, close)                                                        \
    static size_t name(struct call_cursor *cursor, const struct trace_event *events, size_t count) \
    {                                                                                              \
        return cursor_take_plain(cursor, events, count, open, close);                              \
    }
