// Adds up timed calls by thread and path, and their histograms.
#include <stdlib.h>

#include "analysis/merge/state.h"
#include "analysis/walk/saturate.h"

bool merge_add_paths(struct merge_input *input, uint64_t *calls, struct error *err)
{
    struct merge *merge = input->merge;
    struct trace *trace = input->trace;
    SCOPED(filter_free) struct filter everything = {0};
    SCOPED(gathering_free) struct gathering own = {0};
    const struct gather_job job = {trace, &everything, .per_thread = true};
    if (!filter_init(&everything, trace, NULL, err) ||
        !(trace_has_events(trace) ? gather_events : gather_trees)(&own, &job, err))
        return false;
    call_tree_seal(&own.tree);
    bool timed = merge->header.mode != MODE_COUNT;
    if (merge->kind != MERGE_COUNTS && (trace->has_waits || trace->sampling.has_waits))
        merge->seen |= trace->has_waits ? SEEN_PATH_WAITS : SEEN_THREAD_WAITS;
    SCOPED(free_pointer) uint32_t *moved = xcalloc(own.tree.nodes.count, sizeof *moved);
    for (size_t i = 0; i < own.tree.nodes.count; i++) {
        struct profile_node *node = &own.tree.nodes.items[i];
        node->thread = input->threads[node->thread];
        node->function = input->functions[node->function];
        if (!timed)
            node->raw_total = node->raw_max = 0;
        moved[i] = call_tree_merge(&merge->paths.tree, place_of(node, moved), node);
        accumulate(calls, node->calls);
    }
    for (size_t i = 0; timed && i < own.histograms.capacity; i++) {
        const struct map_entry *entry = &own.histograms.entries[i];
        if (!entry->value)
            continue;
        uint64_t row = entry->key >> KEY_BUCKET_BITS;
        row = row_key(input->threads[row_key_thread(row)], input->functions[row_key_function(row)]);
        map_add(&merge->paths.histograms,
                histogram_key(row, entry->key & ((1U << KEY_BUCKET_BITS) - 1)), entry->value);
    }
    return true;
}

ORDERING(by_key, struct map_entry, COMPARE(a->key, b->key));

// Leaves the map fit only to be freed.
static void write_histograms(struct trace_writer *writer, struct map *histograms)
{
    struct map_entry *entries = histograms->entries;
    size_t count = 0;
    for (size_t i = 0; i < histograms->capacity; i++)
        if (entries[i].value)
            entries[count++] = entries[i];
    if (count)
        qsort(entries, count, sizeof *entries, by_key);
    SCOPED(vector_free) VECTOR(struct trace_bucket) buckets = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t row = entries[i].key >> KEY_BUCKET_BITS;
        uint32_t thread = row_key_thread(row), bucket = entries[i].key % (1U << KEY_BUCKET_BITS);
        vector_push(&buckets,
                    (struct trace_bucket){row_key_function(row), bucket, entries[i].value});
        if (i + 1 < count && row_key_thread(entries[i + 1].key >> KEY_BUCKET_BITS) == thread)
            continue;
        trace_writer_tree(writer, &(struct trace_tree){thread, .buckets = buckets.items,
                                                       .bucket_count = buckets.count});
        buckets.count = 0;
    }
}

void merge_write_paths(struct merge *merge)
{
    bool has_waits = merge_has_path_waits(merge);
    trace_writer_has_waits(merge->writer, has_waits);
    call_tree_seal(&merge->paths.tree);
    struct profile_node *all = merge->paths.tree.nodes.items;
    size_t count = merge->paths.tree.nodes.count;
    nodes_sort(all, count, nodes_by_total, NULL);
    SCOPED(vector_free) VECTOR(struct trace_node) nodes = {0};
    SCOPED(vector_free) VECTOR(struct trace_node_wait) waits = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile_node *node = &all[i];
        uint32_t first = (uint32_t)(i - nodes.count);
        uint32_t parent = node->parent == TRACE_NONE ? TRACE_NONE : node->parent - first;
        vector_push(&nodes, (struct trace_node){parent, node->function, node->calls,
                                                node->raw_total, node->raw_max, node->unfinished});
        if (has_waits)
            vector_push(&waits, (struct trace_node_wait){node->waiting, node->preempted});
        if (i + 1 < count && all[i + 1].thread == node->thread)
            continue;
        trace_writer_tree(merge->writer, &(struct trace_tree){node->thread, nodes.items,
                                                              nodes.count, .waits = waits.items});
        nodes.count = waits.count = 0;
    }
    write_histograms(merge->writer, &merge->paths.histograms);
}
