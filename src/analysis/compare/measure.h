// The first step of a diff: pairs the functions up, and measures each in every run of both sides.
//
// Inlining moves time between a function and its caller, and changes the function's calls. So each
// row has a second, folded measure, in which the time of every function whose calls differ belongs
// to its nearest caller whose calls do not. Inlining alone leaves that as it was.
#pragma once

#include "analysis/compare/diff.h"
#include "analysis/compare/spread.h"

struct measure {
    struct spread own[DIFF_SIDES], folded[DIFF_SIDES];
    double calls[DIFF_SIDES], totals[DIFF_SIDES]; // summed over the runs
    bool calls_differ, folds;
    bool from_samples; // samples decide how much of the time is its own
    uint32_t host;     // the row that takes most of its change in the folded measure, or NO_INDEX
};

struct measurement {
    struct runs runs[DIFF_SIDES];
    struct measure *measures; // by row
    struct spread whole[DIFF_SIDES], blocked[DIFF_SIDES];
    uint32_t per;                  // the row whose calls weigh a run, or NO_INDEX
    bool by_duration;              // with no such row, periods weigh as long as they are
    uint32_t *rows_of[DIFF_SIDES]; // by function: its row, or NO_INDEX
};

// Makes the diff's rows, with only `before` and `after` set.
bool measure_runs(struct measurement *measurement, struct diff *diff,
                  const struct diff_options *options, struct error *err);
void measurement_free(struct measurement *measurement);
