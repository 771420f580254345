// The cost of the probes: one measured figure for what a call's probes add to its own time, and one
// for what they add to its caller's. Nothing is fitted to the recording, so a function's correction
// depends on its own calls and its callees' alone.
#pragma once

#include "analysis/profile/profile.h"

// All zero if the recording did not measure it.
struct trace_cost probe_cost(const struct trace *trace);

// What a call and its return take with no probes, or 0.
double empty_call_ns(const struct trace *trace);

// A function's timed calls on average, as measured.
struct mean_call {
    double duration;
    double probes; // their cost within it, its callees' included
};

// By function, from the nodes as measured. The caller frees the array.
struct mean_call *overhead_mean_calls(const struct trace *trace, const struct profile_node *nodes,
                                      size_t count);

// Sets each node's `self` from its `raw_self`, for a recording with no samples. It never falls
// below the node's waiting time.
void overhead_subtract(const struct trace *trace, struct profile_node *nodes, size_t count);
// Sets each node's totals from the self times, and its `max`.
void overhead_finish(const struct mean_call *means, struct profile_node *nodes, size_t count);

// What one call of `function` that measured `raw` would have taken with no probes. It is at most
// `raw`, never falls as that rises, and is the function's `max` for its `raw_max`.
uint64_t overhead_duration(const struct profile *profile, const struct profile_function *function,
                           uint64_t raw);
