// What `fluoro top` shows of one period: the rows of the table of functions, or of one function's
// callers and callees.
#pragma once

#include "analysis/profile/profile.h"
#include "base/memory.h"

enum live_sort { LIVE_RUNNING, LIVE_TOTAL, LIVE_CALLS, LIVE_MEDIAN, LIVE_P99, LIVE_NAME };
enum live_role { ROLE_CALLER, ROLE_SUBJECT, ROLE_CALLEE };

struct live_row {
    const struct profile_function *function;
    const char *name;
    enum live_role role;
    // For a caller, these are the subject's under it, and for a callee its own under the subject.
    uint64_t running, total, calls;
    uint64_t median, p99;
    bool has_calls, has_quantiles;
};

struct live_rows {
    VECTOR(struct live_row);
};

struct live_query {
    enum live_sort sort;
    const char *filter; // part of a name, in any case, or a glob; empty for all
    uint32_t subject;   // the function whose callers and callees are wanted, or TRACE_NONE
};

// Replaces what `rows` held.
void live_rows_make(struct live_rows *rows, const struct profile *profile,
                    const struct live_query *query);
