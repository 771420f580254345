// Curves are averaged point by point, since calibrations time the same lengths of call. They are
// summed in whole numbers that a mean gives back exactly, so a mean of means equals the mean of
// all, to the last bit.
#include "analysis/compare/cost_mean.h"

#include <math.h>

#include "format/compiler.h"

static const double QUANTA_PER_NS = 1000;

static double quanta(double ns, uint64_t calls)
{
    return round(ns * QUANTA_PER_NS * (double)calls);
}

void cost_mean_add(struct cost_mean *mean, const struct trace_calibration *calibration,
                   uint64_t calls)
{
    mean->calls += (double)calls;
    if (!calls || !calibration->count)
        return;
    mean->sum.count = MAX(mean->sum.count, calibration->count);
    for (uint32_t i = 0; i < TRACE_MAX_COSTS; i++) {
        const struct trace_cost *cost = &calibration->points[MIN(i, calibration->count - 1)];
        mean->sum.points[i].measured_ns += quanta(cost->measured_ns, calls);
        mean->sum.points[i].inside_ns += quanta(cost->inside_ns, calls);
        mean->sum.points[i].outside_ns += quanta(cost->outside_ns, calls);
    }
}

struct trace_calibration cost_mean_result(const struct cost_mean *mean)
{
    struct trace_calibration result = {.count = mean->sum.count};
    double divisor = QUANTA_PER_NS * mean->calls;
    for (uint32_t i = 0; i < result.count; i++) {
        const struct trace_cost *sum = &mean->sum.points[i];
        result.points[i] = (struct trace_cost){sum->measured_ns / divisor, sum->inside_ns / divisor,
                                               sum->outside_ns / divisor};
    }
    return result;
}
