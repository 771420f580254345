#include "analysis/calls/outliers.h"

#include <stdlib.h>

enum {
    TIMES_THE_MEDIAN = 4,
    LEAST_EXCESS_NS = 100000, // an interrupt or a page fault can explain less
    IDLE_PERCENT = 90,
    MOST_FOUND = 16,
};

enum standing { IDLE, UNUSUAL, FAVOURED, TRIGGERED };

struct candidate {
    const struct profile_function *row;
    enum standing standing;
};

static bool has_outlier(const struct profile_function *row)
{
    if (!row->bucket_count || !row->has_max || row->unfinished == row->timed_calls ||
        row->raw_sum > row->raw_total)
        return false;
    uint64_t median = buckets_quantile(row->buckets, row->bucket_count, row->raw_max, 0.5);
    return row->raw_max / TIMES_THE_MEDIAN >= median && row->raw_max - median >= LEAST_EXCESS_NS;
}

ORDERING(by_standing, struct candidate,
         COMPARE(b->standing, a->standing) ?: COMPARE(b->row->raw_max, a->row->raw_max));

// Whether the function's slowest call was made beneath one of those that are chosen.
static bool is_explained(const struct profile *profile, const struct profile_function *row,
                         const bool *chosen)
{
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        if (node->function != row->function || node->raw_max != row->raw_max)
            continue;
        while (!chosen[node->function] && node->parent != TRACE_NONE)
            node = &profile->nodes[node->parent];
        return chosen[node->function];
    }
    return false;
}

struct outliers outliers_find(const struct profile *profile, const bool *favoured)
{
    const struct trace *trace = profile->trace;
    SCOPED(free_pointer) bool *chosen = xcalloc(trace->function_count, sizeof *chosen);
    SCOPED(free_pointer)
    struct candidate *candidates = xcalloc(profile->function_count, sizeof *candidates);
    SCOPED(free_pointer) bool *triggered = xcalloc(trace->function_count, sizeof *triggered);
    for (size_t i = 0; i < trace->trigger_count; i++)
        triggered[trace->triggers[i].function] = true;
    size_t count = 0;
    for (const struct profile_function *row = profile->functions;
         row < profile->functions + profile->function_count; row++) {
        bool idle = row->total_waiting / IDLE_PERCENT >= row->total / 100;
        if (triggered[row->function])
            candidates[count++] = (struct candidate){row, TRIGGERED};
        else if (favoured && favoured[row->function])
            candidates[count++] = (struct candidate){row, FAVOURED};
        else if (has_outlier(row))
            candidates[count++] = (struct candidate){row, idle ? IDLE : UNUSUAL};
    }
    qsort(candidates, count, sizeof *candidates, by_standing);

    // Waiting alone is worth explaining where nothing else stands out.
    struct outliers found = {0};
    for (size_t i = 0;
         i < MIN(count, (size_t)MOST_FOUND) && (candidates[i].standing != IDLE || !found.count);
         i++) {
        const struct profile_function *row = candidates[i].row;
        if (candidates[i].standing >= FAVOURED || !is_explained(profile, row, chosen))
            vector_push(&found, (struct outlier){row->function, row->timed_calls,
                                                 candidates[i].standing == TRIGGERED});
        chosen[row->function] = true;
    }
    return found;
}
