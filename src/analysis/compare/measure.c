#include "analysis/compare/measure.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/walk/saturate.h"
#include "base/index.h"

// Calls that differ by less are taken to be the same, unless calls are what is compared.
static const double LEAST_CALLS_CHANGE = 0.05;
// A function measures work only if a period has this many calls of it on average.
enum { LEAST_CALLS_PER_PERIOD = 2 };

static const struct profile *profile_of(const struct diff *diff, enum diff_side side)
{
    return side == DIFF_BEFORE ? diff->before : diff->after;
}

static uint32_t *no_rows(size_t count)
{
    uint32_t *rows = xcalloc(count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i] = NO_INDEX;
    return rows;
}

static void pair_functions(struct measurement *m, struct diff *diff)
{
    const struct profile *before = diff->before, *after = diff->after;
    struct function_list from = functions_of(before->trace), to = functions_of(after->trace);
    SCOPED(free_pointer) uint32_t *matches = identity_match(&from, &to);
    m->rows_of[DIFF_BEFORE] = no_rows(from.function_count);
    m->rows_of[DIFF_AFTER] = no_rows(to.function_count);
    diff->rows = xcalloc(before->function_count + after->function_count, sizeof *diff->rows);
    for (size_t i = 0; i < before->function_count; i++) {
        m->rows_of[DIFF_BEFORE][before->functions[i].function] = (uint32_t)diff->row_count;
        diff->rows[diff->row_count++].before = &before->functions[i];
    }
    for (size_t i = 0; i < after->function_count; i++) {
        uint32_t function = after->functions[i].function, match = matches[function];
        uint32_t row = match == TRACE_NONE ? NO_INDEX : m->rows_of[DIFF_BEFORE][match];
        row = row == NO_INDEX ? (uint32_t)diff->row_count++ : row;
        m->rows_of[DIFF_AFTER][function] = row;
        diff->rows[row].after = &after->functions[i];
    }
    m->measures = xcalloc(diff->row_count, sizeof *m->measures);
}

static bool has_count(const struct profile_function *function, uint64_t least)
{
    return function && !function->calls_unknown && function->calls >= least;
}

// Among the functions that both sides call over and over, the one that holds most running time.
static bool choose_work(struct measurement *m, const struct diff *diff, const char *pattern,
                        struct error *err)
{
    const struct trace *before = diff->before->trace, *after = diff->after->trace;
    m->per = NO_INDEX;
    if (!pattern && !before->period && !after->period)
        return true;
    SCOPED(free_pointer) bool *named = pattern ? match_functions(before, &pattern, 1, err) : NULL;
    if (pattern && !named)
        return false;
    uint64_t most = 0;
    for (uint32_t i = 0; i < diff->row_count; i++) {
        const struct diff_row *row = &diff->rows[i];
        if (!has_count(row->before, named ? 1 : (uint64_t)LEAST_CALLS_PER_PERIOD * before->runs) ||
            !has_count(row->after, named ? 1 : (uint64_t)LEAST_CALLS_PER_PERIOD * after->runs) ||
            (named && !named[row->before->function]))
            continue;
        uint64_t held = saturating_sub(row->before->total, row->before->total_waiting);
        // With no times, the outermost function is the one that is called least.
        held = diff->has_times ? held : UINT64_MAX - row->before->calls;
        if (m->per == NO_INDEX || held > most) {
            m->per = i;
            most = held;
        }
    }
    m->by_duration = m->per == NO_INDEX;
    return !pattern || m->per != NO_INDEX ||
           error_set(err, ERR_DATA,
                     "--per needs a function with calls on both sides, and '%s' is none", pattern);
}

// The work of a whole side.
static double side_weight(const struct measurement *m, const struct diff *diff, enum diff_side side)
{
    const struct trace *trace = profile_of(diff, side)->trace;
    if (m->per == NO_INDEX)
        return fmax(m->by_duration ? (double)trace->duration : trace->runs, 1);
    const struct diff_row *per = &diff->rows[m->per];
    return (double)(side == DIFF_BEFORE ? per->before : per->after)->calls;
}

static void choose_folds(struct measurement *m, const struct diff *diff)
{
    double scale = side_weight(m, diff, DIFF_BEFORE) / side_weight(m, diff, DIFF_AFTER);
    for (size_t i = 0; i < diff->row_count; i++) {
        const struct profile_function *before = diff->rows[i].before, *after = diff->rows[i].after;
        struct measure *measure = &m->measures[i];
        measure->host = NO_INDEX;
        measure->calls_differ = has_count(before, 0) && has_count(after, 0) &&
                                fabs((double)after->calls * scale - (double)before->calls) >
                                    LEAST_CALLS_CHANGE * (double)before->calls;
        measure->folds = !before || !after || measure->calls_differ || before->muted ||
                         after->muted || before->time_in_caller || after->time_in_caller;
    }
}

static double time_of(const struct diff *diff, uint64_t time, uint64_t waiting)
{
    return (double)saturating_sub(time, diff->has_waits ? waiting : 0);
}

// For each node, the row that has its time in the folded measure. The caller frees the array.
static uint32_t *fold_nodes(const struct measurement *m, const struct profile *profile,
                            const uint32_t *rows)
{
    uint32_t *hosts = xcalloc(profile->node_count, sizeof *hosts);
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        uint32_t row = rows[node->function];
        bool folds = node->parent != TRACE_NONE && (row == NO_INDEX || m->measures[row].folds);
        hosts[i] = folds ? hosts[node->parent] : row;
    }
    return hosts;
}

static void find_hosts(struct measurement *m, const struct diff *diff)
{
    SCOPED(index_free) struct index pairs = {0}; // by row and host
    SCOPED(vector_free) VECTOR(double) changes = {0};
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDES; side++) {
        const struct profile *profile = profile_of(diff, side);
        const uint32_t *rows = m->rows_of[side];
        SCOPED(free_pointer) uint32_t *hosts = fold_nodes(m, profile, rows);
        double factor = (side == DIFF_BEFORE ? -1 : 1) / side_weight(m, diff, side);
        for (size_t i = 0; i < profile->node_count; i++) {
            const struct profile_node *node = &profile->nodes[i];
            uint32_t row = rows[node->function];
            if (node->kind != FRAME_CALL || profile->counted[node->function]) {
                m->measures[row].from_samples = true;
                if (node->parent != TRACE_NONE)
                    m->measures[rows[profile->nodes[node->parent].function]].from_samples = true;
            }
            if (hosts[i] == row)
                continue;
            uint32_t at = index_intern(&pairs, (uint64_t)row << 32 | hosts[i], pairs.map.count);
            vector_reserve(&changes, (size_t)at + 1);
            changes.items[at] += factor * time_of(diff, node->self, node->waiting);
        }
    }
    SCOPED(free_pointer) double *largest = xcalloc(diff->row_count, sizeof *largest);
    for (size_t i = 0; changes.items && i < pairs.map.capacity; i++) {
        uint64_t key = pairs.map.entries[i].key;
        if (!pairs.map.entries[i].value)
            continue;
        double size = fabs(changes.items[index_get(&pairs, key)]);
        if (size >= largest[key >> 32]) {
            largest[key >> 32] = size;
            m->measures[key >> 32].host = (uint32_t)key;
        }
    }
}

// `rows` gives the row of each of the run's functions. `count` runs may be added up in it.
static void add_run(struct measurement *m, const struct diff *diff, enum diff_side side,
                    const struct profile *run, const uint32_t *rows, uint32_t count)
{
    double weight = m->by_duration ? (double)run->trace->duration : m->per == NO_INDEX ? count : 0;
    for (size_t i = 0; m->per != NO_INDEX && i < run->function_count; i++)
        if (rows[run->functions[i].function] == m->per)
            weight = (double)run->functions[i].calls;
    runs_add(&m->runs[side], weight);
    spread_add(&m->whole[side],
               diff->has_times ? time_of(diff, run->total, run->waiting) : (double)run->calls,
               weight);
    spread_add(&m->blocked[side], (double)saturating_sub(run->waiting, run->preempted), weight);

    SCOPED(free_pointer) uint32_t *hosts = fold_nodes(m, run, rows);
    SCOPED(free_pointer) double *folded = xcalloc(diff->row_count, sizeof *folded);
    for (size_t i = 0; i < run->node_count; i++)
        if (hosts[i] != NO_INDEX)
            folded[hosts[i]] += time_of(diff, run->nodes[i].self, run->nodes[i].waiting);
    for (size_t i = 0; i < run->function_count; i++) {
        const struct profile_function *function = &run->functions[i];
        uint32_t row = rows[function->function];
        if (row == NO_INDEX)
            continue;
        struct measure *measure = &m->measures[row];
        spread_add(&measure->own[side],
                   diff->has_times ? time_of(diff, function->self, function->waiting)
                                   : (double)function->calls,
                   weight);
        spread_add(&measure->folded[side], folded[row], weight);
        measure->calls[side] += (double)function->calls;
        measure->totals[side] += time_of(diff, function->total, function->total_waiting);
    }
}

// Whether each run has processes of its own, which is not so after some merges.
static bool has_runs_apart(const struct trace *trace)
{
    SCOPED(map_free) struct map runs = {0};
    for (size_t i = 0; i < trace->process_count; i++) {
        uint64_t run = map_get(&trace->process_runs, i);
        map_put(&runs, run, run < trace->runs);
    }
    return trace->runs > 1 && runs.count == trace->runs;
}

static bool add_recording(struct measurement *m, const struct diff *diff, enum diff_side side,
                          struct trace *trace, struct profile_options options, struct error *err)
{
    const struct profile *sum = profile_of(diff, side);
    bool apart = has_runs_apart(trace) && !m->by_duration;
    if (trace == sum->trace && !apart) {
        add_run(m, diff, side, sum, m->rows_of[side], MAX(trace->runs, 1U));
        return true;
    }
    struct function_list known = functions_of(sum->trace), own = functions_of(trace);
    SCOPED(free_pointer) uint32_t *rows = identity_match(&known, &own);
    for (size_t i = 0; i < trace->function_count; i++)
        rows[i] = rows[i] == TRACE_NONE ? NO_INDEX : m->rows_of[side][rows[i]];
    for (uint32_t run = 1; run <= (apart ? trace->runs : 1); run++) {
        options.selection.run = apart ? run : 0;
        struct error failure = {0};
        SCOPED(profile_free) struct profile *profile = profile_build(trace, &options, &failure);
        if (failure.kind == ERR_IO) {
            *err = failure;
            return false;
        }
        // The selection matches something in the sum, but need not in every part.
        add_run(m, diff, side, profile ? profile : &(struct profile){.trace = trace}, rows,
                apart ? 1 : MAX(trace->runs, 1U));
    }
    return true;
}

bool measure_runs(struct measurement *m, struct diff *diff, const struct diff_options *options,
                  struct error *err)
{
    pair_functions(m, diff);
    if (!choose_work(m, diff, options->per, err))
        return false;
    choose_folds(m, diff);
    find_hosts(m, diff);
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDES && !err->kind; side++) {
        const struct diff_parts *parts = &options->parts[side];
        if (!parts->next)
            add_recording(m, diff, side, profile_of(diff, side)->trace, options->profile, err);
        for (struct trace *part;
             parts->next && !err->kind && (part = parts->next(parts->context, err));
             trace_close(&part))
            add_recording(m, diff, side, part, options->profile, err);
    }
    return !err->kind;
}

void measurement_free(struct measurement *measurement)
{
    free(measurement->measures);
    free(measurement->rows_of[DIFF_BEFORE]);
    free(measurement->rows_of[DIFF_AFTER]);
}
