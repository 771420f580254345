#include "runtime/engine/trie.h"

#include "runtime/os/clock.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

#define NO_HISTOGRAM UINT32_MAX

enum {
    FIRST_ENTRIES = 64,
    SAMPLES = 32, // calls of a function that are kept singly, before it gets a histogram
};

uint8_t short_buckets[TRIE_SHORT_TICKS]; // each plus one
static uint64_t ns_per_tick;             // times 2^32

static uint32_t bucket_of(uint64_t ticks)
{
    return histogram_bucket((uint64_t)((unsigned __int128)ticks * ns_per_tick >> 32));
}

void trie_set_frequency(uint64_t ticks_per_second)
{
    ns_per_tick = (NS_PER_SECOND << 32) / ticks_per_second;
    for (uint32_t ticks = 0; ticks < TRIE_SHORT_TICKS; ticks++)
        short_buckets[ticks] = (uint8_t)MIN(bucket_of(ticks) + 1, (uint32_t)UINT8_MAX);
}

static size_t table_size(const struct tracer *tracer)
{
    return tracer->table_mask + sizeof(struct trie_entry);
}

static bool new_table(struct tracer *tracer, size_t size)
{
    struct trie_entry *table = heap_take(size);
    if (table) {
        tracer->table = table;
        tracer->table_mask = size - sizeof *table;
    }
    return table;
}

bool trie_reset(struct tracer *tracer, const struct session *session)
{
    heap_give(tracer->table, table_size(tracer));
    tracer->table = NULL;
    tracer->table_count = tracer->histogram_limit = 0;
    return !session_builds_trie(session) ||
           new_table(tracer, FIRST_ENTRIES * sizeof *tracer->table);
}

// Nodes are aligned to 16 bytes in an arena of at most 64 GB, so this is unique.
static uint64_t key_of(const void *parent, uint32_t id)
{
    return (uintptr_t)parent << TRIE_KEY_SHIFT | id;
}

// The entry that holds `key`, or the free one where it would go.
static struct trie_entry *find(const struct tracer *tracer, uint64_t key)
{
    for (uint64_t at = __builtin_bswap64(key * TRIE_KEY_MULTIPLIER);; at += sizeof *tracer->table) {
        struct trie_entry *entry =
            (struct trie_entry *)((char *)tracer->table + (at & tracer->table_mask));
        if (entry->key == key || !entry->key)
            return entry;
    }
}

// Keeps the table a quarter full at most, so that the first probe nearly always hits.
static COLD bool make_room(struct tracer *tracer)
{
    size_t size = table_size(tracer), count = size / sizeof *tracer->table;
    if (tracer->table_count < count / 4)
        return true;
    uint64_t began = clock_read(tracer->session->config.clock);
    HOLD_LOCK();
    struct trie_entry *old = tracer->table;
    if (!new_table(tracer, size * 2))
        return tracer->table_count < count / 2;
    for (size_t i = 0; i < count; i++)
        if (old[i].key)
            *find(tracer, old[i].key) = old[i];
    heap_give(old, size);
    tracer->stall += clock_read(tracer->session->config.clock) - began;
    return true;
}

static struct trie_entry *insert(struct tracer *tracer, uint64_t key, uint64_t value)
{
    struct trie_entry *entry = find(tracer, key);
    tracer->table_count++;
    entry->value = value;
    signal_fence();
    entry->key = key;
    return entry;
}

// Room for a record, which the caller fills in and commits.
static void *reserve(struct tracer *tracer, uint32_t size)
{
    if (tracer->filled + size > tracer->room &&
        (!tracer_refill(tracer) || tracer->filled + size > tracer->room))
        return NULL;
    return (char *)tracer->buffer + tracer->filled;
}

static COLD struct trie_node *add_node(struct tracer *tracer, const struct trie_node *parent,
                                       uint32_t id)
{
    struct trie_node *node = parent ? reserve(tracer, sizeof *node) : NULL;
    if (!node || !make_room(tracer))
        return NULL;
    *node = (struct trie_node){.tag = TRIE_NODE,
                               .id = id,
                               .parent = (uint32_t)(((const char *)parent - tracer->arena) / 16),
                               .histogram = NO_HISTOGRAM};
    tracer_commit(tracer, tracer->filled + sizeof *node);
    return insert(tracer, key_of(parent, id), (uintptr_t)node)->node;
}

bool trie_resume(struct tracer *tracer, struct frame *frame, uint64_t now)
{
    const struct trie_node *parent = tracer->top->node;
    const struct trie_entry *entry = find(tracer, key_of(parent, frame_id(frame)));
    frame->node = entry->key ? entry->node : add_node(tracer, parent, frame_id(frame));
    if (frame->node && tracer->session->config.mode == ARENA_PROFILE)
        trie_store(&frame->node->start, now);
    return frame->node;
}

bool trie_enter(struct tracer *tracer, struct frame *frame, uint64_t now)
{
    if (!trie_resume(tracer, frame, now)) {
        tracer_lose(tracer, 2);
        return false;
    }
    trie_store(&frame->node->calls, frame->node->calls + 1);
    return true;
}

// A function's own entry holds the number of its samples, and then the offset of its histogram,
// which is always larger.
static COLD void add_sample(struct tracer *tracer, struct trie_node *node, uint32_t id,
                            uint32_t bucket)
{
    uint64_t key = key_of(trie_root(tracer->session) + 1, id);
    struct trie_entry *entry = find(tracer, key);
    if (!entry->key && !make_room(tracer))
        return;
    if (!find(tracer, key)->key)
        entry = insert(tracer, key, 0);
    if (entry->value < SAMPLES) {
        struct trie_sample *sample = reserve(tracer, sizeof *sample);
        if (sample) {
            *sample = (struct trie_sample){.tag = TRIE_SAMPLE, .id = id, .bucket = bucket};
            tracer_commit(tracer, tracer->filled + sizeof *sample);
            entry->value++;
        }
        return;
    }
    if (entry->value == SAMPLES) {
        struct trie_histogram *histogram = reserve(tracer, sizeof *histogram);
        if (!histogram)
            return;
        memset(histogram, 0, sizeof *histogram);
        histogram->tag = TRIE_HISTOGRAM;
        histogram->id = id;
        tracer_commit(tracer, tracer->filled + sizeof *histogram);
        entry->value = (uint64_t)((char *)histogram->counts - tracer->arena) / 8;
        tracer->histogram_limit = MAX(tracer->histogram_limit, (uint32_t)entry->value);
    }
    node->histogram = (uint32_t)entry->value;
    ((uint64_t *)tracer->arena)[entry->value + bucket]++;
}

static uint64_t stop_clock(struct trie_node *node, uint64_t now)
{
    uint64_t start = node->start;
    trie_store(&node->start, 0);
    signal_fence();
    return start && start < now ? now - start : 0;
}

uint64_t trie_suspend(struct tracer *tracer, const struct frame *frame, uint64_t now)
{
    if (tracer->session->config.mode == ARENA_COUNT)
        return 0;
    uint64_t elapsed = stop_clock(frame->node, now);
    trie_store(&frame->node->total, frame->node->total + elapsed);
    return elapsed;
}

void trie_exit(struct tracer *tracer, const struct frame *frame, uint64_t now)
{
    const struct arena_config *config = &tracer->session->config;
    if (config->mode == ARENA_COUNT)
        return;
    struct trie_node *node = frame->node;
    uint16_t flags = frame_flags(frame);
    uint64_t elapsed = stop_clock(node, now);
    if (elapsed < config->min_ticks && !(flags & FRAME_RESUMED)) {
        trie_store(&node->calls, node->calls - 1);
        tracer_count_filtered(tracer);
        return;
    }
    trie_store(&node->total, node->total + elapsed);
    if (flags & FRAME_INHERITED)
        return;
    elapsed += flags & FRAME_RESUMED ? frame->earlier : 0;
    node->max = MAX(node->max, elapsed);
    uint32_t histogram = node->histogram;
    // Zero is refused too: a stopped session's pages are given back under its running probes.
    if (likely(histogram - 1 < tracer->histogram_limit))
        ((uint64_t *)tracer->arena)[histogram + bucket_of(elapsed)]++;
    else if (!tracer->session->traits->xray_conventions)
        add_sample(tracer, node, frame_id(frame), bucket_of(elapsed));
    else if (tracer->session->view.layout.buffer_size >= 2 * ARENA_MIN_BUFFER)
        add_sample(tracer, node, 0,
                   bucket_of(elapsed)); // one for all, only for the fast path's sake
}
