// Takes the cost of the probes out of measured times, by the recording's own calibration.
#pragma once

#include "analysis/profile/profile.h"

// Sets each node's `total`, `self` and `max` from its raw times, which must add up. Parents come
// first. The results add up too, and no self time falls below the node's waiting time.
void overhead_subtract(const struct trace_calibration *calibration, struct profile_node *nodes,
                       size_t count);

// What one call of `function` that measured `raw` would have taken with no probes. It never falls
// as `raw` rises, and gives the function's `max` for its `raw_max` and beyond.
uint64_t overhead_duration(const struct trace_calibration *calibration,
                           const struct profile_function *function, uint64_t raw);

static inline bool overhead_is_uncertain(uint64_t raw_self, uint64_t self)
{
    return self < raw_self && raw_self - self > self;
}
