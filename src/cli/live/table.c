#include "cli/live/table.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/walk/saturate.h"
#include "base/index.h"

static struct live_row row_of(const struct profile *profile,
                              const struct profile_function *function)
{
    struct live_row row = {function,
                           profile->trace->functions[function->function].name,
                           ROLE_SUBJECT,
                           .running = saturating_sub(function->self, function->waiting),
                           .total = saturating_sub(function->total, function->total_waiting),
                           .calls = function->calls,
                           .has_calls = !function->calls_unknown};
    row.has_quantiles = profile_quantile(profile, function, 0.5, &row.median) &&
                        profile_quantile(profile, function, 0.99, &row.p99);
    return row;
}

struct neighbours {
    struct live_rows *rows;
    const struct profile *profile;
    struct index functions, made; // by function; by function and role
};

static void add_edge(struct neighbours *all, enum live_role role, uint32_t function,
                     const struct profile_node *node, bool is_nested)
{
    uint32_t at = index_intern(&all->made, (uint64_t)role << 32 | function, all->rows->count);
    if (at == all->rows->count) {
        const struct profile_function *own =
            &all->profile->functions[index_get(&all->functions, function)];
        vector_push(all->rows, (struct live_row){own, all->profile->trace->functions[function].name,
                                                 role, .has_calls = true});
    }
    struct live_row *row = &all->rows->items[at];
    accumulate(&row->running, saturating_sub(node->self, node->waiting));
    accumulate(&row->total, is_nested ? 0 : saturating_sub(node->total, node->total_waiting));
    accumulate(&row->calls, node->calls);
    row->has_calls &= !node->calls_unknown;
}

// In recursion, totals are those of the subject's outermost calls.
static void add_neighbours(struct live_rows *rows, const struct profile *profile, uint32_t subject)
{
    struct neighbours all = {rows, .profile = profile};
    for (size_t i = 0; i < profile->function_count; i++)
        index_put(&all.functions, profile->functions[i].function, i);
    SCOPED(free_pointer) uint32_t *above = xcalloc(profile->node_count, sizeof *above);
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        if (node->parent == TRACE_NONE)
            continue;
        uint32_t caller = profile->nodes[node->parent].function;
        above[i] = above[node->parent] + (caller == subject);
        if (node->function == subject)
            add_edge(&all, ROLE_CALLER, caller, node, above[i]);
        if (caller == subject)
            add_edge(&all, ROLE_CALLEE, node->function, node, above[i] > 1);
    }
    index_free(&all.functions);
    index_free(&all.made);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct live_row *a = left, *b = right;
    const struct live_query *query = context;
    enum live_sort sort =
        query->subject != TRACE_NONE && query->sort == LIVE_RUNNING ? LIVE_TOTAL : query->sort;
    const uint64_t first[] = {a->running, a->total, a->calls, a->median, a->p99, 0};
    const uint64_t second[] = {b->running, b->total, b->calls, b->median, b->p99, 0};
    if (a->role != b->role)
        return COMPARE(a->role, b->role);
    return first[sort] != second[sort] ? COMPARE(second[sort], first[sort])
                                       : strcmp(a->name, b->name);
}

void live_rows_make(struct live_rows *rows, const struct profile *profile,
                    const struct live_query *query)
{
    rows->count = 0;
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *function = &profile->functions[i];
        const char *name = profile->trace->functions[function->function].name;
        if (query->subject != TRACE_NONE
                ? function->function == query->subject
                : strcasestr(name, query->filter) || fnmatch(query->filter, name, 0) == 0)
            vector_push(rows, row_of(profile, function));
    }
    if (query->subject != TRACE_NONE)
        add_neighbours(rows, profile, query->subject);
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, (void *)query);
}
