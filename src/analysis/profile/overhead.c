#include "analysis/profile/overhead.h"

#include <math.h>

#include "analysis/profile/probe_model.h"
#include "analysis/walk/saturate.h"
#include "base/memory.h"

// The value at `x` on the line through (x0, y0) and (x1, y1).
static double interpolate(double x, double x0, double y0, double x1, double y1)
{
    return x1 > x0 ? y0 + (y1 - y0) * (x - x0) / (x1 - x0) : y1;
}

// The probe's cost within a call that measures `measured` ns. The curve is flat beyond its ends.
static double inside_at(const struct trace_calibration *calibration, double measured)
{
    if (!calibration->count)
        return 0;
    const struct trace_cost *high = calibration->points;
    const struct trace_cost *last = high + calibration->count - 1;
    while (high < last && high->measured_ns < measured)
        high++;
    if (high == calibration->points || high->measured_ns < measured)
        return high->inside_ns;
    const struct trace_cost *low = high - 1;
    return interpolate(measured, low->measured_ns, low->inside_ns, high->measured_ns,
                       high->inside_ns);
}

// The longest call is taken to hold an average call's probes, since it is more often slow through
// waiting than through calling more.
static uint64_t corrected_max(const struct profile_node *node)
{
    uint64_t in_proportion = share_of(node->total, node->raw_max, node->raw_total);
    if (!node->calls)
        return in_proportion;
    uint64_t max = saturating_sub(node->raw_max, (node->raw_total - node->total) / node->calls);
    max = MAX(max, in_proportion);
    return MIN(max, node->total);
}

void overhead_subtract(const struct trace_calibration *calibration, struct profile_node *nodes,
                       size_t count)
{
    SCOPED(free_pointer) struct probe_load *loads = xcalloc(count, sizeof *loads);
    for (size_t i = 0; i < count; i++) {
        nodes[i].total = 0;
        loads[i].running_ns = (double)(nodes[i].raw_self - nodes[i].waiting);
        loads[i].calls = (double)nodes[i].calls;
        if (nodes[i].parent != TRACE_NONE)
            loads[nodes[i].parent].callee_calls += loads[i].calls;
    }
    struct probe_model model = probe_model_fit(calibration, loads, count);
    for (size_t i = count; i--;) {
        struct profile_node *node = &nodes[i];
        uint64_t probes =
            saturating_round(loads[i].running_ns - probe_model_self(&model, &loads[i]));
        node->self = node->raw_self - MIN(probes, node->raw_self - node->waiting);
        accumulate(&node->total, node->self);
        node->max = corrected_max(node);
        if (node->parent != TRACE_NONE)
            accumulate(&nodes[node->parent].total, node->total);
    }
}

// Three calls are known before and after correction: one that is all probe, the average one and the
// longest. The others lie on the lines between them.
uint64_t overhead_duration(const struct trace_calibration *calibration,
                           const struct profile_function *function, uint64_t raw)
{
    if (raw >= function->raw_max)
        return function->max;
    if (function->sum == function->raw_sum)
        return raw;
    double calls = fmax((double)function->calls, 1);
    double raw_mean = fmin((double)function->raw_sum / calls, (double)function->raw_max);
    double mean = fmin((double)function->sum / calls, (double)function->max);
    double probe = fmin(inside_at(calibration, raw_mean), raw_mean - mean);
    double corrected = (double)raw < raw_mean
                           ? interpolate((double)raw, probe, 0, raw_mean, mean)
                           : interpolate((double)raw, raw_mean, mean, (double)function->raw_max,
                                         (double)function->max);
    return MIN(saturating_round(corrected), function->max);
}
