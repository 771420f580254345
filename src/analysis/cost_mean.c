// Curves are sampled on one grid, and summed in whole numbers that a mean gives back exactly. So a
// mean of means equals the mean of all, to the last bit.
#include "analysis/cost_mean.h"

#include <math.h>

#include "analysis/overhead.h"

static const double QUANTA_PER_NS = 256;
static const double grid[TRACE_MAX_COSTS] = {0,  8,  12, 16,  20,  24,  32,  40,
                                             48, 64, 80, 112, 160, 256, 512, 2048};

static bool is_on_grid(const struct trace_calibration *calibration)
{
    bool on = calibration->count == TRACE_MAX_COSTS;
    for (size_t i = 0; on && i < TRACE_MAX_COSTS; i++)
        on = calibration->points[i].measured_ns == grid[i];
    return on;
}

static bool are_equal(const struct trace_calibration *a, const struct trace_calibration *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->points[i].measured_ns == b->points[i].measured_ns &&
                a->points[i].inside_ns == b->points[i].inside_ns &&
                a->points[i].outside_ns == b->points[i].outside_ns;
    return equal;
}

static double quanta(double ns, double calls, bool is_mean)
{
    return is_mean ? round(ns * QUANTA_PER_NS * calls) : round(ns * QUANTA_PER_NS) * calls;
}

void cost_mean_add(struct cost_mean *mean, const struct trace_calibration *calibration,
                   uint64_t calls)
{
    if (!calls)
        return;
    if (mean->calls == 0)
        mean->first = *calibration;
    mean->mixed |= !are_equal(&mean->first, calibration);
    mean->calls += (double)calls;
    bool is_mean = is_on_grid(calibration);
    for (size_t i = 0; i < TRACE_MAX_COSTS; i++) {
        struct trace_cost cost =
            is_mean ? calibration->points[i] : overhead_cost_at(calibration, grid[i]);
        mean->inside[i] += quanta(cost.inside_ns, (double)calls, is_mean);
        mean->outside[i] += quanta(cost.outside_ns, (double)calls, is_mean);
    }
}

struct trace_calibration cost_mean_result(const struct cost_mean *mean)
{
    if (!mean->mixed)
        return mean->first;
    struct trace_calibration result = {.count = TRACE_MAX_COSTS};
    double divisor = QUANTA_PER_NS * mean->calls;
    for (size_t i = 0; i < TRACE_MAX_COSTS; i++)
        result.points[i] =
            (struct trace_cost){grid[i], mean->inside[i] / divisor, mean->outside[i] / divisor};
    return result;
}
