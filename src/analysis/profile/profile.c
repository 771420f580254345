// Gathers, makes the times add up, subtracts the probes, adds the samples, and only then cuts the
// tree down to the selection, so that a path shows the same times whatever is hidden below it.
#include "analysis/profile/profile.h"

#include <malloc.h>
#include <stdlib.h>

#include "analysis/profile/attribution.h"
#include "analysis/profile/function_table.h"
#include "analysis/profile/gather.h"
#include "analysis/profile/notices.h"
#include "analysis/profile/overhead.h"
#include "analysis/walk/saturate.h"

enum { LARGE_BLOCK = 2 << 20 };

// Derives self times from totals. In a snapshot or after damage, children can have more time than
// their parent, which then gets at least theirs.
static void settle(struct profile_node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        nodes[i].self = nodes[i].raw_self = 0;
    for (size_t i = count; i--;) {
        struct profile_node *node = &nodes[i]; // its self times hold its children's totals
        bool one_call = node->raw_max == node->raw_total && node->calls <= 1;
        node->total = MAX(node->total, node->self);
        node->raw_total = MAX(node->raw_total, node->raw_self);
        node->self = node->total - node->self;
        node->raw_self = node->raw_total - node->raw_self;
        if (!node->calls_unknown) {
            node->max = one_call ? node->total : MIN(node->max, node->total);
            node->raw_max = one_call ? node->raw_total : MIN(node->raw_max, node->raw_total);
        }
        node->waiting = MIN(node->waiting, node->raw_self);
        if (node->parent != TRACE_NONE) {
            accumulate(&nodes[node->parent].self, node->total);
            accumulate(&nodes[node->parent].raw_self, node->raw_total);
        }
    }
}

// The calls that stay are the longer ones, and hold an average call's probes each.
static void drop_short_calls(struct profile_node *node, const struct path_note *note)
{
    uint64_t calls = saturating_sub(node->calls, note->short_calls);
    uint64_t probes = share_of(node->raw_total - node->total, calls, node->calls);
    node->calls = calls;
    node->raw_total = saturating_sub(node->raw_total, note->short_time);
    node->total = MIN(node->total, saturating_sub(node->raw_total, probes));
}

// Marks the paths that the time range and `min_time` leave something of.
static void mark_present(struct gathering *all, const struct filter *filter, bool by_path)
{
    for (size_t i = all->tree.nodes.count; i--;) {
        const struct profile_node *node = &all->tree.nodes.items[i];
        struct path_note *note = gathering_note(all, i);
        if (by_path)
            note->present = (node->raw_max ? node->raw_max : node->raw_total) >= filter->min_time;
        else if (node->calls_unknown && !node->calls)
            note->present = !filter->min_time;
        else
            note->present |= node->calls > note->short_calls || node->raw_total > note->short_time;
    }
    for (size_t i = all->tree.nodes.count; i--;) {
        uint32_t parent = all->tree.nodes.items[i].parent;
        if (parent != TRACE_NONE)
            all->notes.items[parent].present |= all->notes.items[i].present;
    }
}

// The time of a call that is left out becomes its caller's own.
static void select_paths(struct gathering *all, const struct filter *filter, bool by_path)
{
    mark_present(all, filter, by_path);
    struct call_tree kept = {0};
    SCOPED(free_pointer) uint32_t *moved = xcalloc(all->tree.nodes.count, sizeof *moved);
    SCOPED(free_pointer) uint32_t *depths = xcalloc(all->tree.nodes.count, sizeof *depths);
    for (size_t i = 0; i < all->tree.nodes.count; i++) {
        struct profile_node *node = &all->tree.nodes.items[i];
        const struct path_note *note = &all->notes.items[i];
        moved[i] = place_of(node, moved);
        uint32_t above = node->parent == TRACE_NONE ? UINT32_MAX : depths[node->parent];
        depths[i] = filter_depth(filter, above, node->function);
        if (note->present && depths[i] < filter->max_depth) {
            if (note->short_calls || note->short_time)
                drop_short_calls(node, note);
            moved[i] = call_tree_merge(&kept, moved[i], node);
        } else if (!(moved[i] & PLACE_TOP)) {
            node_add_samples(&kept.nodes.items[moved[i]], node->samples);
            accumulate(&kept.nodes.items[moved[i]].waiting, node->waiting);
            accumulate(&kept.nodes.items[moved[i]].preempted, node->preempted);
        }
    }
    settle(kept.nodes.items, kept.nodes.count);
    for (size_t i = 0; i < kept.nodes.count; i++)
        kept.nodes.items[i].waiting = MIN(kept.nodes.items[i].waiting, kept.nodes.items[i].self);
    call_tree_free(&all->tree);
    all->tree = kept;
}

static void add_totals(struct profile *profile)
{
    for (size_t i = profile->node_count; i--;) {
        struct profile_node *node = &profile->nodes[i];
        accumulate(&node->total_waiting, node->waiting);
        if (node->parent != TRACE_NONE)
            accumulate(&profile->nodes[node->parent].total_waiting, node->total_waiting);
    }
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        accumulate(&profile->calls, node->calls);
        accumulate(&profile->waiting, node->waiting);
        accumulate(&profile->preempted, MIN(node->preempted, node->waiting));
        if (node->parent == TRACE_NONE) {
            accumulate(&profile->total, node->total);
            accumulate(&profile->subtracted, saturating_sub(node->raw_total, node->total));
        }
    }
}

static bool mode_allows(const struct trace *trace, const struct selection *selection,
                        struct error *err)
{
    if ((selection->from || selection->to) && !trace_has_events(trace))
        return error_set(err, ERR_DATA,
                         "--from and --to need a timeline, and %s was recorded in %s mode; record "
                         "with --mode trace or --mode flight",
                         trace->path, mode_name(trace->mode));
    if (selection->min_time && trace->mode == MODE_COUNT)
        return error_set(err, ERR_DATA,
                         "--min-time needs times, and %s was recorded in count mode; record with "
                         "--mode profile or --mode trace",
                         trace->path);
    return true;
}

// Turns the times as measured into those that are shown.
static bool correct(struct profile *profile, struct gathering *all, const struct gather_job *job,
                    const struct profile_options *options, struct error *err)
{
    const struct trace *trace = job->trace;
    struct call_tree *tree = &all->tree;
    settle(tree->nodes.items, tree->nodes.count);
    profile->mean_calls = overhead_mean_calls(trace, tree->nodes.items, tree->nodes.count);
    if ((trace->sampling.period || trace->demotion_count) && !options->measured) {
        profile->has_times |= trace->sampling.period != 0;
        profile->has_waits |= trace->sampling.has_waits;
        if (!attribute_samples(all, job, options->inlined, profile, err))
            return false;
    } else {
        overhead_subtract(trace, tree->nodes.items, tree->nodes.count);
    }
    call_tree_seal(tree);
    for (size_t i = 0; options->raw && i < tree->nodes.count; i++) {
        tree->nodes.items[i].self = tree->nodes.items[i].raw_self;
        profile->mean_calls[tree->nodes.items[i].function].probes = 0;
    }
    overhead_finish(profile->mean_calls, tree->nodes.items, tree->nodes.count);
    return true;
}

struct profile *profile_build(struct trace *trace, const struct profile_options *options,
                              struct error *err)
{
    static const struct profile_options defaults;
    // Left to itself, malloc learns to keep large blocks, and each step's scratch arrays add up.
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    options = options ? options : &defaults;
    const struct selection *selection = &options->selection;
    bool events = trace_has_events(trace);
    SCOPED(filter_free) struct filter filter = {0};
    SCOPED(gathering_free) struct gathering all = {0};
    bool cut = selection->function_count || selection->max_depth || selection->min_time ||
               selection->from || selection->to;
    const struct gather_job job = {trace, &filter, options->per_thread, cut};
    if (!mode_allows(trace, selection, err) || !filter_init(&filter, trace, selection, err) ||
        !(events ? gather_events(&all, &job, err) : gather_trees(&all, &job, err)))
        return NULL;

    struct profile *profile = xcalloc(1, sizeof *profile);
    profile->trace = trace;
    profile->has_times = trace->mode != MODE_COUNT;
    profile->has_waits = trace->has_waits;
    profile->counted = trace_counted_functions(trace);
    profile->min_time_by_path = !events && filter.min_time;

    if (!correct(profile, &all, &job, options, err)) {
        profile_free(&profile);
        return NULL;
    }
    if (cut)
        select_paths(&all, &filter, !events);
    profile->nodes = all.tree.nodes.items;
    profile->node_count = all.tree.nodes.count;
    all.tree.nodes.items = NULL;
    SCOPED(map_free) struct map histograms = all.histograms;
    all.histograms = (struct map){0};
    gathering_free(&all);
    nodes_sort(profile->nodes, profile->node_count, nodes_by_total, NULL);
    add_totals(profile);

    struct function_table_options table = {
        .histograms = &histograms,
        .histograms_unselected = cut && !events,
        .add_muted = !cut && !filter.threads && !options->per_thread,
        .job = &job,
        .add_counts = !options->measured,
    };
    function_table_build(profile, &table);
    return profile;
}

bool profile_is_sampled_only(const struct profile *profile)
{
    for (size_t i = 0; i < profile->trace->function_count && profile->node_count; i++)
        if (profile->trace->functions[i].xray_id)
            return false;
    return profile->trace->sampling.count && !profile->calls;
}

void profile_free(struct profile **profile)
{
    if (!*profile)
        return;
    free((*profile)->nodes);
    free((*profile)->functions);
    free((*profile)->buckets);
    free((*profile)->counted);
    free((*profile)->mean_calls);
    free(*profile);
    *profile = NULL;
}
