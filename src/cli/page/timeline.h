// The page's timeline: threads, calls, waits, events, triggers and each function's slowest calls.
// viewer/src/timeline.js reads it. Memory grows with the page, not with the recording.
#pragma once

#include "cli/page/page.h"
#include "cli/page/profile.h"

struct timeline_extras {
    uint32_t crashed;           // a thread, or TRACE_NONE
    bool *has_values;           // gets set, by function
    struct page_detail *detail; // gets filled
};

bool page_timeline_write(FILE *out, const struct page_options *options,
                         struct page_functions *functions, const struct timeline_extras *extras,
                         struct error *err);
