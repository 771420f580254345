#include "analysis/compare/steady.h"

#include <math.h>

#include "format/compiler.h"
#include "format/histogram.h"

enum { LEAST_SAMPLES = 3 };
static const double OUTLIER_FACTOR = 1.3;     // times the median, and at least
static const double OUTLIER_MARGIN_NS = 10e3; // this much longer
static const double TIME_SLICE_NS = 2e6;      // a call this long is preempted on a busy machine
static const double PROBE_COST_ERROR = 0.3;   // of what was subtracted
static const double PROBE_JITTER_NS = 6;      // how a call's measured time varies between runs
static const double STANDARD_ERRORS = 2;

static double bucket_low(const struct trace_bucket *bucket)
{
    return (double)histogram_floor(bucket->bucket);
}

static double bucket_width(const struct trace_bucket *bucket)
{
    return (double)histogram_floor(bucket->bucket + 1) - bucket_low(bucket);
}

static double bucket_middle(const struct trace_bucket *bucket)
{
    return bucket_low(bucket) + bucket_width(bucket) / 2;
}

static double count_samples(const struct profile_function *function)
{
    double count = 0;
    for (size_t i = 0; i < function->bucket_count; i++)
        count += (double)function->buckets[i].count;
    return count;
}

static double median_of(const struct profile_function *function, double samples)
{
    const struct trace_bucket *bucket = function->buckets;
    const struct trace_bucket *last = bucket + function->bucket_count - 1;
    double left = samples / 2;
    for (; bucket < last && left > (double)bucket->count; bucket++)
        left -= (double)bucket->count;
    return bucket_middle(bucket);
}

double steady_outliers(const struct profile_function *function)
{
    double samples = count_samples(function);
    if (samples < LEAST_SAMPLES)
        return 0;
    double median = median_of(function, samples);
    double fence = fmax(median * OUTLIER_FACTOR, median + OUTLIER_MARGIN_NS);
    double beyond = 0;
    for (size_t i = 0; i < function->bucket_count; i++)
        if (bucket_low(&function->buckets[i]) > fence)
            beyond += (double)function->buckets[i].count;
    return beyond / samples;
}

// Some of a histogram's calls, each taken to lie in the middle of its bucket.
struct part {
    double count, sum, squares, longest;
    double variance; // of `sum`, since all of a bucket's calls may lie anywhere in it
};

static void part_add(struct part *part, const struct trace_bucket *bucket, double count)
{
    if (count <= 0)
        return;
    double middle = bucket_middle(bucket);
    part->count += count;
    part->sum += count * middle;
    part->squares += count * middle * middle;
    part->longest = bucket_low(bucket) + bucket_width(bucket);
    part->variance += pow(count * bucket_width(bucket), 2) / 12;
}

struct steady steady_estimate(const struct profile_function *function, double fraction)
{
    double measured = (double)(function->self - MIN(function->preempted, function->self));
    double subtracted = fmax((double)function->raw_self - (double)function->self, 0);
    double error = PROBE_COST_ERROR * subtracted + PROBE_JITTER_NS * (double)function->calls;
    struct steady steady = {measured, measured, error, measured, .hidden = INFINITY};
    double samples = count_samples(function);
    double all = (double)function->raw_sum;
    if (samples < LEAST_SAMPLES || !function->raw_sum)
        return steady;

    struct part kept = {0};
    struct part cut = {0};
    for (size_t i = 0; i < function->bucket_count; i++) {
        const struct trace_bucket *bucket = &function->buckets[i];
        double count = fmin((double)bucket->count, samples * (1 - fraction) - kept.count);
        part_add(&kept, bucket, count);
        part_add(&cut, bucket, (double)bucket->count - fmax(count, 0));
    }
    // The buckets give the kept calls' sum in two ways: directly, and as the exact sum of all calls
    // less the others. The surer way counts for more.
    double direct_weight = cut.variance / (cut.variance + kept.variance);
    double kept_sum = direct_weight * kept.sum + (1 - direct_weight) * (all - cut.sum);
    double scale = samples / kept.count;
    double excess = fmax(all - kept_sum * scale, 0);
    double spread = fmax(kept.squares - kept.sum * kept.sum / kept.count, 0);
    double sum_error = STANDARD_ERRORS * scale * sqrt(direct_weight * kept.variance + spread);

    // Histograms include the callees, and do not tell where in a call the excess was.
    double own = fmin((double)function->raw_self / all, 1);
    steady.self = fmax(fmin(measured, (double)function->self - excess * own), 0);
    steady.error += sum_error * own;
    steady.misplaced = 1.5 * excess * (1 - own);
    steady.overdrawn = fmin(measured - steady.self, all * (1 - own));

    double fastest = bucket_low(&function->buckets[0]);
    double blindness = fmin(pow(median_of(function, samples) / TIME_SLICE_NS, 2), 1);
    steady.exposed =
        blindness * fmin(steady.self, 2 * fmax(kept_sum * scale - fastest * samples, 0));
    steady.hidden = kept.longest - fastest;
    return steady;
}
