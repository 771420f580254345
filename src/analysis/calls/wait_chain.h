// Explains the waits in a stretch of one thread's time: what each was in, who ended it, what that
// thread ran meanwhile, and what it waited for in turn.
//
// Waits come from two sources. The blocking calls of `record --waits` have a site and may have a
// waker. Context switches add the other times at which the thread was blocked, with neither.
#pragma once

#include "analysis/calls/window.h"
#include "base/pool.h"

struct function_time {
    uint32_t function;
    uint64_t total;
};

// What another thread did during a wait.
struct activity {
    uint32_t thread;
    uint64_t length;  // of the time that was looked at
    uint64_t running; // in traced calls; with no context switches, all of their time
    uint64_t runnable;
    // Its costliest chain of calls, from the one that names its task inwards. Empty if the
    // recording has none of its calls from that time.
    VECTOR(struct function_time) path;
    // The functions that ran for a twentieth of the time or more, longest first, without the
    // callers of that task.
    VECTOR(struct function_time) ran;
    struct explained_wait *wait; // its own longest, if that took a tenth of the time or more
    struct activity *next;
};

// The waits at one site, in one function and with one waker.
struct explained_wait {
    uint64_t duration, count;
    uint64_t start, end, woken; // of the longest; `woken` is 0 if unknown
    uint64_t address;
    uint32_t function;       // the innermost traced call, or TRACE_NONE
    uint32_t waker_tid;      // 0 if unknown
    struct wait_site site;   // `in` is NULL if only the kernel saw the wait
    struct activity *waker;  // during the longest; NULL if unknown or not followed
    struct activity *others; // a list of the threads most likely to matter, if the waker is unknown
    struct explained_wait *next;
};

struct wait_explainer {
    struct window window;
    struct pool *strings; // what the sites point into
};

// Sets `*waits` to a list of the thread's longest waits during [from, to), longest first. With
// `with_others`, it also reads every other thread during the first, unless its waker is known.
bool waits_explain(struct wait_explainer *explainer, uint32_t thread, uint64_t from, uint64_t to,
                   bool with_others, struct explained_wait **waits, struct error *err);
void wait_list_free(struct explained_wait *waits);

// The last activity in a wait's chain of wakers, or NULL.
const struct activity *wait_root_cause(const struct explained_wait *wait);
