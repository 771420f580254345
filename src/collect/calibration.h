// What a probe costs on this machine, measured by a small program that has the runtime in it.
#pragma once

#include "base/error.h"
#include "format/arena.h"
#include "trace/model.h"

// Takes about `effort_ms`.
bool calibration_measure(const struct arena_config *config, unsigned effort_ms,
                         struct trace_calibration *calibration, struct error *err);
// What a probe costs when no work hides it. The calls that a budget leaves on are scattered and
// seldom warm, so they come nearer to this than to the cost of an empty call in a loop.
double calibration_dearest_call(const struct trace_calibration *calibration);
