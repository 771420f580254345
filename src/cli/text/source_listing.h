// Lays one function's annotated lines out among the lines of its source, for `annotate` and the
// page.
#pragma once

#include "analysis/profile/annotation.h"
#include "analysis/profile/notices.h"
#include "cli/text/sources.h"

struct listing_row {
    const struct annotated_line *line; // NULL for a line with no samples
    size_t number;                     // in the function's file; 0 for an inlined line or a gap
    char *inlined;                     // "helper (util.h:12)" for a line of other code; or NULL
    const char *text;
};

// Zero is empty.
struct source_listing {
    uint32_t function;
    uint64_t self, samples;
    VECTOR(struct listing_row) rows;
};

// Lists the function whose lines begin at `first`, and returns where the next one's do. With no
// `sources`, no file is read, and only the lines that have samples are listed.
size_t source_listing_make(struct source_listing *listing, const struct trace *trace,
                           const struct annotation *annotation, size_t first,
                           struct sources *sources);
void source_listing_free(struct source_listing *listing);
// A sentence for each file that was not found, or has changed since the recording.
struct notices source_listing_doubts(const struct trace *trace, const struct sources *sources);
