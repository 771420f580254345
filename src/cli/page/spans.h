// The timeline's calls, at a level of detail that keeps the page small.
//
// A call stays whole if it reaches a threshold of length, if it is among its function's slowest or
// lies inside a small one of those, if it tripped a trigger, has values while there is room, or is
// among a crashed thread's last, or if it holds a call that stays. Each run of neighbours that
// do not stay becomes one block, which counts them and all their callees. So no call goes
// uncounted.
#pragma once

#include "cli/page/data.h"
#include "cli/page/page.h"
#include "cli/page/profile.h"
#include "cli/page/survey.h"

// A span with one of the first four flags has numbers in "spans.extra", in this order.
enum span_flags {
    SPAN_MERGED = 1,   // the calls in the block, and the time in them
    SPAN_VALUES = 2,   // its line in "spans.values"
    SPAN_DURATION = 4, // the call's duration, stalls and self time, where the span cannot tell
    SPAN_OFF = 8,      // its blocked and its runnable time
    SPAN_RESUMED = 16,
    SPAN_SUSPENDED = 32,
    SPAN_AT_LEAST = 64,
    SPAN_CUT = 128, // by the time range
    SPAN_UNWOUND = 256,
    SPAN_UNFINISHED = 512,
    SPAN_TAIL = 1024,
    SPAN_BOUNDED = 2048,
};

struct span_pin {
    uint64_t first, last; // stretches that stay, however short
};

struct span_level;

struct spans {
    struct page_functions *functions;
    struct page_detail detail;
    uint64_t count;     // of the spans so far
    uint64_t stretches; // begun so far
    uint64_t pinned_until;
    uint64_t widest_block;
    VECTOR(struct span_pin) pins; // the last to begin first
    VECTOR(struct span_level) levels;
    uint64_t range_end;
    uint64_t room_for_values; // how many more short calls may stay for their values
    bool *has_values;         // by function
    struct map triggers;      // the ends of triggered calls
    struct page_strings values;
    struct page_column table[5], extra;
};

// `crashed` is a thread or TRACE_NONE. `has_values` is by function, and gets set.
void spans_init(struct spans *spans, const struct survey *survey,
                const struct page_options *options, struct page_functions *functions,
                uint32_t crashed, bool *has_values);
// No block of the thread will be wider than `slot`, or a few thresholds if that is more.
void spans_begin_thread(struct spans *spans, uint64_t slot);
void spans_enter(struct spans *spans, const struct call *call);
void spans_leave(struct spans *spans, const struct call *call);
// Ends the block of outermost calls: at a thread's end, and where events are missing.
void spans_break(struct spans *spans);
// Writes the columns and frees everything.
void spans_finish(struct spans *spans, FILE *out);
