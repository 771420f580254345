#include "analysis/compare/merge.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/compare/cost_mean.h"
#include "analysis/compare/identity.h"
#include "analysis/profile/profile.h"
#include "analysis/walk/saturate.h"
#include "base/memory.h"
#include "base/pool.h"
#include "trace/writer.h"

// One thread's stretch of the merge's nodes and buckets.
struct tree_span {
    uint32_t thread;
    size_t first_node, node_count, first_bucket, bucket_count;
};

struct merge {
    bool counts_only;
    const char *first_path; // NULL until a recording was added
    bool has_calibrated, has_uncalibrated;
    struct trace_header header;
    uint64_t duration;
    struct trace_losses losses;
    struct cost_mean costs;
    struct pool strings;
    VECTOR(struct trace_object) objects;
    VECTOR(struct trace_function) functions;
    VECTOR(struct trace_process) processes;
    VECTOR(struct trace_thread) threads;
    VECTOR(struct trace_demotion) demotions;
    VECTOR(struct trace_count) counts;
    VECTOR(struct trace_mute) mutes;
    VECTOR(struct trace_node) nodes;
    VECTOR(struct trace_bucket) buckets;
    VECTOR(struct tree_span) trees;
    VECTOR(const char *) notes;
    VECTOR(struct trace_omission) omissions;
};

struct merge *merge_new(bool counts_only)
{
    struct merge *merge = xcalloc(1, sizeof *merge);
    merge->counts_only = counts_only;
    merge->header.ticks_per_second = 1000000000;
    return merge;
}

void merge_free(struct merge **address)
{
    struct merge *merge = *address;
    if (!merge)
        return;
    pool_free(&merge->strings);
    free(merge->objects.items);
    free(merge->functions.items);
    free(merge->processes.items);
    free(merge->threads.items);
    free(merge->demotions.items);
    free(merge->counts.items);
    free(merge->mutes.items);
    free(merge->nodes.items);
    free(merge->buckets.items);
    free(merge->trees.items);
    free((void *)merge->notes.items);
    free(merge->omissions.items);
    free(merge);
    *address = NULL;
}

static void add_note(struct merge *merge, const char *text)
{
    for (size_t i = 0; i < merge->notes.count; i++)
        if (strcmp(merge->notes.items[i], text) == 0)
            return;
    vector_push(&merge->notes, pool_string(&merge->strings, text));
}

static void add_omission(struct merge *merge, const struct trace_omission *omission)
{
    for (size_t i = 0; i < merge->omissions.count; i++)
        if (strcmp(merge->omissions.items[i].what, omission->what) == 0 &&
            strcmp(merge->omissions.items[i].why, omission->why) == 0)
            return;
    vector_push(&merge->omissions,
                (struct trace_omission){pool_string(&merge->strings, omission->what),
                                        pool_string(&merge->strings, omission->why)});
}

static void agree(struct merge *merge, const char **common, const char *text)
{
    if (!*common)
        *common = pool_string(&merge->strings, text);
    else if (strcmp(*common, text) != 0)
        *common = "(various)";
}

static void add_header(struct merge *merge, const struct trace *trace)
{
    struct trace_header *header = &merge->header;
    agree(merge, &header->command, trace->command);
    agree(merge, &header->host, trace->host);
    agree(merge, &header->architecture, trace->architecture);
    agree(merge, &header->options, trace->options);
    agree(merge, &header->clock, trace->clock);
    if (trace->started_unix_ns &&
        (!header->started_unix_ns || trace->started_unix_ns < header->started_unix_ns))
        header->started_unix_ns = trace->started_unix_ns;
    header->runs = (uint32_t)MIN((uint64_t)header->runs + trace->runs, (uint64_t)UINT32_MAX);
    accumulate(&merge->duration, trace->duration);
    accumulate(&merge->losses.lost_events, trace->losses.lost_events);
    accumulate(&merge->losses.overwritten_events, trace->losses.overwritten_events);
    accumulate(&merge->losses.filtered_calls, trace->losses.filtered_calls);
    accumulate(&merge->losses.stalls, trace->losses.stalls);
    accumulate(&merge->losses.stall_ns, trace->losses.stall_ns);
    merge->losses.longest_stall_ns =
        MAX(merge->losses.longest_stall_ns, trace->losses.longest_stall_ns);
    merge->losses.skipped_functions =
        MAX(merge->losses.skipped_functions, trace->losses.skipped_functions);
    for (size_t i = 0; i < trace->warning_count; i++)
        if (trace->omissions[i].what)
            add_omission(merge, &trace->omissions[i]);
        else
            add_note(merge, trace->warnings[i]);
}

static void add_costs(struct merge *merge, const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    if (merge->header.mode == MODE_COUNT || !profile->calls)
        return;
    cost_mean_add(&merge->costs, &trace->calibration, profile->calls);
    *(trace->calibration.count ? &merge->has_calibrated : &merge->has_uncalibrated) = true;
    if (merge->has_calibrated && merge->has_uncalibrated)
        add_note(merge, "some of the merged recordings did not measure the probes' cost, so only "
                        "--raw times are exact sums");
}

static uint32_t add_object(struct merge *merge, const struct trace_object *object)
{
    for (uint32_t i = 0; i < merge->objects.count; i++)
        if (strcmp(merge->objects.items[i].path, object->path) == 0 &&
            strcmp(merge->objects.items[i].build_id, object->build_id) == 0)
            return i;
    vector_push(&merge->objects,
                (struct trace_object){pool_string(&merge->strings, object->path),
                                      pool_string(&merge->strings, object->build_id)});
    return (uint32_t)merge->objects.count - 1;
}

// Returns the merge's number for each of the trace's functions. The caller frees the array.
static uint32_t *add_functions(struct merge *merge, const struct trace *trace)
{
    SCOPED(free_pointer) uint32_t *objects = xcalloc(trace->object_count, sizeof *objects);
    for (size_t i = 0; i < trace->object_count; i++)
        objects[i] = add_object(merge, &trace->objects[i]);
    struct catalog known = {merge->functions.items, merge->objects.items, merge->functions.count,
                            merge->objects.count};
    struct catalog added = catalog_of(trace);
    uint32_t *numbers = identity_match(&known, &added);
    for (size_t i = 0; i < trace->function_count; i++) {
        if (numbers[i] != TRACE_NONE)
            continue;
        struct trace_function row = trace->functions[i];
        row.name = pool_string(&merge->strings, row.name);
        row.symbol = pool_string(&merge->strings, row.symbol);
        row.file = pool_string(&merge->strings, row.file);
        row.unit = pool_string(&merge->strings, row.unit);
        row.object = row.object < trace->object_count ? objects[row.object] : TRACE_NONE;
        numbers[i] = (uint32_t)merge->functions.count;
        vector_push(&merge->functions, row);
    }
    return numbers;
}

static void add_threads(struct merge *merge, const struct trace *trace, const uint32_t *functions)
{
    uint32_t first_process = (uint32_t)merge->processes.count;
    uint32_t first_thread = (uint32_t)merge->threads.count;
    for (size_t i = 0; i < trace->process_count; i++) {
        struct trace_process row = trace->processes[i];
        row.name = pool_string(&merge->strings, row.name);
        vector_push(&merge->processes, row);
    }
    for (size_t i = 0; i < trace->thread_count; i++) {
        struct trace_thread row = trace->threads[i];
        row.name = pool_string(&merge->strings, row.name);
        row.process += first_process;
        vector_push(&merge->threads, row);
    }
    for (size_t i = 0; i < trace->demotion_count; i++) {
        const struct trace_demotion *row = &trace->demotions[i];
        vector_push(&merge->demotions,
                    (struct trace_demotion){functions[row->function], first_process + row->process,
                                            row->time});
    }
    // Counts cover the whole run, so they do not add up with what is left of a flight ring.
    for (size_t i = 0; i < trace->count_count && !trace->losses.overwritten_events; i++) {
        const struct trace_count *row = &trace->counts[i];
        vector_push(&merge->counts, (struct trace_count){functions[row->function],
                                                         first_thread + row->thread, row->calls});
    }
    for (size_t i = 0; i < trace->mute_count; i++) {
        const struct trace_mute *mute = &trace->mutes[i];
        vector_push(&merge->mutes, (struct trace_mute){functions[mute->function],
                                                       first_process + mute->process, mute->time});
    }
}

// A per-thread profile has its nodes, and so its rows, thread by thread.
static void add_trees(struct merge *merge, const struct profile *profile, const uint32_t *functions,
                      uint32_t first_thread)
{
    bool timed = merge->header.mode != MODE_COUNT;
    for (size_t at = 0, row = 0; at < profile->node_count;) {
        uint32_t thread = profile->nodes[at].thread;
        struct tree_span span = {first_thread + thread, .first_node = merge->nodes.count,
                                 .first_bucket = merge->buckets.count};
        for (uint32_t first = (uint32_t)at;
             at < profile->node_count && profile->nodes[at].thread == thread; at++) {
            const struct profile_node *node = &profile->nodes[at];
            vector_push(
                &merge->nodes,
                (struct trace_node){
                    .parent = node->parent == TRACE_NONE ? TRACE_NONE : node->parent - first,
                    .function = functions[node->function],
                    .calls = node->calls,
                    .total = timed ? node->raw_total : 0,
                    .max = timed ? node->raw_max : 0,
                    .unfinished = node->unfinished,
                });
        }
        for (; timed && row < profile->function_count && profile->functions[row].thread == thread;
             row++) {
            const struct profile_function *function = &profile->functions[row];
            for (size_t i = 0; i < function->bucket_count; i++) {
                struct trace_bucket bucket = function->buckets[i];
                bucket.function = functions[bucket.function];
                vector_push(&merge->buckets, bucket);
            }
        }
        span.node_count = merge->nodes.count - span.first_node;
        span.bucket_count = merge->buckets.count - span.first_bucket;
        vector_push(&merge->trees, span);
    }
}

bool merge_add(struct merge *merge, struct trace *trace, struct error *err)
{
    enum trace_mode mode =
        merge->counts_only || trace->mode == MODE_COUNT ? MODE_COUNT : MODE_PROFILE;
    if (!merge->first_path) {
        merge->first_path = pool_string(&merge->strings, trace->path);
        merge->header.mode = mode;
    } else if (mode != merge->header.mode) {
        return error_set(err, ERR_DATA,
                         "%s has times and %s, recorded in count mode, has none; --counts merges "
                         "their calls alone",
                         mode == MODE_COUNT ? merge->first_path : trace->path,
                         mode == MODE_COUNT ? trace->path : merge->first_path);
    }
    const struct profile_options options = {.raw = true, .per_thread = true};
    SCOPED(profile_free) struct profile *profile = profile_build(trace, &options, err);
    if (!profile)
        return false;
    SCOPED(free_pointer) uint32_t *functions = add_functions(merge, trace);
    add_trees(merge, profile, functions, (uint32_t)merge->threads.count);
    add_threads(merge, trace, functions);
    add_header(merge, trace);
    add_costs(merge, profile);
    return true;
}

bool merge_write(const struct merge *merge, int fd, const char *path, struct error *err)
{
    struct trace_writer *writer = trace_writer_new(fd, path, &merge->header);
    for (size_t i = 0; i < merge->objects.count; i++)
        trace_writer_add_object(writer, &merge->objects.items[i]);
    for (size_t i = 0; i < merge->functions.count; i++)
        trace_writer_add_function(writer, &merge->functions.items[i]);
    for (size_t i = 0; i < merge->processes.count; i++)
        trace_writer_add_process(writer, &merge->processes.items[i]);
    for (size_t i = 0; i < merge->threads.count; i++)
        trace_writer_add_thread(writer, &merge->threads.items[i]);
    for (size_t i = 0; i < merge->demotions.count; i++)
        trace_writer_demotion(writer, &merge->demotions.items[i]);
    for (size_t i = 0; i < merge->counts.count; i++)
        trace_writer_count(writer, &merge->counts.items[i]);
    for (size_t i = 0; i < merge->mutes.count; i++)
        trace_writer_mute(writer, &merge->mutes.items[i]);
    for (size_t i = 0; i < merge->notes.count; i++)
        trace_writer_note(writer, merge->notes.items[i]);
    for (size_t i = 0; i < merge->omissions.count; i++)
        trace_writer_missing(writer, merge->omissions.items[i].what, "%s",
                             merge->omissions.items[i].why);
    for (size_t i = 0; i < merge->trees.count; i++) {
        const struct tree_span *span = &merge->trees.items[i];
        trace_writer_tree(writer,
                          &(struct trace_tree){
                              span->thread, merge->nodes.items + span->first_node, span->node_count,
                              span->bucket_count ? merge->buckets.items + span->first_bucket : NULL,
                              span->bucket_count});
    }
    struct trace_calibration calibration = cost_mean_result(&merge->costs);
    trace_writer_calibration(writer, &calibration);
    trace_writer_losses(writer, &merge->losses);
    return trace_writer_finish(writer, merge->duration, err);
}
