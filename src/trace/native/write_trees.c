// Encodes call trees. Small ones share a chunk, and a large one is cut into pieces.
#include "trace/native/output.h"

enum { TREES_CHUNK_SIZE = 64 << 10, PIECE_ITEMS = 4096 };

void trees_flush(struct trace_writer *writer)
{
    if (!writer->trees.size)
        return;
    block_pack(&writer->packer, PACK_GENERAL, &writer->trees, 0, &writer->body);
    output_data(writer, writer->state.has_waits ? CHUNK_WAITED_TREES : CHUNK_TREES,
                &(struct bytes){0});
    writer->trees.size = 0;
}

static void put_nodes(struct bytes *out, const struct trace_tree *tree, size_t first, size_t count,
                      bool with_waits)
{
    bytes_varint(out, count);
    uint64_t function = 0;
    for (size_t i = first; i < first + count; i++) {
        const struct trace_node *node = &tree->nodes[i];
        bytes_varint(out, node->parent < i ? i - node->parent : 0);
        bytes_varint(out, zigzag_encode(node->function - function));
        bytes_varint(out, node->calls);
        bytes_varint(out, node->total);
        bytes_varint(out, node->max ^ (node->calls == 1 ? node->total : 0));
        bytes_varint(out, node->unfinished);
        if (with_waits) {
            bytes_varint(out, tree->waits ? tree->waits[i].waiting : 0);
            bytes_varint(out, tree->waits ? tree->waits[i].preempted : 0);
        }
        function = node->function;
    }
}

static void put_buckets(struct bytes *out, const struct trace_bucket *buckets, size_t first,
                        size_t count)
{
    bytes_varint(out, count);
    uint64_t function = 0, bucket = 0;
    for (size_t i = first; i < first + count; i++) {
        bytes_varint(out, zigzag_encode(buckets[i].function - function));
        bytes_varint(out, zigzag_encode(buckets[i].bucket - bucket));
        bytes_varint(out, buckets[i].count);
        function = buckets[i].function;
        bucket = buckets[i].bucket;
    }
}

void trace_writer_tree(struct trace_writer *writer, const struct trace_tree *tree)
{
    struct bytes *out = &writer->trees;
    uint64_t number = writer->tree_count++;
    size_t node = 0, bucket = 0;
    do {
        size_t nodes = MIN(tree->node_count - node, (size_t)PIECE_ITEMS);
        size_t buckets = MIN(tree->bucket_count - bucket, PIECE_ITEMS - nodes);
        bytes_varint(out, number);
        bytes_varint(out, tree->thread);
        bytes_varint(out, node);
        put_nodes(out, tree, node, nodes, writer->state.has_waits);
        put_buckets(out, tree->buckets, bucket, buckets);
        node += nodes;
        bucket += buckets;
        if (out->size >= TREES_CHUNK_SIZE)
            trees_flush(writer);
    } while (node < tree->node_count || bucket < tree->bucket_count);
}
