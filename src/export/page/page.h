// The page of `fluoro view`: one HTML file that holds the viewer and a recording's data.
//
// The call tree and the function table go in whole. The timeline goes in at the finest detail that
// `max_calls` allows: see page_spans.h.
#pragma once

#include <stdio.h>

#include "analysis/profile/profile.h"

struct page_options {
    const struct profile *profile; // built with `selection`, and not per thread
    const struct profile *before;  // to compare with; may be NULL
    const struct selection *selection;
    uint64_t max_calls;         // UINT64_MAX merges nothing
    const char *selection_text; // the options that narrowed the page; may be empty
    const char *command;        // makes the page again, given a range and an output
};

// How much of the timeline is in the page.
struct page_detail {
    uint64_t kept_calls, merged_calls;
    uint64_t threshold; // every merged call is shorter
};

// Fails only when the recording cannot be read. Write errors stay in `out`.
bool page_write(FILE *out, const struct page_options *options, struct page_detail *detail,
                struct error *err);
