// One run of each side has to do, so noise is judged from within the runs: from each function's
// histogram (analysis/compare/steady.h), and from how the other functions moved.
#include "analysis/compare/diff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/compare/steady.h"
#include "analysis/walk/saturate.h"
#include "base/memory.h"

static const double LEAST_NOISE = 0.05;      // of a function's time
static const double MOST_SCATTER = 0.25;     // the most that the others' scatter raises that to
static const double LEAST_SHARE = 0.005;     // of the whole: smaller changes do not matter
static const double LEAST_CHANGE_NS = 200e3; // page faults and cold caches come to this much
static const double QUIET_PAUSE_NS = 5e6;    // the longest disturbance to expect of a quiet machine
static const double BUSY_PAUSE_NS = 20e6;    // and of a busy one
static const double INTERRUPT_NS = 1e6;      // and where preemption is recorded
static const double BUSY_LOAD = 0.1;
static const double MOST_DRIFT = 1.25;         // more is the program's doing,
static const double MOST_DRIFT_SAME_RUN = 2;   // unless build and command are the same
static const double LEAST_CALLS_CHANGE = 0.05; // worth a mention beside times

struct pair {
    struct steady before, after;
    double disagreement; // of the two recordings about what its probes cost
};

// What the functions together tell about the machine.
struct climate {
    double drift;   // a factor
    double scatter; // how far functions stray from the drift, as a fraction
    double load;    // time lost to disturbances, as a fraction of steady time
    double least_change;
    bool sees_preemption;
    bool same_run; // see is_same_run
};

static void pair_functions(struct diff *diff)
{
    const struct profile *before = diff->before;
    const struct profile *after = diff->after;
    struct catalog from = catalog_of(before->trace);
    struct catalog to = catalog_of(after->trace);
    SCOPED(free_pointer) uint32_t *matches = identity_match(&from, &to);
    SCOPED(free_pointer) size_t *row_of = xcalloc(from.function_count, sizeof *row_of); // plus one
    diff->rows = xcalloc(before->function_count + after->function_count, sizeof *diff->rows);
    for (size_t i = 0; i < before->function_count; i++) {
        diff->rows[diff->row_count++].before = &before->functions[i];
        row_of[before->functions[i].function] = diff->row_count;
    }
    for (size_t i = 0; i < after->function_count; i++) {
        uint32_t match = matches[after->functions[i].function];
        size_t row = match != TRACE_NONE && row_of[match] ? row_of[match] - 1 : diff->row_count++;
        diff->rows[row].after = &after->functions[i];
    }
}

static double calls_of(const struct profile_function *function)
{
    return function ? (double)function->calls : 0;
}

static double self_of(const struct profile_function *function)
{
    return function ? (double)function->self : 0;
}

static bool is_muted(const struct diff_row *row)
{
    return (row->before && row->before->muted) || (row->after && row->after->muted);
}

static enum diff_verdict verdict_of(const struct diff *diff, const struct diff_row *row)
{
    if (is_muted(row))
        return DIFF_MUTED;
    if (!row->before || !row->after)
        return row->after ? DIFF_NEW : DIFF_VANISHED;
    if (diff->has_times && row->significant)
        return row->estimate > 0 ? DIFF_SLOWER : DIFF_FASTER;
    double more = calls_of(row->after) - calls_of(row->before);
    if (fabs(more) > (diff->has_times ? LEAST_CALLS_CHANGE * calls_of(row->before) : 0))
        return more > 0 ? DIFF_MORE_CALLS : DIFF_FEWER_CALLS;
    return DIFF_SAME;
}

static double fraction_of(double part, double whole)
{
    if (whole > 0)
        return part / whole;
    return part > 0 ? INFINITY : 0;
}

// Returns the amount before.
static double compare_calls(struct diff *diff)
{
    for (size_t i = 0; i < diff->row_count; i++) {
        struct diff_row *row = &diff->rows[i];
        row->estimate = row->from_calls = row->change =
            calls_of(row->after) - calls_of(row->before);
        row->growth = fraction_of(row->change, calls_of(row->before));
        row->significant = row->change != 0 && !is_muted(row);
    }
    return (double)diff->before->calls;
}

static double subtracted_per_call(const struct profile_function *function)
{
    return ((double)function->raw_self - (double)function->self) / fmax(calls_of(function), 1);
}

static struct pair estimate_pair(const struct diff_row *row)
{
    double fraction = fmax(row->before ? steady_outliers(row->before) : 0,
                           row->after ? steady_outliers(row->after) : 0);
    struct pair pair = {0};
    if (row->before)
        pair.before = steady_estimate(row->before, fraction);
    if (row->after)
        pair.after = steady_estimate(row->after, fraction);
    if (row->before && row->after)
        pair.disagreement =
            fabs(subtracted_per_call(row->after) - subtracted_per_call(row->before)) *
            calls_of(row->after);
    return pair;
}

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

// The median; of two middle values, the point between them that is nearest to 0.
static double cautious_median(double *values, size_t count)
{
    if (!count)
        return 0;
    qsort(values, count, sizeof *values, compare_doubles);
    return fmin(fmax(values[(count - 1) / 2], 0), values[count / 2]);
}

// The same builds, run the same way.
static bool is_same_run(const struct trace *a, const struct trace *b)
{
    bool same = a->object_count && a->object_count == b->object_count && *a->command &&
                strcmp(a->command, b->command) == 0;
    for (size_t i = 0; same && i < a->object_count; i++)
        same =
            *a->objects[i].build_id && strcmp(a->objects[i].build_id, b->objects[i].build_id) == 0;
    return same;
}

static bool is_measured_well(const struct steady *steady, double least)
{
    return steady->self > least && steady->error < steady->self / 4;
}

static double load_on(const struct steady *steady)
{
    return (steady->measured - steady->self) / steady->self;
}

static struct climate judge_climate(const struct diff *diff, const struct pair *pairs, double whole,
                                    const struct diff_options *options)
{
    struct climate climate = {.drift = 1,
                              .same_run = is_same_run(diff->before->trace, diff->after->trace),
                              .sees_preemption = diff->before->has_waits && diff->after->has_waits,
                              .least_change = fmax(LEAST_SHARE * whole, LEAST_CHANGE_NS)};
    SCOPED(free_pointer) double *moves = xcalloc(diff->row_count, sizeof *moves);
    SCOPED(free_pointer) double *loads = xcalloc(diff->row_count, sizeof *loads);
    size_t count = 0;
    for (size_t i = 0; i < diff->row_count; i++) {
        const struct diff_row *row = &diff->rows[i];
        const struct pair *pair = &pairs[i];
        if (is_muted(row) || !is_measured_well(&pair->before, climate.least_change) ||
            !is_measured_well(&pair->after, climate.least_change))
            continue;
        moves[count] = log(pair->after.self / fmax(calls_of(row->after), 1)) -
                       log(pair->before.self / fmax(calls_of(row->before), 1));
        loads[count++] = fmax(load_on(&pair->before), load_on(&pair->after));
    }
    climate.load = fmin(cautious_median(loads, count), 1);
    if (count < 2 || options->keep_drift)
        return climate;

    double middle = cautious_median(moves, count);
    double most = log(climate.same_run ? MOST_DRIFT_SAME_RUN : MOST_DRIFT);
    climate.drift = exp(fmin(fmax(middle, -most), most));
    for (size_t i = 0; i < count; i++)
        moves[i] = fabs(moves[i] - middle);
    climate.scatter = fmin(4 * cautious_median(moves, count), MOST_SCATTER);
    // Where calls are too few to show the load, a program that disagrees with itself does.
    if (climate.same_run && climate.scatter > BUSY_LOAD)
        climate.load = 1;
    return climate;
}

// What disturbances may have added to a steady time unseen.
static double unseen(const struct steady *steady, const struct climate *climate)
{
    double pause = climate->load > BUSY_LOAD ? BUSY_PAUSE_NS : QUIET_PAUSE_NS;
    pause = climate->sees_preemption ? INTERRUPT_NS : pause;
    double load = climate->sees_preemption ? 0 : climate->load;
    return fmin(fmin(steady->hidden, pause) + load * steady->exposed + steady->misplaced,
                steady->self);
}

static double noise_of(const struct pair *pair, const struct climate *climate, double change)
{
    double relative = fmax(LEAST_NOISE + fabs(log(climate->drift)) / 4, climate->scatter);
    double smaller = fmin(pair->before.self, pair->after.self);
    // A program is unlikely to differ from itself, so that takes more evidence.
    double error = hypot(pair->before.error, pair->after.error) * (climate->same_run ? 2 : 1);
    double noise = hypot(relative * smaller, error);
    noise += pair->disagreement + unseen(change > 0 ? &pair->after : &pair->before, climate);
    noise += (change > 0 ? pair->before : pair->after).overdrawn;
    return fmax(noise, climate->least_change);
}

static void judge_row(struct diff_row *row, const struct pair *pair, const struct climate *climate)
{
    row->change = self_of(row->after) - self_of(row->before);
    row->from_calls = row->change;
    if (calls_of(row->before) > 0 && row->after)
        row->from_calls = self_of(row->before) * (calls_of(row->after) / calls_of(row->before) - 1);

    row->estimate = pair->after.self / climate->drift - pair->before.self;
    row->noise = noise_of(pair, climate, row->estimate);
    // Drift does not reach every function, so it cannot make a change out of none.
    double plain = copysign(1, row->estimate) * (pair->after.self - pair->before.self);
    if (plain < row->noise / 2)
        row->noise = fmax(row->noise, fabs(row->estimate));
    row->growth = fraction_of(row->estimate, pair->before.self);

    // The slowest calls may be the change itself, if they differ by more than the machine explains.
    double with_tail = pair->after.measured / climate->drift - pair->before.measured;
    const struct steady *larger = with_tail > 0 ? &pair->after : &pair->before;
    double tail_noise =
        noise_of(pair, climate, with_tail) + 2 * BUSY_PAUSE_NS + 4 * climate->load * larger->self +
        fmax(climate->load, LEAST_NOISE) * fmin(pair->before.measured, pair->after.measured);
    if (fabs(with_tail) > tail_noise) {
        row->estimate = with_tail;
        row->noise = tail_noise;
        row->growth = fraction_of(with_tail, pair->before.measured);
    }
    row->significant = fabs(row->estimate) > row->noise && !is_muted(row);
}

// Returns the amount before.
static double compare_times(struct diff *diff, const struct diff_options *options)
{
    SCOPED(free_pointer) struct pair *pairs = xcalloc(diff->row_count, sizeof *pairs);
    double steady_whole = 0;
    double whole = 0;
    for (size_t i = 0; i < diff->row_count; i++) {
        const struct profile_function *before = diff->rows[i].before;
        pairs[i] = estimate_pair(&diff->rows[i]);
        // Idle threads must not make every change look small.
        double blocked = before ? (double)(before->waiting - before->preempted) : 0;
        steady_whole += fmax(pairs[i].before.self - blocked, 0);
        whole += pairs[i].before.measured;
    }
    struct climate climate = judge_climate(diff, pairs, steady_whole, options);
    for (size_t i = 0; i < diff->row_count; i++)
        judge_row(&diff->rows[i], &pairs[i], &climate);
    diff->drift = climate.drift - 1;
    return whole;
}

// An estimate within the noise counts for as much less as it is less sure.
static double rank_of(const struct diff_row *row)
{
    double size = fabs(row->estimate);
    return size < row->noise ? size * size / row->noise : size;
}

static int compare_rows(const void *left, const void *right)
{
    const struct diff_row *a = left;
    const struct diff_row *b = right;
    if (a->significant != b->significant)
        return COMPARE(b->significant, a->significant);
    if (rank_of(a) != rank_of(b))
        return COMPARE(rank_of(b), rank_of(a));
    if (a->after != b->after)
        return COMPARE((uintptr_t)a->after, (uintptr_t)b->after);
    return COMPARE((uintptr_t)a->before, (uintptr_t)b->before);
}

struct diff diff_build(const struct profile *before, const struct profile *after,
                       const struct diff_options *options)
{
    struct diff diff = {before, after, .has_times = before->has_times && after->has_times};
    pair_functions(&diff);
    double whole = diff.has_times ? compare_times(&diff, options) : compare_calls(&diff);
    double change = 0;
    for (size_t i = 0; i < diff.row_count; i++) {
        diff.rows[i].verdict = verdict_of(&diff, &diff.rows[i]);
        change += diff.rows[i].significant ? diff.rows[i].estimate : 0;
    }
    diff.growth = fraction_of(change, whole);
    qsort(diff.rows, diff.row_count, sizeof *diff.rows, compare_rows);
    return diff;
}

void diff_free(struct diff *diff)
{
    free(diff->rows);
    *diff = (struct diff){0};
}

bool diff_row_exceeds(const struct diff_row *row, double percent)
{
    return row->significant && row->before && row->growth > percent / 100;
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
