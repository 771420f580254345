// The mean of several recordings' probe costs, weighted by their calls, so that subtracting it from
// their sum takes away what each would have. Zero is empty.
#pragma once

#include "trace/model.h"

struct cost_mean {
    struct trace_calibration sum;
    double calls;
};

void cost_mean_add(struct cost_mean *mean, const struct trace_calibration *calibration,
                   uint64_t calls);
struct trace_calibration cost_mean_result(const struct cost_mean *mean);
