#include "collect/read_trie.h"

#include <stdlib.h>

#include "format/counter.h"

uint32_t trie_next(const struct buffer *buffer, size_t *at, const union trie_record **record)
{
    static const size_t sizes[] = {[TRIE_NODE] = sizeof(struct trie_node),
                                   [TRIE_SAMPLE] = sizeof(struct trie_sample),
                                   [TRIE_HISTOGRAM] = sizeof(struct trie_histogram)};
    *at = MAX(*at, sizeof *buffer->header);
    if (*at >= buffer->filled)
        return 0;
    const char *start = (const char *)buffer->header + *at;
    uint32_t tag = *(const volatile uint16_t *)start;
    if (!tag || tag >= COUNT_OF(sizes) || sizes[tag] > buffer->filled - *at)
        return 0;
    *record = (const union trie_record *)start;
    *at += sizes[tag];
    return tag;
}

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
    uint64_t parent = node.parent ? map_get(&thread->node_at, node.parent) : 0;
    if (node.parent && !parent) {
        collector->losses.lost_events += 2 * node.calls;
        return;
    }
    struct trace_node row = {(uint32_t)parent - 1,
                             tracee_function(collector, tracee, node.id),
                             node.calls,
                             node.total,
                             node.max,
                             0};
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
    vector_push(&thread->nodes, row);
    map_put(&thread->node_at, offset / 16, thread->nodes.count);
}

void trie_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
               const struct buffer *buffer, uint64_t now)
{
    uint64_t base = (uint64_t)((char *)arena_buffer(&collector->view, buffer->index) -
                               (char *)collector->view.header);
    const union trie_record *record;
    size_t at = 0;
    for (uint32_t tag; (tag = trie_next(buffer, &at, &record));) {
        if (tag == TRIE_NODE) {
            read_node(collector, tracee, thread, record->node, base + at - sizeof record->node,
                      now);
        } else if (tag == TRIE_SAMPLE) {
            add_bucket(thread, tracee_function(collector, tracee, record->sample.id),
                       record->sample.bucket, 1);
        } else {
            uint32_t function = tracee_function(collector, tracee, record->histogram.id);
            for (uint32_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
                add_bucket(thread, function, bucket, record->histogram.counts[bucket]);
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
}
