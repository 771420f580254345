// The page's timeline: threads, calls, waits, events, triggers and each function's slowest calls.
// viewer/src/timeline.js reads it. Memory grows with the page, not with the recording.
#pragma once

#include "export/page/page.h"
#include "export/page/profile.h"

bool page_timeline_write(FILE *out, const struct page_options *options,
                         struct page_functions *functions, struct page_detail *detail,
                         struct error *err);
