// Reads chosen calls again to see where their time went. Part of analysis/calls/slowest.h.
#pragma once

#include "analysis/calls/slowest.h"

// Fills in the callers, callees and waits of `result->calls`, and each function's typical duration.
// `typical` are the calls that stand for a typical one. `scan` is the cursor that found them all.
bool breakdown_calls(struct slowest *result, const struct call_cursor *scan,
                     const struct slow_calls *typical, struct error *err);
