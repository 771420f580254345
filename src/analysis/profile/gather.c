#include "analysis/profile/gather.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"
#include "format/histogram.h"

void path_note_add(struct path_note *sum, const struct path_note *other)
{
    sum->present |= other->present;
    accumulate(&sum->short_calls, other->short_calls);
    accumulate(&sum->short_time, other->short_time);
}

void gathering_absorb(struct gathering *gathering, struct gathering *other)
{
    if (!gathering->tree.nodes.count) {
        gathering_free(gathering);
        *gathering = *other;
        *other = (struct gathering){0};
        return;
    }
    call_tree_seal(&other->tree);
    SCOPED(free_pointer) uint32_t *moved = xcalloc(other->tree.nodes.count, sizeof *moved);
    for (size_t i = 0; i < other->tree.nodes.count; i++) {
        const struct profile_node *node = &other->tree.nodes.items[i];
        moved[i] = call_tree_merge(&gathering->tree, place_of(node, moved), node);
        if (i < other->notes.capacity)
            path_note_add(gathering_note(gathering, moved[i]), &other->notes.items[i]);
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
    VECTOR(uint32_t) moved; // where the present tree's nodes have gone
};

static bool take_tree(void *context, const struct trace_tree *tree)
{
    struct tree_reader *reader = context;
    struct gathering *gathering = reader->gathering;
    const struct filter *filter = reader->job->filter;
    if (filter->threads && !filter->threads[tree->thread])
        return true;
    uint32_t thread = reader->job->per_thread ? tree->thread : TRACE_NONE;
    reader->moved.count = tree->first;
    for (size_t i = 0; i < tree->node_count; i++) {
        const struct trace_node *node = &tree->nodes[i];
        uint32_t place = node->parent < reader->moved.count ? reader->moved.items[node->parent]
                                                            : place_top(thread);
        struct profile_node numbers = {
            .function = node->function,
            .calls = node->calls,
            .unfinished = (uint32_t)MIN(node->unfinished, (uint64_t)MOST_UNFINISHED)};
        if (reader->job->trace->mode != MODE_COUNT) {
            numbers.raw_total = node->total;
            numbers.raw_max = node->calls == 1 && node->unfinished ? node->total : node->max;
        }
        if (tree->waits) {
            numbers.waiting = tree->waits[i].waiting;
            numbers.preempted = tree->waits[i].preempted;
        }
        vector_push(&reader->moved, call_tree_merge(&gathering->tree, place, &numbers));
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
    struct tree_reader reader = {gathering, .job = job};
    bool ok = trace_read_trees(job->trace, GATHER_NODES, take_tree, &reader, err);
    free(reader.moved.items);
    return ok;
}
