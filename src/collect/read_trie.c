#include "collect/read_trie.h"

#include <stdlib.h>

#include "format/counter.h"

static void add_bucket(struct tracee_thread *thread, uint32_t function, uint64_t bucket,
                       uint64_t count)
{
    if (count && bucket < HISTOGRAM_BUCKETS)
        vector_push(&thread->buckets, (struct trace_bucket){function, (uint32_t)bucket, count});
}

struct reading {
    struct collector *collector;
    struct tracee *tracee;
    struct tracee_thread *thread;
    uint64_t now;
    bool goes_on; // open calls do not end at `now`
};

static void add_open_call(const struct reading *reading, const struct trie_node *node,
                          struct trace_node *row)
{
    const struct arena_config *config = &reading->collector->config;
    // A call that lost its exit probe has no known end, and its thread has yet to notice.
    uint64_t cut = map_get(&reading->tracee->untimed_at, node->id);
    cut = cut >= node->start ? cut : 0;
    uint64_t over = node->flags & NODE_JUMPED_OUT ? reading->thread->jump_over : 0;
    uint64_t end = MIN(over ?: cut ?: reading->now, reading->now);
    uint64_t elapsed = end - MIN(node->start, end);
    if (reading->goes_on && elapsed < config->min_ticks) {
        row->calls -= row->calls != 0; // it may yet be too short to count
        return;
    }
    row->total += elapsed;
    row->unfinished = !cut && (reading->goes_on || (node->calls && !over));
    if (node->calls && !reading->goes_on && !cut) {
        row->max = MAX(row->max, elapsed);
        add_bucket(reading->thread, row->function,
                   histogram_bucket(scale(elapsed, NS_PER_SECOND, config->ticks_per_second)), 1);
    }
}

// Returns false if the node's parent is missing.
static bool read_node(const struct reading *reading, struct trie_node node, uint64_t offset)
{
    struct tracee_thread *thread = reading->thread;
    uint32_t parent = index_get(&thread->node_at, node.parent);
    if (node.parent && parent >= thread->nodes.count)
        return false;
    struct trace_node row = {.parent = parent,
                             .function =
                                 tracee_function(reading->collector, reading->tracee, node.id),
                             .calls = node.calls,
                             .total = node.total,
                             .max = node.max};
    add_bucket(thread, row.function, (uint64_t)node.pending - 1, 1);
    if (node.flags & NODE_BOUNDED || (node.flags & NODE_JUMPED_OUT && thread->jump_over))
        trace_writer_bounded(reading->collector->writer, row.function);
    if (node.start)
        add_open_call(reading, &node, &row);
    index_put(&thread->node_at, offset / 16, thread->nodes.count);
    vector_push(&thread->nodes, row);
    return true;
}

// Nodes must keep their places from epoch to epoch. So while the thread goes on, this stops at one
// that cannot be placed, and returns false.
static bool read_records(const struct reading *reading, const struct buffer *buffer)
{
    struct collector *collector = reading->collector;
    struct trie_walk walk = trie_walk(buffer->header, buffer->filled);
    for (uint32_t tag; (tag = trie_next(&walk));) {
        if (tag == TRIE_NODE) {
            size_t offset = (size_t)((const char *)walk.node - (const char *)buffer->header);
            if (read_node(reading, *walk.node, buffer->arena_offset + offset))
                continue;
            if (reading->goes_on)
                return false;
            collector->losses.lost_events += 2 * walk.node->calls;
        } else if (tag == TRIE_SAMPLE) {
            add_bucket(reading->thread,
                       tracee_function(collector, reading->tracee, walk.sample->id),
                       walk.sample->bucket, 1);
        } else {
            uint32_t function = tracee_function(collector, reading->tracee, walk.histogram->id);
            for (uint32_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
                add_bucket(reading->thread, function, bucket, walk.histogram->counts[bucket]);
        }
    }
    return true;
}

void trie_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
               const struct buffer *buffer, uint64_t now)
{
    read_records(&(struct reading){collector, tracee, thread, now, false}, buffer);
}

// Leaves in `buckets` what earlier epochs have not had. `longest` gets, by function, a bound in
// ticks on the calls that ended in this epoch.
static void subtract_buckets(struct tracee_thread *thread, uint64_t ticks_per_second,
                             struct map *longest)
{
    SCOPED(map_free) struct map counts = {0};
    for (size_t i = 0; i < thread->buckets.count; i++) {
        const struct trace_bucket *bucket = &thread->buckets.items[i];
        map_add(&counts, (uint64_t)bucket->function << 32 | bucket->bucket, bucket->count);
    }
    size_t count = thread->buckets.count;
    thread->buckets.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct trace_bucket bucket = thread->buckets.items[i];
        uint64_t key = (uint64_t)bucket.function << 32 | bucket.bucket;
        uint64_t all = map_get(&counts, key), written = map_get(&thread->written_buckets, key);
        if (all <= written)
            continue;
        add_bucket(thread, bucket.function, bucket.bucket, all - written);
        map_put(&thread->written_buckets, key, all);
        uint64_t bound = scale(histogram_floor(bucket.bucket + 1), ticks_per_second, NS_PER_SECOND);
        map_put(longest, bucket.function, MAX(bound, map_get(longest, bucket.function)));
    }
}

// Leaves in the thread's tree what earlier epochs have not had. The program went on during the
// copy, so a node's callees may show time that its own total does not show yet. While it `goes_on`,
// such time waits for the next epoch.
static void subtract_written(struct tracee_thread *thread, uint64_t ticks_per_second, bool goes_on)
{
    SCOPED(map_free) struct map longest = {0};
    subtract_buckets(thread, ticks_per_second, &longest);
    SCOPED(free_pointer) uint64_t *room = xcalloc(thread->nodes.count, sizeof *room);
    vector_reserve(&thread->written_nodes, thread->nodes.count);
    for (size_t i = 0; i < thread->nodes.count; i++) {
        struct trace_node *node = &thread->nodes.items[i];
        struct written_node *written = &thread->written_nodes.items[i];
        node->calls -= MIN(node->calls, written->calls);
        node->total -= MIN(node->total, written->total);
        if (goes_on && node->parent != TRACE_NONE) {
            node->total = MIN(node->total, room[node->parent]);
            room[node->parent] -= node->total;
        }
        room[i] = node->total;
        // The trie knows only the longest call of all time. Unless that is new, this epoch's
        // longest is bounded by the function's histogram, and by the node's total.
        uint64_t max = node->max;
        if (max <= written->max)
            node->max =
                MIN(MIN(max, map_get(&longest, node->function)), written->open ? max : node->total);
        *written = (struct written_node){written->calls + node->calls, written->total + node->total,
                                         max, node->unfinished};
        node->unfinished = goes_on ? 0 : node->unfinished;
    }
}

// Drops the branches with no call in them: all were under the minimum time, or in earlier epochs.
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

static void write_tree(struct collector *collector, struct tracee_thread *thread, bool goes_on)
{
    bool in_epochs = goes_on || thread->written_nodes.capacity;
    if (in_epochs)
        subtract_written(thread, collector->config.ticks_per_second, goes_on);
    if (in_epochs || collector->config.min_ticks)
        prune(thread);
    struct trace_tree tree = {thread->number,        thread->nodes.items,   thread->nodes.count,
                              thread->buckets.items, thread->buckets.count, .waits = NULL};
    if (tree.node_count || (in_epochs && tree.bucket_count))
        trace_writer_tree(collector->writer, &tree);
}

void trie_write_so_far(struct collector *collector, struct tracee *tracee,
                       struct tracee_thread *thread, const struct buffer *buffers, size_t count,
                       uint64_t now)
{
    // The thread has died, and the recorder has begun to take its trie. All of it comes later.
    if (thread->next_sequence)
        return;
    struct reading reading = {collector, tracee, thread, now, true};
    for (size_t i = 0; i < count && read_records(&reading, &buffers[i]); i++)
        continue;
    write_tree(collector, thread, true);
    thread->nodes.count = thread->buckets.count = 0;
}

void trie_finish(struct collector *collector, struct tracee_thread *thread)
{
    write_tree(collector, thread, false);
    trie_free(thread);
}

void trie_free(struct tracee_thread *thread)
{
    index_free(&thread->node_at);
    map_free(&thread->written_buckets);
    free(thread->nodes.items);
    free(thread->buckets.items);
    free(thread->written_nodes.items);
    memset(&thread->nodes, 0, sizeof thread->nodes);
    memset(&thread->buckets, 0, sizeof thread->buckets);
    memset(&thread->written_nodes, 0, sizeof thread->written_nodes);
}
