#include "analysis/profile/function_table.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/profile/gather.h"
#include "analysis/profile/overhead.h"
#include "analysis/walk/saturate.h"
#include "base/index.h"
#include "format/histogram.h"

struct rows {
    VECTOR(struct profile_function) list;
    struct index numbers; // by row_key
};

static size_t row_for(struct rows *rows, uint32_t thread, uint32_t function)
{
    return vector_intern(&rows->list, &rows->numbers, row_key(thread, function),
                         (struct profile_function){.function = function, .thread = thread});
}

static void row_add(struct profile_function *sum, const struct profile_node *other)
{
    NODE_METRICS(METRIC_ADD);
}

// Whether the selection depends on frames that only samples show. It then takes an unknown part of
// the calls on a restored path.
static bool selects_by_samples(const struct profile *profile, const struct filter *filter)
{
    bool found = filter->max_depth != UINT32_MAX;
    for (size_t i = 0; filter->functions && i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        found |= node->parent == TRACE_NONE &&
                 (node->kind != FRAME_CALL || profile->counted[node->function]);
    }
    return found;
}

static void add_nodes(struct rows *rows, const struct profile *profile, const struct filter *filter)
{
    size_t count = profile->node_count;
    bool by_samples = selects_by_samples(profile, filter);
    SCOPED(free_pointer) uint32_t *sizes = nodes_subtree_sizes(profile->nodes, count);
    // By row: where the subtree of its last outermost call ends. Calls before that are recursive.
    SCOPED(free_pointer) size_t *counted_until = xcalloc(count, sizeof *counted_until);
    for (size_t i = 0; i < count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        size_t number = row_for(rows, node->thread, node->function);
        struct profile_function *row = &rows->list.items[number];
        row->kind = node->kind;
        row->holds_counted |= node->holds_counted;
        row->calls_unknown |= node->kind != FRAME_CALL || (by_samples && node->calls_unknown);
        accumulate(&row->timed_calls, node->calls);
        struct profile_node numbers = *node;
        numbers.preempted = MIN(node->preempted, node->waiting);
        if (i < counted_until[number])
            numbers.total = numbers.raw_total = numbers.total_waiting = 0;
        else
            counted_until[number] = i + sizes[i];
        row_add(row, &numbers);
        accumulate(&row->sum, node->total);
        accumulate(&row->raw_sum, node->raw_total);
    }
}

// A counter knows only its thread: not the time of a call, its length or its callers.
static bool selects_all_calls(const struct gather_job *job, uint32_t function)
{
    const struct filter *filter = job->filter;
    return !filter->from && filter->to == UINT64_MAX && !filter->min_time &&
           filter->max_depth == UINT32_MAX && (!filter->functions || filter->functions[function]) &&
           !job->trace->losses.overwritten_events;
}

static void add_counts(struct rows *rows, struct profile *profile, const struct gather_job *job)
{
    const struct trace *trace = job->trace;
    for (size_t i = 0; i < trace->count_count; i++) {
        const struct trace_count *count = &trace->counts[i];
        if ((job->filter->threads && !job->filter->threads[count->thread]) || !count->calls ||
            !selects_all_calls(job, count->function))
            continue;
        size_t row = row_for(rows, job->per_thread ? count->thread : TRACE_NONE, count->function);
        accumulate(&rows->list.items[row].calls, count->calls);
        accumulate(&profile->calls, count->calls);
    }
    for (size_t i = 0; i < rows->list.count; i++) {
        struct profile_function *row = &rows->list.items[i];
        if (!profile->counted[row->function])
            continue;
        row->tier = TIER_COUNTED;
        row->calls_unknown = !selects_all_calls(job, row->function);
        row->time_in_caller = profile->counted_in_callers;
    }
}

static void mark_muted(struct rows *rows, const struct trace *trace, bool add_rows)
{
    SCOPED(index_free) struct index first = {0}; // by function: its earliest mute
    for (size_t i = 0; i < trace->mute_count; i++) {
        const struct trace_mute *mute = &trace->mutes[i];
        if (mute->time < trace->mutes[index_intern(&first, mute->function, i)].time)
            index_put(&first, mute->function, i);
        if (add_rows)
            row_for(rows, TRACE_NONE, mute->function);
    }
    for (size_t i = 0; i < rows->list.count; i++) {
        struct profile_function *row = &rows->list.items[i];
        uint32_t mute = index_get(&first, row->function);
        row->muted = mute != NO_INDEX;
        row->muted_at = row->muted ? trace->mutes[mute].time : 0;
    }
}

ORDERING(by_bucket, struct trace_bucket, COMPARE(a->bucket, b->bucket));

static struct profile_function *row_of_entry(const struct rows *rows, const struct map_entry *entry)
{
    uint32_t number = index_get(&rows->numbers, entry->key >> KEY_BUCKET_BITS);
    return entry->value && number != NO_INDEX ? &rows->list.items[number] : NULL;
}

// Returns the block that holds all rows' buckets.
static struct trace_bucket *add_buckets(struct rows *rows, const struct map *histograms)
{
    for (size_t i = 0; i < histograms->capacity; i++) {
        struct profile_function *row = row_of_entry(rows, &histograms->entries[i]);
        if (row)
            row->bucket_count++;
    }
    struct trace_bucket *block = xcalloc(histograms->count, sizeof *block);
    for (size_t i = 0, used = 0; i < rows->list.count; i++) {
        rows->list.items[i].buckets = block + used;
        used += rows->list.items[i].bucket_count;
        rows->list.items[i].bucket_count = 0;
    }
    for (size_t i = 0; i < histograms->capacity; i++) {
        const struct map_entry *entry = &histograms->entries[i];
        struct profile_function *row = row_of_entry(rows, entry);
        uint32_t bucket = entry->key & ((1U << KEY_BUCKET_BITS) - 1);
        if (row)
            row->buckets[row->bucket_count++] =
                (struct trace_bucket){row->function, bucket, entry->value};
    }
    return block;
}

static uint64_t calls_in(const struct trace_bucket *buckets, size_t bucket_count)
{
    uint64_t count = 0;
    for (size_t i = 0; i < bucket_count; i++)
        accumulate(&count, buckets[i].count);
    return count;
}

void function_table_build(struct profile *profile, const struct function_table_options *options)
{
    struct rows rows = {0};
    add_nodes(&rows, profile, options->job->filter);
    if (options->add_counts)
        add_counts(&rows, profile, options->job);
    mark_muted(&rows, profile->trace, options->add_muted);
    profile->buckets = add_buckets(&rows, options->histograms);
    for (size_t i = 0; i < rows.list.count; i++) {
        struct profile_function *row = &rows.list.items[i];
        qsort(row->buckets, row->bucket_count, sizeof *row->buckets, by_bucket);
        if (options->histograms_unselected &&
            calls_in(row->buckets, row->bucket_count) > row->timed_calls)
            row->bucket_count = 0;
        row->tier = row->kind == FRAME_CALL ? row->tier : TIER_SAMPLED;
        bool is_timed = row->tier == TIER_TIMED;
        row->has_max = profile->has_times && profile->trace->mode != MODE_COUNT &&
                       (row->raw_max || (is_timed && !row->raw_total));
        row->uncertain = profile->has_times && (row->raw_self || row->tier == TIER_COUNTED) &&
                         is_uncertain(is_timed, row->samples,
                                      saturating_sub(row->raw_self, row->self), SELF_RUNNING(row));
        // A counted function's longest timed call may hold far more probes than its average one.
        if (row->tier == TIER_COUNTED && row->samples >= FEW_SAMPLES)
            row->max = MIN(row->max, row->total);
    }
    profile->functions = rows.list.items;
    profile->function_count = rows.list.count;
    index_free(&rows.numbers);
}

uint64_t buckets_quantile(const struct trace_bucket *buckets, size_t count, uint64_t max,
                          double fraction)
{
    uint64_t samples = calls_in(buckets, count);
    uint64_t rank = saturating_round(ceil(fraction * (double)samples));
    rank = MAX(rank, (uint64_t)1);
    rank = MIN(rank, samples);
    bool longest = rank == samples;
    const struct trace_bucket *bucket = buckets;
    for (; rank > bucket->count; bucket++)
        rank -= bucket->count;

    // The calls in a bucket are taken to spread evenly over it, up to the longest call.
    uint64_t low = histogram_floor(bucket->bucket);
    uint64_t high = histogram_floor(bucket->bucket + 1);
    high = MIN(high, MAX(max, low));
    if (longest && histogram_bucket(max) <= bucket->bucket + 1)
        return max;
    return low + (uint64_t)((double)(high - low) * ((double)rank - 0.5) / (double)bucket->count);
}

bool profile_quantile(const struct profile *profile, const struct profile_function *function,
                      double fraction, uint64_t *ns)
{
    if (!calls_in(function->buckets, function->bucket_count) || !function->has_max)
        return false;
    *ns = overhead_duration(
        profile, function,
        buckets_quantile(function->buckets, function->bucket_count, function->raw_max, fraction));
    return true;
}
