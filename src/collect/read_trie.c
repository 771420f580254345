#include "collect/read_trie.h"

#include <stdlib.h>

#include "format/counter.h"

uint32_t trie_next(const struct piece *piece, size_t *at, const union trie_record **record)
{
    static const size_t sizes[] = {[TRIE_NODE] = sizeof(struct trie_node),
                                   [TRIE_SAMPLE] = sizeof(struct trie_sample),
                                   [TRIE_HISTOGRAM] = sizeof(struct trie_histogram)};
    *at = MAX(*at, sizeof *piece->buffer);
    if (*at >= piece->filled)
        return 0;
    const char *start = (const char *)piece->buffer + *at;
    uint32_t tag = *(const volatile uint16_t *)start;
    if (!tag || tag >= COUNT_OF(sizes) || sizes[tag] > piece->filled - *at)
        return 0;
    *record = (const union trie_record *)start;
    *at += sizes[tag];
    return tag;
}

static void add_bucket(struct strand *strand, uint32_t function, uint64_t bucket, uint64_t count)
{
    if (count && bucket < HISTOGRAM_BUCKETS)
        vector_push(&strand->buckets, (struct trace_bucket){function, (uint32_t)bucket, count});
}

static void read_node(struct collector *collector, struct image *image, struct strand *strand,
                      struct trie_node node, uint64_t offset, uint64_t now)
{
    uint64_t parent = node.parent ? map_get(&strand->node_at, node.parent) : 0;
    if (node.parent && !parent) {
        collector->losses.lost_events += 2 * node.calls;
        return;
    }
    struct trace_node row = {(uint32_t)parent - 1,
                             image_function(collector, image, node.id),
                             node.calls,
                             node.total,
                             node.max,
                             0};
    add_bucket(strand, row.function, (uint64_t)node.pending - 1, 1);
    if (node.start) {
        uint64_t muted = map_get(&image->mute_times, node.id);
        uint64_t end = muted ? MIN(muted, now) : now;
        uint64_t elapsed = end - MIN(node.start, end);
        row.total += elapsed;
        if (node.calls) {
            row.unfinished = !muted;
            row.max = MAX(row.max, elapsed);
            add_bucket(
                strand, row.function,
                histogram_bucket(scale(elapsed, NS_PER_SECOND, collector->config.ticks_per_second)),
                1);
        }
    }
    vector_push(&strand->nodes, row);
    map_put(&strand->node_at, offset / 16, strand->nodes.count);
}

void trie_read(struct collector *collector, struct image *image, struct strand *strand,
               const struct piece *piece, uint64_t now)
{
    uint64_t base = (uint64_t)((char *)arena_buffer(&collector->view, piece->index) -
                               (char *)collector->view.header);
    const union trie_record *record;
    size_t at = 0;
    for (uint32_t tag; (tag = trie_next(piece, &at, &record));) {
        if (tag == TRIE_NODE) {
            read_node(collector, image, strand, record->node, base + at - sizeof record->node, now);
        } else if (tag == TRIE_SAMPLE) {
            add_bucket(strand, image_function(collector, image, record->sample.id),
                       record->sample.bucket, 1);
        } else {
            uint32_t function = image_function(collector, image, record->histogram.id);
            for (uint32_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
                add_bucket(strand, function, bucket, record->histogram.counts[bucket]);
        }
    }
}

// Drops the branches with no call in them, all of whose calls were under the minimum time.
static void prune(struct strand *strand)
{
    struct trace_node *nodes = strand->nodes.items;
    SCOPED(free_pointer) uint32_t *places = xcalloc(strand->nodes.count, sizeof *places);
    for (size_t i = strand->nodes.count; i--;) {
        places[i] |= nodes[i].calls || nodes[i].total;
        if (nodes[i].parent != TRACE_NONE)
            places[nodes[i].parent] |= places[i];
    }
    uint32_t kept = 0;
    for (size_t i = 0; i < strand->nodes.count; i++) {
        if (!places[i])
            continue;
        nodes[kept] = nodes[i];
        nodes[kept].parent = nodes[i].parent == TRACE_NONE ? TRACE_NONE : places[nodes[i].parent];
        places[i] = kept++;
    }
    strand->nodes.count = kept;
}

void trie_finish(struct collector *collector, struct strand *strand)
{
    if (collector->config.min_ticks)
        prune(strand);
    struct trace_tree tree = {strand->thread, strand->nodes.items, strand->nodes.count,
                              strand->buckets.items, strand->buckets.count};
    if (tree.node_count)
        trace_writer_tree(collector->writer, &tree);
}
