// Judges what measure.c has measured.
#include "analysis/compare/diff.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/compare/measure.h"
#include "base/index.h"

// A single run's time from samples must differ by this many standard errors.
enum { SAMPLE_ERRORS = 3 };

struct judge {
    struct diff *diff;
    const struct measurement *measurement;
    double scale;    // the weight of an average run before
    double row_risk; // shared out, so that all rows together run the risk that the whole does
    double least;    // change of a row
};

static double risk(void)
{
    return 1 - DIFF_CONFIDENCE_PERCENT / 100.0;
}

static double mean_of(const struct judge *judge, enum diff_side side, double sum)
{
    double weight = judge->measurement->runs[side].weight;
    return weight > 0 ? sum * (judge->scale / weight) : 0;
}

static struct diff_change change_of(const struct judge *judge, const struct spread *spreads)
{
    struct diff_change amount = {.before = mean_of(judge, DIFF_BEFORE, spreads[DIFF_BEFORE].sum),
                                 .after = mean_of(judge, DIFF_AFTER, spreads[DIFF_AFTER].sum)};
    amount.change = amount.after - amount.before;
    if (amount.before > 0)
        amount.growth = amount.change / amount.before;
    else
        amount.growth = amount.change > 0 ? INFINITY : 0;
    return amount;
}

static struct diff_change judge_amount(const struct judge *judge, const struct spread *spreads,
                                       double chance, double least)
{
    const struct diff *diff = judge->diff;
    struct diff_change amount = change_of(judge, spreads);
    // Calls are exact, unless they were divided by an amount of work.
    bool exact = !diff->has_times && !diff->per_amount;
    if (diff->has_spread) {
        amount.margin = judge->scale * spread_margin(judge->measurement->runs, spreads, chance);
        amount.noise = amount.margin + (exact ? 0 : DIFF_CLEARANCE_PERCENT / 100.0 * amount.before);
    } else if (!exact) {
        amount.noise = fmax(diff->threshold * amount.before, diff->has_times ? DIFF_LEAST_NS : 0);
    }
    // Means of equal whole numbers may differ in their last bits.
    amount.noise = fmax(fmax(amount.noise, least), amount.before * 1e-12);
    amount.significant = fabs(amount.change) > amount.noise;
    return amount;
}

static struct diff_change judge_measure(const struct judge *judge, const struct measure *measure,
                                        const struct spread *spreads)
{
    const struct diff *diff = judge->diff;
    double variance = 0;
    for (enum diff_side side = DIFF_BEFORE;
         side < DIFF_SIDES && measure->from_samples && diff->has_times && !diff->has_spread;
         side++) {
        const struct trace *trace = (side == DIFF_BEFORE ? diff->before : diff->after)->trace;
        variance += mean_of(judge, side, spreads[side].sum) *
                    mean_of(judge, side, (double)trace->sampling.period);
    }
    return judge_amount(judge, spreads, judge->row_risk,
                        fmax(judge->least, SAMPLE_ERRORS * sqrt(variance)));
}

// Whether a folded measure shows at least half of a change, which therefore did not just move.
static bool bears_out(const struct judge *judge, const struct measure *measure, double change)
{
    return change_of(judge, measure->folded).change / change >= 0.5;
}

static void look_through_inlining(const struct judge *judge, struct diff_row *row,
                                  const struct measure *measure)
{
    struct diff_change folded = judge_measure(judge, measure, measure->folded);
    double change = row->amount.change;
    if (bears_out(judge, measure, change))
        return;
    if (measure->host != NO_INDEX) {
        row->amount.significant =
            bears_out(judge, &judge->measurement->measures[measure->host], change);
        row->compared_in = row->amount.significant ? NULL : &judge->diff->rows[measure->host];
    } else {
        row->amount = folded;
        row->amount.significant &= folded.change * change > 0;
        row->with_callees = true;
    }
}

static enum diff_verdict direction_of(const struct diff *diff, const struct diff_change *amount)
{
    if (!amount->significant)
        return DIFF_SAME;
    if (diff->has_times)
        return amount->change > 0 ? DIFF_SLOWER : DIFF_FASTER;
    return amount->change > 0 ? DIFF_MORE_CALLS : DIFF_FEWER_CALLS;
}

static enum diff_verdict verdict_of(const struct diff *diff, const struct diff_row *row,
                                    const struct measure *measure)
{
    if (!row->before || !row->after) {
        // That no sample fell in a function does not show that it never ran.
        bool is_sure =
            row->amount.significant || !(row->after ? row->after : row->before)->calls_unknown;
        return !is_sure ? DIFF_SAME : row->after ? DIFF_NEW : DIFF_VANISHED;
    }
    if (row->amount.significant || !diff->has_times || !measure->calls_differ ||
        fabs(row->calls[DIFF_AFTER] - row->calls[DIFF_BEFORE]) < 1)
        return direction_of(diff, &row->amount);
    return row->calls[DIFF_AFTER] > row->calls[DIFF_BEFORE] ? DIFF_MORE_CALLS : DIFF_FEWER_CALLS;
}

static void judge_row(const struct judge *judge, struct diff_row *row,
                      const struct measure *measure)
{
    const struct diff *diff = judge->diff;
    bool muted = false, has_time = true;
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDES; side++) {
        const struct profile_function *function = side == DIFF_BEFORE ? row->before : row->after;
        row->calls[side] = mean_of(judge, side, measure->calls[side]);
        row->totals[side] = mean_of(judge, side, measure->totals[side]);
        muted |= function && function->muted;
        has_time &= !function || !function->time_in_caller;
    }
    row->amount = judge_measure(judge, measure, measure->own);
    row->amount.significant &= !muted && (has_time || !diff->has_times);
    if (row->amount.significant && diff->has_times)
        look_through_inlining(judge, row, measure);
    if (!row->before || !row->after || !diff->has_times)
        row->from_calls = row->amount.change;
    else if (row->calls[DIFF_BEFORE] > 0 && !row->after->calls_unknown)
        row->from_calls =
            row->amount.before * (row->calls[DIFF_AFTER] / row->calls[DIFF_BEFORE] - 1);
    row->verdict = muted ? DIFF_MUTED : verdict_of(diff, row, measure);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct diff_row *rows = context;
    const struct diff_change *a = &rows[*(const size_t *)left].amount;
    const struct diff_change *b = &rows[*(const size_t *)right].amount;
    if (a->significant != b->significant)
        return COMPARE(b->significant, a->significant);
    if (fabs(a->change) != fabs(b->change))
        return COMPARE(fabs(b->change), fabs(a->change));
    return COMPARE(*(const size_t *)left, *(const size_t *)right);
}

// Rows point to each other, so they are moved together.
static void sort_rows(struct diff *diff)
{
    size_t count = diff->row_count;
    SCOPED(free_pointer) struct diff_row *old = diff->rows;
    SCOPED(free_pointer) size_t *order = xcalloc(count, sizeof *order);
    SCOPED(free_pointer) size_t *place = xcalloc(count, sizeof *place);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_rows, old);
    for (size_t i = 0; i < count; i++)
        place[order[i]] = i;
    diff->rows = xcalloc(count, sizeof *diff->rows);
    for (size_t i = 0; i < count; i++) {
        diff->rows[place[i]] = old[i];
        if (old[i].compared_in)
            diff->rows[place[i]].compared_in = &diff->rows[place[old[i].compared_in - old]];
    }
    diff->per = diff->per ? &diff->rows[place[diff->per - old]] : NULL;
}

bool diff_build(struct diff *diff, const struct profile *before, const struct profile *after,
                const struct diff_options *options, struct error *err)
{
    *diff = (struct diff){before, after, .has_times = before->has_times && after->has_times,
                          .has_waits = before->has_waits && after->has_waits};
    SCOPED(measurement_free) struct measurement m = {0};
    if (!measure_runs(&m, diff, options, err))
        return false;
    diff->runs[DIFF_BEFORE] = m.runs[DIFF_BEFORE].count;
    diff->runs[DIFF_AFTER] = m.runs[DIFF_AFTER].count;
    diff->has_spread = diff->runs[DIFF_BEFORE] > 1 || diff->runs[DIFF_AFTER] > 1;
    diff->threshold = (options->threshold ? fmin(options->threshold, DIFF_THRESHOLD_PERCENT)
                                          : DIFF_THRESHOLD_PERCENT) /
                      100.0;
    struct judge judge = {diff, &m, .scale = 1};
    if (m.per != NO_INDEX || m.by_duration) {
        judge.scale = fmax(round(m.runs[DIFF_BEFORE].weight / MAX(before->trace->runs, 1U)), 1);
        diff->per = m.by_duration ? NULL : &diff->rows[m.per];
        diff->per_amount = judge.scale;
    }
    diff->whole = judge_amount(&judge, m.whole, risk(), 0);
    diff->verdict = direction_of(diff, &diff->whole);
    judge.least = diff->has_times ? DIFF_LEAST_SHARE_PERCENT / 100.0 * diff->whole.before : 0;
    if (diff->has_times && diff->has_waits)
        diff->blocked = judge_amount(&judge, m.blocked, risk(), judge.least);

    size_t judged = 0;
    for (size_t i = 0; i < diff->row_count; i++) {
        struct diff_change amount = change_of(&judge, m.measures[i].own);
        judged += fmax(amount.before, amount.after) > judge.least;
    }
    judge.row_risk = risk() / (double)(judged + 1);
    for (size_t i = 0; i < diff->row_count; i++)
        judge_row(&judge, &diff->rows[i], &m.measures[i]);
    sort_rows(diff);
    return true;
}

void diff_free(struct diff *diff)
{
    free(diff->rows);
    *diff = (struct diff){0};
}

bool diff_exceeds(const struct diff_change *amount, double percent)
{
    return amount->significant && amount->growth > percent / 100;
}

const char *diff_verdict_name(enum diff_verdict verdict)
{
    static const char *const names[] = {
        [DIFF_SAME] = "same",
        [DIFF_SLOWER] = "slower",
        [DIFF_FASTER] = "faster",
        [DIFF_MORE_CALLS] = "more calls",
        [DIFF_FEWER_CALLS] = "fewer calls",
        [DIFF_NEW] = "new",
        [DIFF_VANISHED] = "vanished",
        [DIFF_MUTED] = "muted",
    };
    return names[verdict];
}
