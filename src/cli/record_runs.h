// `record --runs`: records the program several times, and merges the runs into one recording in
// which each keeps its own processes.
#pragma once

#include "record/record.h"

// Records one run into `output`. As record_run.
typedef bool run_recorder(void *context, const char *output, struct record_result *result,
                          struct error *err);

// Stops after a run that fails or is interrupted, and keeps the runs up to it. `result` is that of
// the last run, with `output` in place of its own.
bool record_runs(uint64_t runs, enum trace_mode mode, const char *output, run_recorder *record,
                 void *context, struct record_result *result, struct error *err);
