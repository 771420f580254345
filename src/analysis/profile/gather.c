#include "analysis/profile/gather.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"
#include "format/histogram.h"

uint32_t gathering_child(struct gathering *gathering, const struct filter *filter, uint32_t place,
                         uint32_t function)
{
    uint32_t node = call_tree_child(&gathering->tree, place, function);
    if (node == gathering->notes.count) {
        uint32_t above = place & PLACE_TOP ? 0 : gathering->notes.items[place].level;
        vector_push(&gathering->notes,
                    (struct path_note){.level = filter_level(filter, above, function)});
    }
    return node;
}

void gathering_absorb(struct gathering *gathering, const struct filter *filter,
                      struct gathering *other)
{
    if (!gathering->notes.count) {
        gathering_free(gathering);
        *gathering = *other;
        *other = (struct gathering){0};
        return;
    }
    map_free(&other->tree.paths);
    SCOPED(free_pointer) uint32_t *moved = xcalloc(other->notes.count, sizeof *moved);
    for (size_t i = 0; i < other->notes.count; i++) {
        const struct profile_node *node = &other->tree.nodes.items[i];
        moved[i] = gathering_child(gathering, filter, place_of(node, moved), node->function);
        node_add(&gathering->tree.nodes.items[moved[i]], node);
        struct path_note *note = &gathering->notes.items[moved[i]];
        note->present |= other->notes.items[i].present;
        accumulate(&note->short_calls, other->notes.items[i].short_calls);
        accumulate(&note->short_time, other->notes.items[i].short_time);
    }
    for (size_t i = 0; i < other->histograms.capacity; i++) {
        const struct map_entry *entry = &other->histograms.entries[i];
        if (entry->value)
            map_add(&gathering->histograms, entry->key, entry->value);
    }
    gathering_free(other);
}

void gathering_free(struct gathering *gathering)
{
    call_tree_free(&gathering->tree);
    free(gathering->notes.items);
    map_free(&gathering->histograms);
    *gathering = (struct gathering){0};
}

struct tree_reader {
    struct gathering *gathering;
    const struct gather_job *job;
};

static bool take_tree(void *context, const struct trace_tree *tree)
{
    const struct tree_reader *reader = context;
    struct gathering *gathering = reader->gathering;
    const struct filter *filter = reader->job->filter;
    if (filter->threads && !filter->threads[tree->thread])
        return true;
    uint32_t thread = reader->job->per_thread ? tree->thread : TRACE_NONE;
    SCOPED(free_pointer) uint32_t *moved = xcalloc(tree->node_count, sizeof *moved);
    for (size_t i = 0; i < tree->node_count; i++) {
        const struct trace_node *node = &tree->nodes[i];
        uint32_t place = node->parent < i ? moved[node->parent] : place_top(thread);
        moved[i] = gathering_child(gathering, filter, place, node->function);
        gathering->notes.items[moved[i]].present = true;
        struct profile_node numbers = {.calls = node->calls, .unfinished = node->unfinished};
        if (reader->job->trace->mode != MODE_COUNT) {
            numbers.raw_total = node->total;
            numbers.raw_max = node->calls == 1 && node->unfinished ? node->total : node->max;
        }
        node_add(&gathering->tree.nodes.items[moved[i]], &numbers);
    }
    for (size_t i = 0; i < tree->bucket_count; i++) {
        const struct trace_bucket *bucket = &tree->buckets[i];
        uint32_t index = MIN(bucket->bucket, (uint32_t)HISTOGRAM_BUCKETS - 1);
        map_add(&gathering->histograms, histogram_key(row_key(thread, bucket->function), index),
                bucket->count);
    }
    return true;
}

bool gather_trees(struct gathering *gathering, const struct gather_job *job, struct error *err)
{
    return trace_read_trees(job->trace, take_tree, &(struct tree_reader){gathering, job}, err);
}
