#include "runtime/engine/trie.h"

#include "runtime/os/clock.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

enum {
    FIRST_ENTRIES = 64,
    FIRST_HISTOGRAMS = 8,
    PAGE = 4096,  // the smallest; none holds parts of two segments
    SAMPLES = 32, // calls of a function that are kept singly, before it gets a histogram
};

uint8_t short_buckets[TRIE_SHORT_TICKS]; // each plus one
uint64_t ns_per_tick;                    // times 2^32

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
    heap_give(tracer->histograms, tracer->histogram_capacity * sizeof *tracer->histograms);
    tracer->histograms = NULL;
    tracer->table_count = tracer->histogram_count = tracer->histogram_capacity = 0;
    return !session_builds_trie(session) ||
           new_table(tracer, FIRST_ENTRIES * sizeof *tracer->table);
}

// This is unique, since nodes are aligned to 16 bytes and mapping.c keeps the rest of the lower
// bits of their addresses apart.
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
        (!tracer_refill(tracer, size, UINT64_MAX) || tracer->filled + size > tracer->room))
        return NULL;
    return (char *)tracer->buffer + tracer->filled;
}

// A node names its parent by an offset in the arena, whose segments are mapped anywhere. So for
// each page of nodes, the table holds what turns an address there into an offset. No function has
// id 0.
static uint64_t page_key(const void *node)
{
    return key_of((const char *)((uintptr_t)node & -PAGE) + 16, 0);
}

static void index_page(struct tracer *tracer, const struct trie_node *node)
{
    uint64_t offset = arena_buffer_offset(&tracer->session->view.layout, tracer->current);
    if (!find(tracer, page_key(node))->key)
        insert(tracer, page_key(node), offset - (uintptr_t)tracer->buffer);
}

static uint64_t offset_of(const struct tracer *tracer, const struct trie_node *node)
{
    if (node == trie_root(tracer->session))
        return 0;
    return (uintptr_t)node + find(tracer, page_key(node))->value;
}

// A function's own entry holds the number of its samples, and then SAMPLES plus the number of its
// histogram.
static uint64_t function_key(const struct tracer *tracer, uint32_t id)
{
    return key_of(trie_root(tracer->session) + 1, id);
}

static COLD struct trie_node *add_node(struct tracer *tracer, const struct trie_node *parent,
                                       uint32_t id)
{
    struct trie_node *node = parent ? reserve(tracer, sizeof *node) : NULL;
    if (!node || !make_room(tracer))
        return NULL;
    index_page(tracer, node);
    *node = (struct trie_node){
        .tag = TRIE_NODE, .id = id, .parent = (uint32_t)(offset_of(tracer, parent) / 16)};
    // With its function's histogram from the start, its first exit takes the fast path.
    const struct trie_entry *function = find(tracer, function_key(tracer, id));
    if (function->key && function->value > SAMPLES)
        node->histogram = (uint32_t)function->value - SAMPLES;
    tracer_commit(tracer, tracer->filled + sizeof *node);
    return insert(tracer, key_of(parent, id), (uintptr_t)node)->node;
}

bool trie_resume(struct tracer *tracer, struct frame *frame, uint64_t now)
{
    const struct trie_node *parent = tracer->top->node;
    const struct trie_entry *entry = find(tracer, key_of(parent, frame_id(frame)));
    frame->node = entry->key ? entry->node : add_node(tracer, parent, frame_id(frame));
    if (!frame->node || tracer->session->config.mode != ARENA_PROFILE)
        return frame->node;
    trie_store(&frame->node->start, now);
    // The thread's life begins with its first buffer, which its first call took after `now`.
    if (unlikely(tracer->buffer && now < tracer->buffer->started))
        tracer->buffer->started = now;
    return true;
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

static bool make_room_for_histogram(struct tracer *tracer)
{
    uint32_t count = tracer->histogram_count, capacity = count ? 2 * count : FIRST_HISTOGRAMS;
    if (count < tracer->histogram_capacity)
        return true;
    HOLD_LOCK();
    uint64_t **histograms = heap_take(capacity * sizeof *histograms);
    if (!histograms)
        return false;
    memcpy(histograms, tracer->histograms, count * sizeof *histograms);
    heap_give(tracer->histograms, count * sizeof *histograms);
    tracer->histograms = histograms;
    tracer->histogram_capacity = capacity;
    return true;
}

static COLD void add_sample(struct tracer *tracer, struct trie_node *node, uint32_t id,
                            uint32_t bucket)
{
    uint64_t key = function_key(tracer, id);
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
        if (!histogram || !make_room_for_histogram(tracer))
            return;
        memset(histogram, 0, sizeof *histogram);
        histogram->tag = TRIE_HISTOGRAM;
        histogram->id = id;
        tracer_commit(tracer, tracer->filled + sizeof *histogram);
        tracer->histograms[tracer->histogram_count] = &histogram->scratch;
        signal_fence();
        tracer->histogram_count++;
        signal_fence();
        entry->value = SAMPLES + tracer->histogram_count;
    }
    node->histogram = (uint32_t)entry->value - SAMPLES;
    tracer->histograms[entry->value - SAMPLES - 1][1 + bucket]++;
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
    if (flags & (FRAME_INHERITED | FRAME_CUT))
        return;
    elapsed += flags & FRAME_RESUMED ? frame->earlier : 0;
    node->max = MAX(node->max, elapsed);
    uint32_t histogram = __atomic_load_n(&node->histogram, __ATOMIC_RELAXED) - 1;
    if (likely(histogram < tracer->histogram_count))
        tracer->histograms[histogram][1 + bucket_of(elapsed)]++;
    else if (!tracer->session->traits->xray_conventions)
        add_sample(tracer, node, frame_id(frame), bucket_of(elapsed));
    else if (tracer->session->view.layout.buffer_size >= 2 * ARENA_MIN_BUFFER)
        add_sample(tracer, node, 0,
                   bucket_of(elapsed)); // one for all, only for the fast path's sake
}
