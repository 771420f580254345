// What a recording's probes cost while it was made, and so what a measured self time stands for.
//
// The calibration alone cannot say. A probe costs up to half as much again while another hardware
// thread shares the core, and an error of one nanosecond doubles a function that takes two. But no
// call measures less than its probes, so the recording's cheapest calls show their cost at the
// time; the calibration says how far to believe that. docs/reports.md has the limits.
#pragma once

#include "trace/model.h"

// In nanoseconds a call.
struct probe_model {
    double empty_call; // what the shortest call takes with no probes
    double inside;     // what it measures
    double outside;    // what a call adds to its caller
    double hidden;     // work that can run in the shadow of a clock reading
    double doubt;      // the scale below which a difference is mostly noise
};

// One node of a call tree.
struct probe_load {
    double running_ns, calls, callee_calls;
};

// A curve of one point gives a flat subtraction.
struct probe_model probe_model_fit(const struct trace_calibration *calibration,
                                   const struct probe_load *loads, size_t count);
// The running time that the node would have had with no probes.
double probe_model_self(const struct probe_model *model, const struct probe_load *load);
