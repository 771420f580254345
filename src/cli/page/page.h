// The page of `fluoro view`: one HTML file that holds the viewer and a recording's data.
//
// The page computes no figure or verdict of its own: it gets those that the commands print. The
// call tree and the function table go in whole. The timeline goes in at the finest detail that
// `max_calls` allows: see spans.h.
#pragma once

#include <stdio.h>

#include "analysis/compare/diff.h"
#include "cli/text/sources.h"

struct page_options {
    const struct profile *profile;          // not per thread
    const struct profile_options *built_by; // of that profile
    const struct diff *diff;                // whose `after` is that profile; may be NULL
    struct sources *sources;                // NULL keeps all source text out of the page
    uint64_t max_calls;                     // UINT64_MAX merges nothing
    const char *selection_text;             // the options that narrowed the page; may be empty
    const char *command;                    // makes the page again, given a range and an output
};

// How much of the timeline is in the page.
struct page_detail {
    uint64_t kept_calls, merged_calls;
    uint64_t threshold; // every merged call is shorter
};

// Fails only when the recording cannot be read. Write errors stay in `out`.
bool page_write(FILE *out, const struct page_options *options, struct page_detail *detail,
                struct error *err);
