// Reads chosen calls again to see where their time went. Part of analysis/calls/slowest.h.
#pragma once

#include "analysis/calls/slowest.h"

// Fills in the callers, callees and waits of `result->calls`, and each function's typical duration.
// `typical` are the calls that stand for a typical one. `steps` are what the
// calls' positions refer to.
bool breakdown_calls(struct slowest *result, struct trace *trace, const struct segment_step *steps,
                     size_t step_count, const struct slow_calls *typical, struct error *err);
