// Compares two profiles function by function, and tells changes from noise.
//
// For a differential tree, identity_match (analysis/compare/identity.h) maps one trace's functions
// to the other's.
#pragma once

#include "analysis/compare/identity.h"
#include "analysis/profile/profile.h"

enum diff_verdict {
    DIFF_SAME, // as far as the noise lets one tell
    DIFF_SLOWER,
    DIFF_FASTER,
    DIFF_MORE_CALLS, // with no clear change in time, or no times
    DIFF_FEWER_CALLS,
    DIFF_NEW,
    DIFF_VANISHED,
    DIFF_MUTED, // on either side, so its numbers do not compare
};

// Amounts are self time in nanoseconds, or calls if the diff has no times.
struct diff_row {
    const struct profile_function *before, *after; // one may be NULL
    enum diff_verdict verdict;
    bool significant;  // `estimate` exceeds `noise`
    double change;     // as measured
    double from_calls; // the part of `change` that more or fewer calls explain
    double estimate;   // of the change, without drift and disturbances
    double noise;      // how large an estimate chance could give
    double growth;     // `estimate` as a fraction of the amount before; infinite if that is 0
};

struct diff {
    const struct profile *before, *after;
    bool has_times;        // both profiles have
    struct diff_row *rows; // the significant ones first, by falling size of `estimate`
    size_t row_count;
    double drift;  // the change in cost per call that most functions share: 0.05 is 5% slower
    double growth; // of the whole, by the significant changes
};

struct diff_options {
    bool keep_drift; // take a change that most functions share as real
};

// The profiles must not be per thread, and must outlive the diff.
struct diff diff_build(const struct profile *before, const struct profile *after,
                       const struct diff_options *options);
void diff_free(struct diff *diff);

// Whether a row grew significantly, and by more than `percent` of its own amount.
bool diff_row_exceeds(const struct diff_row *row, double percent);
const char *diff_verdict_name(enum diff_verdict verdict);
