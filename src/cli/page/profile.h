// The exact part of the page: the function table, the histograms and the call tree.
#pragma once

#include <stdio.h>

#include "analysis/compare/diff.h"
#include "base/index.h"

struct page_function {
    const struct trace *trace;          // the recording that names it
    uint32_t function;                  // TRACE_NONE for the root of calls with no stack
    const struct profile_function *row; // in the main recording; may be NULL
};

// The page numbers only the functions that it shows. One of the earlier recording shares the number
// of its match.
struct page_functions {
    const struct profile *profile, *before;
    uint32_t *numbers; // by the main recording's function; NO_INDEX if it has none yet
    struct index before_numbers;
    VECTOR(struct page_function) rows;
};

// `diff` may be NULL.
void page_functions_init(struct page_functions *functions, const struct profile *profile,
                         const struct diff *diff);
void page_functions_free(struct page_functions *functions);
// The page's number for a function of the main recording, which gets one if it has none.
uint32_t page_function_number(struct page_functions *functions, uint32_t function);

// Call it once every function has its number.
void page_profile_write(FILE *out, struct page_functions *functions);
