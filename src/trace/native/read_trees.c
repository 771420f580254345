// Decodes call trees, and joins the pieces of a large one.
#include "format/histogram.h"
#include "trace/native/input.h"

enum { LEAST_NODE_SIZE = 6, LEAST_BUCKET_SIZE = 3 };

// Nodes that follow each other in the file: all of a tree's, unless pieces were lost.
struct node_run {
    uint64_t first; // the number that the first has in the file
    size_t index;   // and in the tree as it is delivered
    size_t count;
};

struct tree_reader {
    struct native *native;
    bool (*visit)(void *context, const struct trace_tree *);
    void *context;
    size_t part_nodes;
    bool stopped;
    bool with_waits; // the present chunk

    bool open;
    uint64_t number;
    uint32_t thread;
    size_t delivered; // nodes of this tree
    VECTOR(struct trace_node) nodes;
    VECTOR(struct trace_node_wait) waits; // by node, once any chunk has had them
    VECTOR(struct trace_bucket) buckets;
    VECTOR(struct node_run) runs;
    struct chunk_buffers buffers;
};

static void reader_free(struct tree_reader *reader)
{
    free(reader->nodes.items);
    free(reader->waits.items);
    free(reader->buckets.items);
    free(reader->runs.items);
    chunk_buffers_free(&reader->buffers);
}

static void deliver_part(struct tree_reader *reader)
{
    struct trace_tree tree = {reader->thread,        reader->nodes.items,   reader->nodes.count,
                              reader->buckets.items, reader->buckets.count, reader->waits.items,
                              reader->delivered};
    if (reader->open && !reader->stopped)
        reader->stopped = !reader->visit(reader->context, &tree);
    reader->delivered += reader->nodes.count;
    reader->nodes.count = reader->buckets.count = 0;
}

static void deliver(struct tree_reader *reader)
{
    deliver_part(reader);
    reader->open = false;
    reader->delivered = reader->runs.count = 0;
}

// A node whose parent was lost becomes a root.
static uint32_t find_node(const struct tree_reader *reader, uint64_t number)
{
    size_t after = COUNT_LEADING(i, reader->runs.count, reader->runs.items[i].first <= number);
    size_t low = after ? after - 1 : 0;
    const struct node_run *run = &reader->runs.items[low];
    if (number - run->first < run->count)
        return (uint32_t)(run->index + (number - run->first));
    return TRACE_NONE;
}

// Steps `*value` by the next difference, which must leave it below `limit`.
static uint32_t get_stepped(struct cursor *cursor, uint64_t *value, uint64_t limit)
{
    *value += zigzag_decode(cursor_varint(cursor));
    if (*value >= limit)
        cursor_fail(cursor);
    return (uint32_t)*value;
}

static void read_nodes(struct tree_reader *reader, struct cursor *cursor, uint64_t first)
{
    const struct native *native = reader->native;
    size_t count = cursor_count(cursor, LEAST_NODE_SIZE);
    struct node_run *run = reader->runs.count ? &reader->runs.items[reader->runs.count - 1] : NULL;
    if (first + count > MAX_TREE_NODES || (run && first < run->first + run->count)) {
        cursor_fail(cursor);
        return;
    }
    if (!run || first != run->first + run->count)
        vector_push(&reader->runs,
                    (struct node_run){first, reader->delivered + reader->nodes.count, 0});
    run = &reader->runs.items[reader->runs.count - 1];

    uint64_t function = 0;
    for (uint64_t number = first; number < first + count; number++) {
        struct trace_node node;
        uint64_t distance = cursor_bounded(cursor, number);
        node.parent = distance ? find_node(reader, number - distance) : TRACE_NONE;
        node.function = get_stepped(cursor, &function, native->trace->function_count);
        node.calls = cursor_varint(cursor);
        uint64_t total = cursor_varint(cursor);
        node.total = ticks_to_ns(native, total);
        node.max = ticks_to_ns(native, cursor_varint(cursor) ^ (node.calls == 1 ? total : 0));
        node.unfinished = cursor_varint(cursor);
        struct trace_node_wait wait = {0};
        if (reader->with_waits) {
            wait.waiting = ticks_to_ns(native, cursor_varint(cursor));
            wait.preempted = ticks_to_ns(native, cursor_varint(cursor));
        }
        if (cursor->failed)
            return;
        if (reader->with_waits || reader->waits.items) {
            vector_reserve(&reader->waits, reader->nodes.count + 1);
            reader->waits.items[reader->nodes.count] = wait;
        }
        vector_push(&reader->nodes, node);
        run->count++;
    }
}

static void read_buckets(struct tree_reader *reader, struct cursor *cursor)
{
    uint64_t function = 0, number = 0;
    for (size_t left = cursor_count(cursor, LEAST_BUCKET_SIZE); left; left--) {
        struct trace_bucket bucket;
        bucket.function = get_stepped(cursor, &function, reader->native->trace->function_count);
        bucket.bucket = get_stepped(cursor, &number, HISTOGRAM_BUCKETS);
        bucket.count = cursor_varint(cursor);
        if (cursor->failed)
            return;
        vector_push(&reader->buckets, bucket);
    }
}

static bool read_pieces(struct tree_reader *reader)
{
    struct cursor cursor = cursor_make(reader->buffers.raw.data, reader->buffers.raw.size);
    while (cursor_left(&cursor) && !reader->stopped) {
        uint64_t number = cursor_varint(&cursor), thread = cursor_varint(&cursor);
        uint64_t first = cursor_bounded(&cursor, MAX_TREE_NODES);
        if (cursor.failed || thread >= reader->native->trace->thread_count)
            return false;
        if (number != reader->number || thread != reader->thread)
            deliver(reader);
        else if (reader->nodes.count + reader->buckets.count > reader->part_nodes)
            deliver_part(reader);
        reader->open = true;
        reader->number = number;
        reader->thread = (uint32_t)thread;
        read_nodes(reader, &cursor, first);
        read_buckets(reader, &cursor);
    }
    return !cursor.failed;
}

bool trace_read_trees(struct trace *trace, size_t part_nodes,
                      bool (*visit)(void *context, const struct trace_tree *), void *context,
                      struct error *err)
{
    struct native *native = trace->native;
    SCOPED(reader_free)
    struct tree_reader reader = {
        .native = native, .visit = visit, .context = context, .part_nodes = part_nodes};
    for (size_t i = 0; i < native->chunks.count && !reader.stopped; i++) {
        struct chunk *chunk = &native->chunks.items[i];
        reader.with_waits = chunk->header.kind == CHUNK_WAITED_TREES;
        if (chunk->header.kind != CHUNK_TREES && !reader.with_waits)
            continue;
        enum read_result result = chunk_read_body(native, chunk, &reader.buffers, err);
        if (result == READ_FAILED)
            return false;
        if (result == READ_OK && !(chunk_unpack(&reader.buffers) && read_pieces(&reader)))
            chunk_condemn(native, chunk);
    }
    deliver(&reader);
    return true;
}
