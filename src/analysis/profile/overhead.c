#include "analysis/profile/overhead.h"

#include <math.h>

#include "analysis/walk/saturate.h"
#include "base/memory.h"

// Older recordings hold a curve, whose first point is the same measurement.
struct trace_cost probe_cost(const struct trace *trace)
{
    struct trace_cost cost = {0};
    if (trace->calibration.count && trace->mode != MODE_COUNT)
        cost = trace->calibration.points[0];
    cost.inside_ns = fmax(cost.inside_ns, 0);
    cost.outside_ns = fmax(cost.outside_ns, 0);
    return cost;
}

double empty_call_ns(const struct trace *trace)
{
    struct trace_cost cost = probe_cost(trace);
    return fmax(cost.measured_ns - cost.inside_ns, 0);
}

struct mean_call *overhead_mean_calls(const struct trace *trace, const struct profile_node *nodes,
                                      size_t count)
{
    struct trace_cost cost = probe_cost(trace);
    struct mean_call *means = xcalloc(trace->function_count, sizeof *means);
    SCOPED(free_pointer) double *calls = xcalloc(trace->function_count, sizeof *calls);
    SCOPED(free_pointer) double *beneath = xcalloc(count, sizeof *beneath); // calls, by node
    for (size_t i = count; i--;) {
        double own = (double)nodes[i].calls;
        calls[nodes[i].function] += own;
        means[nodes[i].function].duration += (double)nodes[i].raw_total;
        means[nodes[i].function].probes +=
            own * cost.inside_ns + beneath[i] * (cost.inside_ns + cost.outside_ns);
        if (nodes[i].parent != TRACE_NONE)
            beneath[nodes[i].parent] += beneath[i] + own;
    }
    for (size_t i = 0; i < trace->function_count; i++) {
        means[i].duration /= fmax(calls[i], 1);
        means[i].probes /= fmax(calls[i], 1);
    }
    return means;
}

void overhead_subtract(const struct trace *trace, struct profile_node *nodes, size_t count)
{
    struct trace_cost cost = probe_cost(trace);
    for (size_t i = 0; i < count; i++) {
        uint64_t own = saturating_round((double)nodes[i].calls * cost.inside_ns);
        nodes[i].self = MAX(saturating_sub(nodes[i].raw_self, own), nodes[i].waiting);
        if (nodes[i].parent == TRACE_NONE)
            continue;
        struct profile_node *caller = &nodes[nodes[i].parent];
        uint64_t callers = saturating_round((double)nodes[i].calls * cost.outside_ns);
        caller->self = MAX(saturating_sub(caller->self, callers), caller->waiting);
    }
}

// The longest call is taken to hold an average call's probes, since it is more often slow through
// waiting than through calling more.
static uint64_t corrected_max(const struct profile_node *node, double per_call)
{
    if (node->calls_unknown)
        return saturating_sub(node->raw_max, saturating_round(per_call));
    uint64_t raw_max = MIN(node->raw_max, node->raw_total);
    uint64_t in_proportion = share_of(node->total, raw_max, node->raw_total);
    if (!node->calls)
        return in_proportion;
    uint64_t max = saturating_sub(raw_max, (node->raw_total - node->total) / node->calls);
    max = MAX(max, in_proportion);
    return MIN(max, node->total);
}

void overhead_finish(const struct mean_call *means, struct profile_node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        nodes[i].total = nodes[i].raw_total = 0;
    for (size_t i = count; i--;) {
        struct profile_node *node = &nodes[i];
        accumulate(&node->total, node->self);
        accumulate(&node->raw_total, node->raw_self);
        node->max = corrected_max(node, means[node->function].probes);
        if (node->parent != TRACE_NONE) {
            accumulate(&nodes[node->parent].total, node->total);
            accumulate(&nodes[node->parent].raw_total, node->raw_total);
        }
    }
}

// Every call holds its own probes. It holds its callees' in proportion to its length, up to as many
// as an average call does.
uint64_t overhead_duration(const struct profile *profile, const struct profile_function *function,
                           uint64_t raw)
{
    if (raw >= function->raw_max)
        return function->max;
    if (!profile->mean_calls) // its times are as measured
        return raw;
    struct mean_call mean = profile->mean_calls[function->function];
    double own = fmin(probe_cost(profile->trace).inside_ns, mean.probes);
    double rest = fmax((double)raw - own, 0);
    double callees = (mean.probes - own) * fmin(rest / fmax(mean.duration - own, 1), 1);
    return MIN(saturating_round(rest - callees), function->max);
}
