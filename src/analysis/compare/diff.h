// Compares two profiles, as a whole and function by function, from what was measured.
//
// The amount compared is running self time, or calls if a side has no times. It is a mean over the
// side's runs. Periods of --every differ in the work that they did, so they are compared for equal
// work: an equal number of calls of one function. With several runs on a side, a change must stand
// out from the spread between runs. With one on each, it must pass a threshold.
#pragma once

#include "analysis/compare/identity.h"
#include "analysis/profile/profile.h"

enum diff_side { DIFF_BEFORE, DIFF_AFTER, DIFF_SIDES };

// The rules that `fluoro diff` states.
enum {
    DIFF_CONFIDENCE_PERCENT = 95,
    DIFF_CLEARANCE_PERCENT = 2,  // an interval must stay this far from no change
    DIFF_THRESHOLD_PERCENT = 10, // for single runs
    DIFF_LEAST_SHARE_PERCENT =
        1,                   // of the program's time: a function's smaller change is not judged
    DIFF_LEAST_NS = 1000000, // nor, for single runs, is any change below this
};

enum diff_verdict {
    DIFF_SAME, // as far as the measurements tell
    DIFF_SLOWER,
    DIFF_FASTER,
    DIFF_MORE_CALLS, // with no clear change in time, or no times
    DIFF_FEWER_CALLS,
    DIFF_NEW,
    DIFF_VANISHED,
    DIFF_MUTED, // on either side, so its numbers do not compare
};

// Of one amount.
struct diff_change {
    double before, after;
    double change; // after - before
    double growth; // as a fraction of `before`; infinite if that is 0
    double margin; // half the width of the interval around `change`; 0 for single runs
    double noise;  // the size that a change must exceed
    bool significant;
};

struct diff_row {
    const struct profile_function *before, *after; // one may be NULL
    enum diff_verdict verdict;
    struct diff_change amount;
    double calls[DIFF_SIDES], totals[DIFF_SIDES]; // on the scale of the amount
    double from_calls; // the part of the change that more or fewer calls explain
    // Time moved between it and its callees, as by inlining, so its amount includes theirs.
    bool with_callees;
    // The caller in which its time is compared, for the same reason; or NULL.
    const struct diff_row *compared_in;
};

struct diff {
    const struct profile *before, *after;
    bool has_times;  // both profiles have
    bool has_waits;  // both do; otherwise times include waiting
    bool has_spread; // a side has several runs
    size_t runs[DIFF_SIDES];
    // What amounts are for: a run if `per_amount` is 0, else so many calls of `per`, or so many
    // nanoseconds of recording if that is NULL.
    const struct diff_row *per;
    double per_amount;
    double threshold; // for single runs, as a fraction
    enum diff_verdict verdict;
    struct diff_change whole, blocked;
    struct diff_row *rows; // the significant ones first, by falling size of change
    size_t row_count;
};

// The recordings that a side's profile is the sum of. `next` opens one, and returns NULL at the end
// or on failure. If it is NULL itself, the side's runs are those within its own recording.
struct diff_parts {
    struct trace *(*next)(void *context, struct error *err);
    void *context;
};

struct diff_options {
    struct profile_options profile; // with which the two were built
    struct diff_parts parts[DIFF_SIDES];
    const char *per;  // a pattern for the function whose calls measure work, or NULL to choose
    double threshold; // a percentage below DIFF_THRESHOLD_PERCENT to use in its place, or 0
};

// The profiles must not be per thread, and must outlive the diff. Free it even if this fails.
bool diff_build(struct diff *diff, const struct profile *before, const struct profile *after,
                const struct diff_options *options, struct error *err);
void diff_free(struct diff *diff);

// Whether an amount grew significantly, and by more than `percent`.
bool diff_exceeds(const struct diff_change *amount, double percent);
const char *diff_verdict_name(enum diff_verdict verdict);

// A row goes by its function's name and place after the change, unless it has vanished.
static inline const struct trace *diff_row_trace(const struct diff *diff,
                                                 const struct diff_row *row)
{
    return row->after ? diff->after->trace : diff->before->trace;
}

static inline uint32_t diff_row_function(const struct diff_row *row)
{
    const struct profile_function *function = row->after ? row->after : row->before;
    return function ? function->function : TRACE_NONE;
}
