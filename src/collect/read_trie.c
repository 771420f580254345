#include "collect/read_trie.h"

#include <stdlib.h>

#include "format/counter.h"

static void add_bucket(struct tracee_thread *thread, uint32_t function, uint64_t bucket,
                       uint64_t count)
{
    if (count && bucket < HISTOGRAM_BUCKETS)
        vector_push(&thread->buckets, (struct trace_bucket){function, (uint32_t)bucket, count});
}

static void read_node(struct collector *collector, struct tracee *tracee,
                      struct tracee_thread *thread, struct trie_node node, uint64_t offset,
                      uint64_t now)
{
    uint32_t parent = index_get(&thread->node_at, node.parent);
    if (node.parent && parent == NO_INDEX) {
        collector->losses.lost_events += 2 * node.calls;
        return;
    }
    struct trace_node row = {
        parent, tracee_function(collector, tracee, node.id), node.calls, node.total, node.max, 0};
    add_bucket(thread, row.function, (uint64_t)node.pending - 1, 1);
    if (node.start) {
        uint64_t muted = map_get(&tracee->mute_times, node.id);
        uint64_t end = muted ? MIN(muted, now) : now;
        uint64_t elapsed = end - MIN(node.start, end);
        row.total += elapsed;
        if (node.calls) {
            row.unfinished = !muted;
            row.max = MAX(row.max, elapsed);
            add_bucket(
                thread, row.function,
                histogram_bucket(scale(elapsed, NS_PER_SECOND, collector->config.ticks_per_second)),
                1);
        }
    }
    index_put(&thread->node_at, offset / 16, thread->nodes.count);
    vector_push(&thread->nodes, row);
}

void trie_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
               const struct buffer *buffer, uint64_t now)
{
    struct trie_walk walk = trie_walk(buffer->header, buffer->filled);
    for (uint32_t tag; (tag = trie_next(&walk));) {
        if (tag == TRIE_NODE) {
            size_t offset = (size_t)((const char *)walk.node - (const char *)buffer->header);
            read_node(collector, tracee, thread, *walk.node, buffer->arena_offset + offset, now);
        } else if (tag == TRIE_SAMPLE) {
            add_bucket(thread, tracee_function(collector, tracee, walk.sample->id),
                       walk.sample->bucket, 1);
        } else {
            uint32_t function = tracee_function(collector, tracee, walk.histogram->id);
            for (uint32_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
                add_bucket(thread, function, bucket, walk.histogram->counts[bucket]);
        }
    }
}

// Drops the branches with no call in them, all of whose calls were under the minimum time.
static void prune(struct tracee_thread *thread)
{
    struct trace_node *nodes = thread->nodes.items;
    SCOPED(free_pointer) uint32_t *places = xcalloc(thread->nodes.count, sizeof *places);
    for (size_t i = thread->nodes.count; i--;) {
        places[i] |= nodes[i].calls || nodes[i].total;
        if (nodes[i].parent != TRACE_NONE)
            places[nodes[i].parent] |= places[i];
    }
    uint32_t kept = 0;
    for (size_t i = 0; i < thread->nodes.count; i++) {
        if (!places[i])
            continue;
        nodes[kept] = nodes[i];
        nodes[kept].parent = nodes[i].parent == TRACE_NONE ? TRACE_NONE : places[nodes[i].parent];
        places[i] = kept++;
    }
    thread->nodes.count = kept;
}

void trie_finish(struct collector *collector, struct tracee_thread *thread)
{
    if (collector->config.min_ticks)
        prune(thread);
    struct trace_tree tree = {thread->number, thread->nodes.items, thread->nodes.count,
                              thread->buckets.items, thread->buckets.count};
    if (tree.node_count)
        trace_writer_tree(collector->writer, &tree);
    trie_free(thread);
}

void trie_free(struct tracee_thread *thread)
{
    index_free(&thread->node_at);
    free(thread->nodes.items);
    free(thread->buckets.items);
    thread->nodes.items = NULL;
    thread->buckets.items = NULL;
}
