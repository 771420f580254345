// Writes the sampler's batches: finds each thread's row, and each point's functions and lines.
#include "record/kernel/batch.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "symbols/code.h"
#include "symbols/names.h"

// The two clocks agree to well within this.
enum { CLOCK_SLACK_NS = 20000 };

// One of the frames that a point stands for.
struct point_frame {
    struct trace_stack_frame frame;
    bool is_last;
};

struct conversion {
    struct sampler *sampler;
    struct index first_frame; // by point: where its frames begin in `of_points`
    VECTOR(struct point_frame) of_points;
    VECTOR(struct trace_stack_frame) frames;
    VECTOR(struct trace_sample) samples;
    VECTOR(struct trace_thread_time) times;
    VECTOR(struct trace_sighting) sightings;
};

static uint64_t tick_at(const struct sampler *sampler, uint64_t ns)
{
    return timebase_tick_at(sampler->timebase, ns);
}

// A tid may have been used again, and an exec keeps it, so the time decides.
static void take_collectors_row(const struct sampler *sampler, struct sampled_thread *thread)
{
    uint64_t born = thread->born ? tick_at(sampler, thread->born - CLOCK_SLACK_NS) : 0;
    uint64_t died = thread->died ? tick_at(sampler, thread->died) : UINT64_MAX;
    for (uint32_t at = index_get(&sampler->numbering_at, thread->tid); at != NO_INDEX;) {
        const struct numbering *numbering = &sampler->numberings.items[at];
        if (numbering->time >= born && numbering->time <= died) {
            thread->number = numbering->number;
            thread->process = numbering->process;
            thread->is_untraced = false;
            return;
        }
        at = numbering->earlier;
    }
}

static uint32_t process_of(struct sampler *sampler, const struct sampled_thread *thread)
{
    uint32_t process = index_get(&sampler->untraced_processes, thread->pid);
    if (process != NO_INDEX)
        return process;
    const struct sampled_thread *leader = pointer_get(&sampler->living, thread->pid);
    struct trace_process row = {.pid = thread->pid,
                                .parent_pid = thread->parent_pid,
                                .name = leader && !thread->died ? leader->name : thread->name,
                                .wait_status = -1};
    return trace_writer_add_process(sampler->collector->writer, &row);
}

static uint64_t end_of(const struct sampler *sampler, const struct sampled_thread *thread)
{
    return thread->died ? thread->died : sampler->drained;
}

static struct trace_thread row_of(const struct sampler *sampler,
                                  const struct sampled_thread *thread)
{
    return (struct trace_thread){.process = thread->process,
                                 .tid = thread->tid,
                                 .name = thread->name,
                                 .start = tick_at(sampler, MAX(thread->born, sampler->started)),
                                 .end = tick_at(sampler, end_of(sampler, thread))};
}

// The kernel withholds the samples that fall inside it from most users. A timed call keeps that
// time anyway, but a thread that has none would lose it. Its running time tells how many there
// were.
static void add_withheld_samples(struct sampler *sampler, struct sampled_thread *thread)
{
    struct rings_status status = rings_status(sampler->rings);
    if (status.samples_kernel || status.lost_samples || status.lost_records ||
        !sampler->options.switches || sampler->collector->config.mode != ARENA_PROFILE ||
        (thread->number != TRACE_NONE && !thread->is_untraced))
        return;
    uint64_t end = end_of(sampler, thread), period = sampler->current.period;
    sampled_thread_settle(thread, end);
    // Up to a period of the usual rate passes after a thread's last sample.
    uint64_t explained = thread->since + thread->blocked + thread->preempted + thread->sampled +
                         NS_PER_SECOND / sampler->options.sample_rate;
    if (end >= explained + period)
        sampler_add(sampler, thread, batch_node(&sampler->current, TRACE_NONE, POINT_KERNEL),
                    (uint32_t)MIN((end - explained) / period, (uint64_t)INT32_MAX), 0);
}

// A thread that made no traced call gets a row of its own if it was sampled. Beside traced
// threads, the few samples of a shell that only starts them do not earn it one.
static void number_threads(struct sampler *sampler)
{
    struct collector *collector = sampler->collector;
    for (size_t i = 0; i < sampler->threads.count; i++)
        take_collectors_row(sampler, sampler->threads.items[i]);
    sampler->numberings.count = 0;
    index_free(&sampler->numbering_at);
    for (size_t i = 0; i < sampler->threads.count; i++)
        add_withheld_samples(sampler, sampler->threads.items[i]);

    uint64_t untraced = 0;
    const struct batch *batches[] = {&sampler->previous, &sampler->current};
    for (size_t b = 0; b < COUNT_OF(batches); b++)
        for (size_t i = 0; i < batches[b]->samples.count; i++)
            if (batches[b]->samples.items[i].thread->number == TRACE_NONE)
                untraced += batches[b]->samples.items[i].count;
    bool wanted = (collector->catalog.tokens.count ? untraced : sampler->count) *
                      rings_status(sampler->rings).sample_period >=
                  TRACE_LEAST_SAMPLED_NS;

    // Threads are in the order of their births, so a process's first thread comes first.
    for (size_t i = 0; i < sampler->threads.count; i++) {
        struct sampled_thread *thread = sampler->threads.items[i];
        if (thread->born && thread->pid == thread->tid && thread->number == TRACE_NONE)
            index_put(&sampler->untraced_processes, thread->pid, NO_INDEX);
        if (wanted && thread->has_samples && thread->number == TRACE_NONE) {
            thread->process = process_of(sampler, thread);
            thread->is_untraced = true;
        }
        if (thread->process != TRACE_NONE)
            index_put(&sampler->untraced_processes, thread->pid, thread->process);
        struct trace_thread row = row_of(sampler, thread);
        if (thread->is_untraced && thread->number == TRACE_NONE)
            thread->number = trace_writer_add_thread(collector->writer, &row);
        else if (thread->is_untraced)
            trace_writer_set_thread(collector->writer, thread->number, &row);
    }
}

static uint32_t named_function(struct sampler *sampler, const char *name)
{
    return collector_named_function(sampler->collector, name, "");
}

static uint32_t add_function(struct sampler *sampler, struct catalog_file *file, uint64_t key,
                             struct trace_function function)
{
    function.object = catalog_object(file, sampler->collector->writer);
    uint32_t number = trace_writer_add_function(sampler->collector->writer, &function);
    index_put(&sampler->functions, key, number);
    return number;
}

static uint32_t function_at(struct sampler *sampler, struct catalog_file *file, uint64_t start)
{
    uint32_t id = binary_id_at(file->binary, start);
    if (id) {
        catalog_note_run(file, id, SEEN_IN_SAMPLE);
        return catalog_function(file, id, sampler->collector->writer);
    }
    uint64_t key = XXH3_64bits_withSeed(&start, sizeof start, (uintptr_t)file);
    uint32_t known = index_get(&sampler->functions, key);
    return known != NO_INDEX
               ? known
               : add_function(sampler, file, key, binary_function_at(file->binary, start));
}

// All inlined copies of a function within one object are one function, with no address.
static uint32_t inlined_function(struct sampler *sampler, struct catalog_file *file,
                                 const struct source_scope *scope)
{
    const char *source = scope->declared_file ? scope->declared_file : "";
    uint64_t key = XXH3_64bits_withSeed(source, strlen(source), (uintptr_t)file);
    key = XXH3_64bits_withSeed(scope->symbol, strlen(scope->symbol), key);
    uint32_t known = index_get(&sampler->functions, key);
    if (known != NO_INDEX)
        return known;
    SCOPED(free_pointer) char *name = name_demangle(scope->symbol);
    return add_function(sampler, file, key,
                        (struct trace_function){.name = name,
                                                .symbol = scope->symbol,
                                                .file = scope->declared_file,
                                                .line = scope->declared_line,
                                                .unit = TRACE_INLINED_UNIT});
}

static void add_frame(struct conversion *conversion, struct trace_stack_frame frame, bool is_last)
{
    vector_push(&conversion->of_points, (struct point_frame){frame, is_last});
}

static void describe_point(struct conversion *conversion, uint32_t number)
{
    struct sampler *sampler = conversion->sampler;
    if (number >= POINT_CUT) {
        bool cut = number == POINT_CUT;
        uint32_t function = named_function(sampler, cut ? "(unknown callers)" : "(kernel)");
        add_frame(conversion,
                  (struct trace_stack_frame){.function = function,
                                             .kind = cut ? STACK_CUT : STACK_KERNEL},
                  true);
        return;
    }
    const struct code_point *point = sampler->spaces.points.items[number];
    struct catalog_file *file = point->file->entry;
    if (!file) {
        const char *path = point->file->path;
        SCOPED(free_pointer)
        char *name = xasprintf("(%s)", *path ? path_base(path) : "generated code");
        add_frame(conversion, (struct trace_stack_frame){.function = named_function(sampler, name)},
                  true);
        return;
    }
    if (!point->file->is_program && !file->id_count)
        binary_skip_system_lines(file->binary);
    struct source_scope scopes[MAX_SCOPES];
    size_t count = binary_scopes_at(file->binary, point->address, scopes);
    for (size_t i = 0; i < count; i++) {
        struct trace_stack_frame frame = {
            .file = scopes[i].file, .line = scopes[i].line, .kind = i ? STACK_INLINED : STACK_CALL};
        frame.function = i ? inlined_function(sampler, file, &scopes[i])
                           : function_at(sampler, file, point->function);
        add_frame(conversion, frame, i + 1 == count);
    }
}

// Appends a point's frames beneath `parent`, and returns the last.
static uint32_t expand(struct conversion *conversion, uint32_t parent, uint32_t point)
{
    uint32_t at = index_intern(&conversion->first_frame, point, conversion->of_points.count);
    if (at == conversion->of_points.count)
        describe_point(conversion, point);
    do {
        vector_push(&conversion->frames, conversion->of_points.items[at].frame);
        conversion->frames.items[conversion->frames.count - 1].parent = parent;
        parent = (uint32_t)conversion->frames.count - 1;
    } while (!conversion->of_points.items[at++].is_last);
    return parent;
}

static bool is_indirect(const struct sampler *sampler, const struct stack_node *nodes, size_t i)
{
    uint32_t parent = nodes[i].parent;
    if (parent == TRACE_NONE || nodes[i].point >= POINT_CUT || nodes[parent].point >= POINT_CUT)
        return false;
    return !sampler->spaces.points.items[nodes[parent].point]->named;
}

static void convert(struct conversion *conversion, const struct batch *batch)
{
    const struct stack_node *nodes = batch->nodes.items;
    SCOPED(free_pointer) bool *used = xcalloc(batch->nodes.count, sizeof *used);
    SCOPED(free_pointer) uint32_t *frames = xcalloc(batch->nodes.count, sizeof *frames);
    for (size_t i = 0; i < batch->samples.count; i++)
        used[batch->samples.items[i].node] |= batch->samples.items[i].thread->number != TRACE_NONE;
    for (size_t i = batch->nodes.count; i--;)
        if (nodes[i].parent != TRACE_NONE)
            used[nodes[i].parent] |= used[i];
    for (size_t i = 0; i < batch->nodes.count; i++) {
        frames[i] = nodes[i].parent == TRACE_NONE ? TRACE_NONE : frames[nodes[i].parent];
        if (!used[i] || nodes[i].point == POINT_PROBE)
            continue;
        size_t first = conversion->frames.count;
        frames[i] = expand(conversion, frames[i], nodes[i].point);
        if (is_indirect(conversion->sampler, nodes, i))
            conversion->frames.items[first].kind = STACK_INDIRECT;
    }
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct batch_sample *sample = &batch->samples.items[i];
        if (sample->thread->number != TRACE_NONE)
            vector_push(
                &conversion->samples,
                (struct trace_sample){.thread = sample->thread->number,
                                      .frame = frames[sample->node],
                                      .time = sample->time,
                                      .count = sample->count,
                                      .in_probe = nodes[sample->node].point == POINT_PROBE});
    }
}

static void take_times(struct conversion *conversion, struct sampled_thread *thread)
{
    uint64_t now = end_of(conversion->sampler, thread);
    sampled_thread_settle(thread, now);
    if (thread->number != TRACE_NONE && now > thread->since &&
        conversion->sampler->options.switches)
        vector_push(&conversion->times,
                    (struct trace_thread_time){thread->number, now - thread->since, thread->blocked,
                                               thread->preempted});
    for (size_t i = 0; thread->number != TRACE_NONE && i < thread->sighted.capacity; i++) {
        const struct map_entry *seen = &thread->sighted.entries[i];
        struct trace_sighting sighting = sighting_from_key(seen->key, seen->value);
        sighting.thread = thread->number;
        if (sighting.time)
            vector_push(&conversion->sightings, sighting);
    }
    map_free(&thread->sighted);
    thread->since = now;
    thread->blocked = thread->preempted = thread->sampled = 0;
}

static void write_batch(struct conversion *conversion, const struct batch *batch)
{
    struct sampler *sampler = conversion->sampler;
    convert(conversion, batch);
    struct rings_status status = rings_status(sampler->rings);
    uint64_t lost = status.lost_samples - MIN(status.lost_samples, sampler->written_losses);
    sampler->written_losses += lost;
    struct trace_samples samples = {.sampling = {.period = batch->period,
                                                 .lost = lost,
                                                 .has_kernel = status.samples_kernel,
                                                 .has_waits = sampler->options.switches,
                                                 .attached = sampler->options.running},
                                    .frames = conversion->frames.items,
                                    .frame_count = conversion->frames.count,
                                    .samples = conversion->samples.items,
                                    .sample_count = conversion->samples.count,
                                    .times = conversion->times.items,
                                    .time_count = conversion->times.count,
                                    .sightings = conversion->sightings.items,
                                    .sighting_count = conversion->sightings.count};
    trace_writer_samples(sampler->collector->writer, &samples);
    conversion->frames.count = conversion->samples.count = 0;
}

void batches_write(struct sampler *sampler)
{
    struct conversion conversion = {.sampler = sampler};
    number_threads(sampler);
    if (sampler->previous.samples.count)
        write_batch(&conversion, &sampler->previous);
    // These frames come first, and so keep the numbers by which sightings know them.
    for (size_t i = 0; i < sampler->timed_paths.count; i++)
        vector_push(&conversion.frames, sampler->timed_paths.items[i]);
    for (size_t i = 0; i < sampler->threads.count; i++)
        take_times(&conversion, sampler->threads.items[i]);
    write_batch(&conversion, &sampler->current);
    index_free(&conversion.first_frame);
    free(conversion.of_points.items);
    free(conversion.frames.items);
    free(conversion.samples.items);
    free(conversion.times.items);
    free(conversion.sightings.items);
}
