// The part of a recording that a command looks at. Zero selects everything.
#pragma once

#include "trace/reader.h"

struct selection {
    const char *const *threads; // tids, or globs on thread names
    size_t thread_count;
    const char *const *functions; // patterns: their calls, with all that those call
    size_t function_count;
    uint64_t from, to;  // nanoseconds; `to` 0 is the end. Calls that straddle a bound are cut.
    uint32_t max_depth; // 1 keeps the roots alone; 0 is no limit
    uint64_t min_time;  // leaves out shorter calls
};
