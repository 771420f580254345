#include "analysis/profile/sample_tree.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/walk/lookup.h"
#include "analysis/walk/saturate.h"
#include "base/index.h"
#include "base/text.h"

struct sample_filter sample_filter_make(const struct trace *trace, const struct filter *filter)
{
    struct sample_filter made = {.filter = filter};
    if (!trace->losses.overwritten_events || !trace_has_events(trace))
        return made;
    made.kept_from = xcalloc(trace->thread_count, sizeof *made.kept_from);
    memset(made.kept_from, 0xff, trace->thread_count * sizeof *made.kept_from);
    for (size_t i = 0; i < trace->segment_count; i++) {
        uint64_t *from = &made.kept_from[trace->segments[i].thread];
        *from = MIN(*from, trace->segments[i].start);
    }
    return made;
}

bool sample_filter_keeps(const struct sample_filter *filter, const struct trace_sample *sample)
{
    return (!filter->filter->threads || filter->filter->threads[sample->thread]) &&
           sample->time >= filter->filter->from && sample->time < filter->filter->to &&
           (!filter->kept_from || sample->time >= filter->kept_from[sample->thread]);
}

void sample_filter_free(struct sample_filter *filter)
{
    free(filter->kept_from);
}

struct reader {
    struct sample_tree *samples;
    const struct gather_job *job;
    struct sample_filter filter;
    bool inlined;
    bool *starts; // by function: see starts_threads()
    // For the batch at hand:
    bool *in_startup;   // by frame: it and all its callers start threads
    struct index nodes; // by thread and frame
    VECTOR(uint32_t) chain;
};

// A stripped C library names few of these, and a static program holds them itself.
static bool starts_threads(const struct trace *trace, const struct trace_function *function)
{
    static const char *const symbols[] = {"_start",
                                          "__libc_start_main",
                                          "__libc_start_call_main",
                                          "start_thread",
                                          "clone",
                                          "clone3",
                                          "__clone",
                                          "__clone3",
                                          "thread_start"};
    static const char *const libraries[] = {"libc.so*", "libc-2.*", "libpthread*", "ld-*.so*"};
    const char *object = object_path(trace, function);
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        found |= strcmp(function->symbol, symbols[i]) == 0;
    for (size_t i = 0; object && i < COUNT_OF(libraries); i++)
        found |= fnmatch(libraries[i], path_base(object), 0) == 0;
    return found && !function->xray_id;
}

static void mark_startup(struct reader *reader, const struct trace_samples *batch)
{
    reader->in_startup = xrealloc(reader->in_startup, batch->frame_count + 1, sizeof(bool));
    for (size_t i = 0; i < batch->frame_count; i++) {
        const struct trace_stack_frame *frame = &batch->frames[i];
        // The entry point is known by its place, since a stripped program has no name for it.
        bool is_entry = frame->parent == TRACE_NONE && frame->kind == STACK_CALL;
        bool is_call = frame->kind == STACK_CALL || frame->kind == STACK_INDIRECT;
        bool below_startup = frame->parent != TRACE_NONE && reader->in_startup[frame->parent];
        const struct trace_function *function = &reader->job->trace->functions[frame->function];
        reader->in_startup[i] =
            is_entry ? reader->starts[frame->function] || !*function->symbol
                     : below_startup && (reader->starts[frame->function] || !is_call);
    }
}

static uint32_t node_of(struct reader *reader, const struct trace_samples *batch, uint32_t thread,
                        uint32_t frame)
{
    static const enum frame_kind kinds[] = {[STACK_CALL] = FRAME_SAMPLED,
                                            [STACK_INLINED] = FRAME_INLINED,
                                            [STACK_KERNEL] = FRAME_KERNEL,
                                            [STACK_CUT] = FRAME_UNKNOWN,
                                            [STACK_INDIRECT] = FRAME_SAMPLED};
    uint32_t place = NO_INDEX;
    uint64_t key = (uint64_t)thread << 32;
    while (frame != TRACE_NONE && (place = index_get(&reader->nodes, key | frame)) == NO_INDEX) {
        vector_push(&reader->chain, frame);
        uint32_t parent = batch->frames[frame].parent;
        bool is_first =
            parent != TRACE_NONE && reader->in_startup[parent] && !reader->in_startup[frame];
        frame = is_first ? TRACE_NONE : parent;
    }
    place = place == NO_INDEX ? place_top(thread) : place;
    while (reader->chain.count) {
        frame = reader->chain.items[--reader->chain.count];
        const struct trace_stack_frame *row = &batch->frames[frame];
        if (row->kind != STACK_INLINED || reader->inlined || place & PLACE_TOP)
            place = call_tree_add(&reader->samples->tree, place, row->function, kinds[row->kind]);
        if (row->kind == STACK_INDIRECT)
            map_put(&reader->samples->indirect, place, true);
        index_put(&reader->nodes, key | frame, place);
    }
    return place;
}

static uint32_t called_function(const struct trace_samples *batch, uint32_t frame)
{
    while (batch->frames[frame].kind == STACK_INLINED && batch->frames[frame].parent != TRACE_NONE)
        frame = batch->frames[frame].parent;
    return batch->frames[frame].function;
}

static uint32_t timed_path_of(struct reader *reader, const struct trace_samples *batch,
                              uint32_t thread, uint32_t frame)
{
    uint32_t place = NO_INDEX;
    uint64_t key = (uint64_t)thread << 32;
    for (; frame != TRACE_NONE && (place = index_get(&reader->nodes, key | frame)) == NO_INDEX;
         frame = batch->frames[frame].parent)
        vector_push(&reader->chain, frame);
    while (reader->chain.count) {
        frame = reader->chain.items[--reader->chain.count];
        place = call_tree_child(&reader->samples->timed_paths,
                                place == NO_INDEX ? place_top(thread) : place,
                                batch->frames[frame].function);
        index_put(&reader->nodes, key | frame, place);
    }
    return place;
}

static bool take_batch(void *context, const struct trace_samples *batch)
{
    struct reader *reader = context;
    const bool *threads = reader->job->filter->threads;
    mark_startup(reader, batch);
    for (size_t i = 0; i < batch->sample_count; i++) {
        const struct trace_sample *sample = &batch->samples[i];
        if (sample->frame == TRACE_NONE)
            continue;
        uint64_t time = sample->count * batch->sampling.period;
        if (sample->in_probe)
            map_add(&reader->samples->all_probed, called_function(batch, sample->frame), time);
        if (!sample_filter_keeps(&reader->filter, sample))
            continue;
        uint32_t thread = reader->job->per_thread ? sample->thread : TRACE_NONE;
        uint32_t number = node_of(reader, batch, thread, sample->frame);
        struct profile_node *node = &reader->samples->tree.nodes.items[number];
        accumulate(&node->raw_self, time);
        accumulate(&node->self, sample->in_probe ? 0 : time);
        node_add_samples(node, sample->in_probe ? 0 : sample->count);
        if (reader->samples->keeps_moments)
            vector_push(&reader->samples->moments,
                        (struct sample_moment){sample->time, sample->thread, number,
                                               (uint32_t)batch->sampling.period, sample->in_probe});
    }
    for (size_t i = 0; i < batch->time_count; i++) {
        struct trace_thread_time time = batch->times[i];
        if (threads && !threads[time.thread])
            continue;
        time.thread = reader->job->per_thread ? time.thread : TRACE_NONE;
        vector_push(&reader->samples->times, time);
    }
    index_free(&reader->nodes); // from here on it holds nodes of the other tree
    for (size_t i = 0; i < batch->sighting_count; i++) {
        struct trace_sighting sighting = batch->sightings[i];
        if (threads && !threads[sighting.thread])
            continue;
        sighting.thread = reader->job->per_thread ? sighting.thread : TRACE_NONE;
        sighting.frame = timed_path_of(reader, batch, sighting.thread, sighting.frame);
        vector_push(&reader->samples->sightings, sighting);
    }
    index_free(&reader->nodes);
    return true;
}

ORDERING(compare_moments, struct sample_moment,
         COMPARE(a->thread, b->thread) ?: COMPARE(a->time, b->time));

size_t sample_moment_at(const struct sample_tree *samples, uint32_t thread, uint64_t time)
{
    const struct sample_moment wanted = {.time = time, .thread = thread};
    return COUNT_LEADING(i, samples->moments.count,
                         compare_moments(&samples->moments.items[i], &wanted) < 0);
}

bool sample_tree_read(struct sample_tree *samples, const struct gather_job *job, bool inlined,
                      struct error *err)
{
    struct trace *trace = job->trace;
    struct reader reader = {samples, job, sample_filter_make(trace, job->filter), inlined,
                            .starts = xcalloc(trace->function_count, sizeof(bool))};
    for (size_t i = 0; i < trace->function_count; i++)
        reader.starts[i] = starts_threads(trace, &trace->functions[i]);
    bool ok = trace_read_samples(trace, take_batch, &reader, err);
    vector_sort(&samples->moments, compare_moments);
    sample_filter_free(&reader.filter);
    free(reader.starts);
    free(reader.in_startup);
    free(reader.chain.items);
    return ok;
}

void sample_tree_insert_callers(struct sample_tree *samples, const struct index *callers)
{
    struct call_tree old = samples->tree;
    samples->tree = (struct call_tree){0};
    SCOPED(free_pointer) uint32_t *moved = xcalloc(old.nodes.count, sizeof *moved);
    for (size_t i = 0; i < old.nodes.count; i++) {
        uint32_t place = place_of(&old.nodes.items[i], moved), caller = index_get(callers, i);
        if (caller != NO_INDEX)
            place = call_tree_add(&samples->tree, place, caller, FRAME_SAMPLED);
        moved[i] = call_tree_merge(&samples->tree, place, &old.nodes.items[i]);
    }
    call_tree_free(&old);
    map_free(&samples->indirect);
}

void sample_tree_free(struct sample_tree *samples)
{
    call_tree_free(&samples->tree);
    map_free(&samples->indirect);
    map_free(&samples->all_probed);
    free(samples->times.items);
    free(samples->sightings.items);
    call_tree_free(&samples->timed_paths);
    free(samples->moments.items);
}
