// The timeline's calls, at a level of detail that keeps the page small.
//
// A call stays whole if it reaches a threshold of length, if it is among its function's slowest or
// lies inside a small one of those, or if it holds a call that stays. Each run of neighbours that
// do not stay becomes one block, which counts them and all their callees. So no call goes
// uncounted.
#pragma once

#include "export/page/data.h"
#include "export/page/page.h"
#include "export/page/profile.h"
#include "export/page/survey.h"

// A span with one of the first three flags has numbers in "spans.extra", in this order.
enum span_flags {
    SPAN_MERGED = 1,   // the calls in the block, and the time in them
    SPAN_ARGUMENT = 2, // its upper and lower halves
    SPAN_DURATION = 4, // the call's duration, stalls and self time, where the span cannot tell
    SPAN_RESUMED = 8,
    SPAN_SUSPENDED = 16,
    SPAN_EXIT_UNIT = 32, // times enum trace_exit_flags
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
    struct page_column table[5], extra;
};

void spans_init(struct spans *spans, const struct survey *survey, uint64_t max_calls,
                struct page_functions *functions);
// No block of the thread will be wider than `slot`, or a few thresholds if that is more.
void spans_begin_thread(struct spans *spans, uint64_t slot);
void spans_enter(struct spans *spans, const struct call *call);
void spans_leave(struct spans *spans, const struct call *call);
// Ends the block of outermost calls: at a thread's end, and where events are missing.
void spans_break(struct spans *spans);
// Writes the columns and frees everything.
void spans_finish(struct spans *spans, FILE *out);
