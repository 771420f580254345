#include "record/control/usage.h"

#include <stdlib.h>

#include "collect/read_counts.h"
#include "format/counter.h"

enum { SAMPLED_BUFFERS = 64, MATCHED_DEPTH = 256 };

static struct function_usage *function_of(struct usage *usage, uint32_t id)
{
    uint32_t position =
        vector_intern(&usage->functions, &usage->positions, id, (struct function_usage){.id = id});
    return &usage->functions.items[position];
}

#define EACH_USAGE(name, usage)                                  \
    for (struct function_usage *name = (usage)->functions.items; \
         (name) < (usage)->functions.items + (usage)->functions.count; (name)++)

// Adds the calls and times of a trie or of events, and returns the calls.
static uint64_t add_timed(struct usage *usage, const struct buffer *buffer, bool ended)
{
    uint64_t entries = 0, starts[MATCHED_DEPTH], depth = 0;
    struct trie_walk trie = trie_walk(buffer->header, buffer->filled);
    for (uint32_t tag; buffer->kind == BUFFER_TRIE && (tag = trie_next(&trie));) {
        struct function_usage *function =
            tag == TRIE_NODE ? function_of(usage, trie.node->id) : NULL;
        if (function) {
            *(ended ? &function->ended.calls : &function->calls) += trie.node->calls;
            *(ended ? &function->ended.ticks : &function->ticks) += trie.node->total;
        }
    }
    struct word_walk walk = word_walk(buffer->header, buffer->filled);
    while (buffer->kind == BUFFER_EVENTS && word_next(&walk)) {
        if (word_kind(walk.word) == WORD_RECORD)
            continue;
        struct function_usage *function = function_of(usage, word_id(walk.word));
        if (word_kind(walk.word) == WORD_ENTER) {
            starts[depth++ % MATCHED_DEPTH] = word_time(&walk);
            ++*(ended ? &function->ended.calls : &function->calls);
            entries++;
        } else {
            // A call that began in an earlier buffer has lasted at least as long as this one.
            uint64_t start = depth ? starts[--depth % MATCHED_DEPTH] : buffer->started;
            *(ended ? &function->ended.ticks : &function->ticks) +=
                word_time(&walk) - MIN(start, word_time(&walk));
        }
    }
    return entries;
}

static void add_counted(struct usage *usage, const struct buffer *buffer, bool ended)
{
    size_t count;
    const struct arena_counter *counters = buffer_counters(buffer, &count);
    for (size_t i = 0; i < count; i++) {
        struct function_usage *function = function_of(usage, counters[i].id);
        *(ended ? &function->ended.counted_calls : &function->counted_calls) +=
            counter_calls(&counters[i]);
    }
}

void usage_add_buffer(struct usage *usage, const struct buffer *buffer)
{
    if (buffer->kind == BUFFER_COUNTS)
        add_counted(usage, buffer, true);
    else
        add_timed(usage, buffer, true);
}

// A ring may have lost some of the window, so its latest buffers stand for the whole.
static void sample_ring(struct usage *usage, const struct buffer_list *buffers,
                        uint64_t overwritten)
{
    uint64_t sampled = 0, recent = 0;
    usage->events = overwritten;
    for (size_t i = 0; i < buffers->all.count; i++) {
        const struct buffer *buffer = &buffers->all.items[i];
        usage->events += arena_event_count(buffer->header, buffer->filled);
        recent += buffer->started >= usage->window_start;
    }
    for (size_t i = 0, seen = 0; i < buffers->all.count; i++)
        if (buffers->all.items[i].started >= usage->window_start &&
            seen++ % (recent / SAMPLED_BUFFERS + 1) == 0)
            sampled += add_timed(usage, &buffers->all.items[i], false);
    uint64_t calls = (usage->events - MIN(usage->events, usage->events_at_window_start)) / 2;
    EACH_USAGE(function, usage)
    {
        function->calls = sampled ? scale(function->calls, calls, sampled) : 0;
        function->ticks = sampled ? scale(function->ticks, calls, sampled) : 0;
    }
}

void usage_read_timed(struct usage *usage, struct collector *collector, struct tracee *tracee)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    bool ring = collector->config.mode == ARENA_FLIGHT;
    // A trace's buffers all come through usage_add_buffer() soon enough.
    if (collector->config.mode != ARENA_TRACE)
        buffers_scan(&buffers, &collector->view, tracee->row,
                     STATE_BIT(SLOT_HELD) | STATE_BIT(SLOT_FULL));
    EACH_USAGE(function, usage)
    {
        function->calls = ring ? 0 : function->ended.calls;
        function->ticks = ring ? 0 : function->ended.ticks;
    }
    if (ring) {
        sample_ring(usage, &buffers,
                    arena_process(&collector->view, tracee->row)->overwritten_events);
        return;
    }
    for (size_t i = 0; i < buffers.all.count; i++)
        add_timed(usage, &buffers.all.items[i], false);
    EACH_USAGE(function, usage)
    {
        function->calls -= MIN(function->calls, function->at_window_start.calls);
        function->ticks -= MIN(function->ticks, function->at_window_start.ticks);
    }
}

void usage_read_counted(struct usage *usage, const struct collector *collector,
                        const struct tracee *tracee)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    counts_scan(&buffers, collector, tracee);
    EACH_USAGE(function, usage)
    function->counted_calls = function->ended.counted_calls;
    for (size_t i = 0; i < buffers.all.count; i++)
        add_counted(usage, &buffers.all.items[i], false);
}

void usage_open_window(struct usage *usage, uint64_t now)
{
    usage->window_start = now;
    usage->events_at_window_start = usage->events;
    EACH_USAGE(function, usage)
    {
        function->at_window_start.calls += function->calls;
        function->at_window_start.ticks += function->ticks;
        function->calls = function->ticks = 0;
    }
}

void usage_free(struct usage *usage)
{
    free(usage->functions.items);
    index_free(&usage->positions);
}
