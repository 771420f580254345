#include "analysis/profile/probe_model.h"

#include <math.h>

enum { BINS = 2048 };

// The share of all calls that counts as the cheapest.
static const double CHEAPEST = 0.01;
// As a share of `doubt`: how much dearer than calibrated a probe can have been.
static const double DRIFT = 0.3;

// Costs up to `limit`, by the number of calls that had them.
struct spread {
    double limit, all, bins[BINS];
};

static void spread_add(struct spread *spread, double ns, double calls)
{
    double bin = fmax(ns / calls, 0) / spread->limit * BINS;
    spread->all += calls;
    if (bin < BINS)
        spread->bins[(size_t)bin] += calls;
}

static double spread_cheapest(const struct spread *spread)
{
    double below = 0;
    for (size_t i = 0; i < BINS; i++) {
        below += spread->bins[i];
        if (below > CHEAPEST * spread->all)
            return (double)(i + 1) * spread->limit / BINS;
    }
    return spread->limit;
}

// Believes `seen` up to `drift` above `expected`. Beyond that it is more and more the program's
// own work, so the result returns to `expected`, with no step for noise to jump across.
static double believe(double seen, double least, double expected, double drift)
{
    return seen <= expected + drift ? fmax(seen, least)
                                    : fmax(expected, 2 * (expected + drift) - seen);
}

static double median_of(double a, double b, double c)
{
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

static struct probe_model as_calibrated(const struct trace_calibration *calibration)
{
    const struct trace_cost *first = calibration->points, *last = first + calibration->count - 1;
    // The curve has levelled out by its last points, so their differences are noise.
    const struct trace_cost *a = calibration->count > 3 ? last - 2 : last, *b = a + (a < last);
    double inside_long = fmax(median_of(a->inside_ns, b->inside_ns, last->inside_ns), 0);
    double outside_long = median_of(a->outside_ns, b->outside_ns, last->outside_ns);
    return (struct probe_model){
        .empty_call = fmax(first->measured_ns - first->inside_ns, 0),
        .inside = fmax(first->measured_ns, first->inside_ns),
        .outside = fmax(outside_long, first->outside_ns),
        .hidden = fmax(first->inside_ns - inside_long, 0),
        .doubt = first < last ? fmax(first->inside_ns, 0) : 0,
    };
}

struct probe_model probe_model_fit(const struct trace_calibration *calibration,
                                   const struct probe_load *loads, size_t count)
{
    if (!calibration->count)
        return (struct probe_model){0};
    struct probe_model model = as_calibrated(calibration);
    double drift = DRIFT * model.doubt;
    if (!(drift > 0))
        return model;

    struct spread leaves = {.limit = model.inside + 2 * drift};
    for (const struct probe_load *load = loads; load < loads + count; load++)
        if (load->calls > 0 && load->callee_calls == 0)
            spread_add(&leaves, load->running_ns, load->calls);
    model.inside = believe(spread_cheapest(&leaves), model.inside / 2, model.inside, drift);

    struct spread gaps = {.limit = fmax(model.outside, 0) + 2 * drift};
    for (const struct probe_load *load = loads; load < loads + count; load++)
        if (load->callee_calls > 0)
            spread_add(&gaps, load->running_ns - load->calls * model.inside, load->callee_calls);
    double least = calibration->points[0].outside_ns / 2;
    model.outside = believe(spread_cheapest(&gaps), least, model.outside, drift);
    return model;
}

// A node's self time is made of intervals between two probes, and each has some excess over the
// probes' cost. In a call with no callees, even a little means that the shadow of the clock is full
// of work. Between calls a little is more likely the probes' own cache misses and wrong branches.
double probe_model_self(const struct probe_model *model, const struct probe_load *load)
{
    double intervals = fmax(load->calls + load->callee_calls, 1);
    double probes = load->calls * model->inside + load->callee_calls * model->outside;
    double excess = fmax(load->running_ns - probes, 0) / intervals;
    double sureness = excess > 0 ? excess / (excess + model->doubt) : 0;
    double leaf_share = fmax(1 - load->callee_calls / fmax(load->calls, 1), 0);
    double work =
        leaf_share * (excess + sureness * model->hidden) + (1 - leaf_share) * sureness * excess;
    return load->calls * model->empty_call + intervals * work;
}
