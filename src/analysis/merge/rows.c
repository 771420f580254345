// Finds a recording's objects, functions, processes and threads among the merge's, or adds them.
#include <string.h>
#include <xxhash.h>

#include "analysis/compare/identity.h"
#include "analysis/merge/state.h"
#include "analysis/walk/saturate.h"

enum {
    MOST_THREADS_APART = 1024,
    MOST_STACKS_APART = 100000,
    MOST_POOLS = 1024,
};

static uint64_t hash_number(uint64_t seed, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, seed);
}

static uint32_t number_object(struct merge *merge, const struct trace_object *object)
{
    uint64_t key = hash_text(hash_text(0, object->path), object->build_id);
    uint32_t number = index_intern(&merge->object_at, key, merge->objects.count);
    if (number == merge->objects.count) {
        vector_push(&merge->objects,
                    (struct trace_object){pool_string(&merge->strings, object->path),
                                          pool_string(&merge->strings, object->build_id)});
        trace_writer_add_object(merge->writer, object);
    }
    return number;
}

static uint32_t *number_functions(struct merge *merge, const struct trace *trace)
{
    struct function_list known = {merge->functions.items, merge->objects.items,
                                  merge->functions.count, merge->objects.count};
    struct function_list added = functions_of(trace);
    uint32_t *numbers = identity_match(&known, &added);
    SCOPED(free_pointer) uint32_t *objects = xcalloc(trace->object_count, sizeof *objects);
    for (size_t i = 0; i < trace->object_count; i++)
        objects[i] = number_object(merge, &trace->objects[i]);
    for (size_t i = 0; i < trace->function_count; i++) {
        if (numbers[i] != TRACE_NONE)
            continue;
        struct trace_function row = trace->functions[i];
        row.name = pool_string(&merge->strings, row.name);
        row.symbol = pool_string(&merge->strings, row.symbol);
        row.file = pool_string(&merge->strings, row.file);
        row.unit = pool_string(&merge->strings, row.unit);
        row.object = row.object < trace->object_count ? objects[row.object] : TRACE_NONE;
        numbers[i] = trace_writer_add_function(merge->writer, &row);
        vector_push(&merge->functions, row);
    }
    return numbers;
}

// The name under which something is added up. Names may be as many as threads.
static const char *pool_name(const struct merge *merge, const struct index *known, uint64_t seed,
                             const char *name)
{
    bool fits = merge->pools < MOST_POOLS || index_get(known, hash_text(seed, name)) != NO_INDEX;
    return fits ? name : "(others)";
}

static uint32_t number_process(const struct merge_input *input, uint32_t index)
{
    struct merge *merge = input->merge;
    const struct trace *trace = input->trace;
    struct trace_process row = trace->processes[index];
    uint64_t key = trace->period ? hash_text(hash_text(row.pid, trace->host), row.name)
                                 : hash_number(merge->inputs, index);
    if (merge->pooling && index_get(&merge->process_at, key) == NO_INDEX) {
        row = (struct trace_process){.name = pool_name(merge, &merge->process_at, 0, row.name),
                                     .wait_status = -1};
        key = hash_text(0, row.name);
    }
    merge->runs_mixed |= trace->period || merge->pooling;
    uint32_t number = index_intern(&merge->process_at, key, merge->processes.count);
    if (number == merge->processes.count) {
        row.name = pool_string(&merge->strings, row.name);
        uint32_t run = merge->header.runs + (uint32_t)map_get(&trace->process_runs, index);
        vector_push(&merge->processes, (struct merged_process){row, run});
        trace_writer_add_process(merge->writer, &row);
        merge->pools += merge->pooling;
    } else if (row.wait_status != -1) {
        merge->processes.items[number].row.wait_status = row.wait_status;
    }
    return number;
}

// Whether a thread of this recording is one that an earlier period had.
static bool goes_on(const struct merge_input *input, uint32_t number)
{
    if (number == NO_INDEX || !input->trace->period)
        return false;
    const struct merged_thread *thread = &input->merge->threads.items[number];
    return input->merge->kind != MERGE_TIMELINE ||
           (thread->stream && thread->input != input->merge->inputs &&
            thread->row.end <= saturating_add(input->offset, CLOCK_SLACK_NS));
}

static uint32_t number_thread(const struct merge_input *input, uint32_t index,
                              const bool *has_events)
{
    struct merge *merge = input->merge;
    struct trace_thread row = input->trace->threads[index];
    row.process = input->processes[row.process];
    row.start = saturating_add(row.start, input->offset);
    row.end = saturating_add(row.end, input->offset);
    uint64_t key = hash_number(row.process, row.tid);
    uint32_t number = index_get(&merge->thread_at, key);
    // A thread that has ended may linger in later periods, with nothing in them.
    if (number != NO_INDEX && input->trace->period && row.end <= row.start && !has_events[index])
        return number;
    number = goes_on(input, number) ? number : NO_INDEX;
    if (number != NO_INDEX && merge->kind != MERGE_TIMELINE)
        row.end = saturating_add(merge->threads.items[number].row.end, row.end - row.start);
    if (number == NO_INDEX && merge->pooling) {
        row.tid = 0;
        row.name = pool_name(merge, &merge->thread_at, row.process, row.name);
        number = index_get(&merge->thread_at, key = hash_text(row.process, row.name));
    }
    if (number == NO_INDEX) {
        row.name = pool_string(&merge->strings, row.name);
        number = trace_writer_add_thread(merge->writer, &row);
        vector_push(&merge->threads, (struct merged_thread){.row = row});
        index_put(&merge->thread_at, key, number);
        merge->pools += merge->pooling;
    }
    struct merged_thread *thread = &merge->threads.items[number];
    thread->row.end = MAX(thread->row.end, row.end);
    thread->input = merge->inputs;
    return number;
}

static bool is_first(struct map *written, uint32_t function, uint32_t process)
{
    size_t count = written->count;
    map_put(written, row_key(process, function), true);
    return written->count > count;
}

static void add_tiers(const struct merge_input *input)
{
    struct merge *merge = input->merge;
    const struct trace *trace = input->trace;
    for (size_t i = 0; i < trace->demotion_count; i++) {
        const struct trace_demotion *old = &trace->demotions[i];
        struct trace_demotion row = {input->functions[old->function],
                                     input->processes[old->process], old->time + input->offset};
        if (is_first(&merge->demoted, row.function, row.process))
            trace_writer_demotion(merge->writer, &row);
    }
    for (uint32_t i = 0; i < trace->function_count; i++) {
        if (!trace_is_bounded(trace, i))
            continue;
        trace_writer_bounded(merge->writer, input->functions[i]);
        trace_writer_looks(merge->writer, input->functions[i], map_get(&trace->looks, i),
                           map_get(&trace->looks_over, i));
    }
    for (size_t i = 0; i < trace->mute_count; i++) {
        const struct trace_mute *old = &trace->mutes[i];
        struct trace_mute row = {input->functions[old->function], input->processes[old->process],
                                 old->time + input->offset};
        if (is_first(&merge->muted, row.function, row.process))
            trace_writer_mute(merge->writer, &row);
    }
    // Counts cover the whole run, so they do not add up with what is left of a flight ring.
    for (size_t i = 0; i < trace->count_count && !trace->losses.overwritten_events; i++) {
        const struct trace_count *row = &trace->counts[i];
        map_add(&merge->counts,
                row_key(input->threads[row->thread], input->functions[row->function]), row->calls);
    }
}

void merge_number_rows(struct merge_input *input)
{
    struct merge *merge = input->merge;
    const struct trace *trace = input->trace;
    size_t stacks = merge->paths.tree.nodes.count;
    for (size_t i = 0; i < merge->sample_sets.count; i++)
        stacks += merge->sample_sets.items[i].counts.count;
    merge->pooling |= !merge->keeps_threads &&
                      (merge->threads.count >= MOST_THREADS_APART || stacks >= MOST_STACKS_APART);
    input->functions = number_functions(merge, trace);
    input->processes = xcalloc(trace->process_count, sizeof *input->processes);
    input->threads = xcalloc(trace->thread_count, sizeof *input->threads);
    for (uint32_t i = 0; i < trace->process_count; i++)
        input->processes[i] = number_process(input, i);
    SCOPED(free_pointer) bool *has_events = xcalloc(trace->thread_count, sizeof *has_events);
    for (size_t i = 0; i < trace->segment_count; i++)
        has_events[trace->segments[i].thread] = true;
    for (uint32_t i = 0; i < trace->thread_count; i++)
        input->threads[i] = number_thread(input, i, has_events);
    add_tiers(input);
}

void merge_write_rows(const struct merge *merge)
{
    for (uint32_t i = 0; i < merge->processes.count; i++) {
        trace_writer_set_run(merge->writer, merge->runs_mixed ? 0 : merge->processes.items[i].run);
        trace_writer_set_process(merge->writer, i, &merge->processes.items[i].row);
    }
    for (uint32_t i = 0; i < merge->threads.count; i++)
        trace_writer_set_thread(merge->writer, i, &merge->threads.items[i].row);
    for (size_t i = 0; i < merge->counts.capacity; i++) {
        const struct map_entry *entry = &merge->counts.entries[i];
        if (entry->value)
            trace_writer_count(merge->writer,
                               &(struct trace_count){row_key_function(entry->key),
                                                     row_key_thread(entry->key), entry->value});
    }
}
