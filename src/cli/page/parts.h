// The parts of the page that explain: each is JSON, whose type viewer/src/recording.js gives.
#pragma once

#include "cli/page/data.h"
#include "cli/page/page.h"
#include "cli/page/profile.h"

// findings.c: the triggered and the slowest calls of a few functions, with what `slowest` says of
// them. `has_values` is by function, or NULL.
bool page_findings_write(FILE *out, const struct page_options *options,
                         struct page_functions *functions, const bool *has_values,
                         struct error *err);
// source.c: what `annotate` lists for the costliest functions.
bool page_sources_write(FILE *out, const struct page_options *options,
                        struct page_functions *functions, struct error *err);
// comparison.c: what `diff` finds.
void page_comparison_write(FILE *out, const struct diff *diff, struct page_functions *functions);

// ending.c: how the run ended.
struct page_ending {
    char *text;      // NULL if the program was still running, or nothing is known
    int signal;      // that killed a process, or 0
    uint32_t thread; // the one that crashed, or TRACE_NONE
    bool abnormal;
    VECTOR(uint32_t) stack; // its open calls, innermost first
};
bool page_ending_find(struct page_ending *ending, struct trace *trace, struct error *err);
void page_ending_json(struct json *json, const struct page_ending *ending,
                      struct page_functions *functions);
void page_ending_free(struct page_ending *ending);
