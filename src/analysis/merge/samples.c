// Adds up samples by thread and stack, with their lines. A timeline's are copied with their times.
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/merge/state.h"
#include "analysis/profile/sample_tree.h"
#include "analysis/walk/saturate.h"

enum { BATCH_SAMPLES = 1 << 16 };

struct batch {
    VECTOR(struct trace_stack_frame) frames;
    VECTOR(struct trace_sample) samples;
    VECTOR(struct trace_thread_time) times;
    VECTOR(struct trace_sighting) sightings;
    struct index placed; // by the merge's number for a frame
    VECTOR(uint32_t) chain;
};

static void batch_free(struct batch *batch)
{
    free(batch->frames.items);
    free(batch->samples.items);
    free(batch->times.items);
    free(batch->sightings.items);
    index_free(&batch->placed);
    free(batch->chain.items);
}

static void batch_write(struct batch *batch, struct trace_writer *writer,
                        struct trace_sampling sampling)
{
    trace_writer_samples(
        writer,
        &(struct trace_samples){sampling, batch->frames.items, batch->samples.items,
                                batch->times.items, batch->sightings.items, batch->frames.count,
                                batch->samples.count, batch->times.count, batch->sightings.count});
    batch->frames.count = batch->samples.count = batch->times.count = batch->sightings.count = 0;
    index_free(&batch->placed);
}

static uint64_t sample_key(const struct trace_sample *sample)
{
    return (uint64_t)sample->thread << 33 | (uint64_t)sample->in_probe << 32 | sample->frame;
}

static const char *keep_file(struct merge *merge, const char *file)
{
    if (!file)
        return NULL;
    uint64_t key = XXH3_64bits(file, strlen(file));
    if (!pointer_get(&merge->files, key))
        pointer_put(&merge->files, key, pool_string(&merge->strings, file));
    return pointer_get(&merge->files, key);
}

static uint32_t number_frame(struct merge *merge, struct trace_stack_frame frame)
{
    frame.file = keep_file(merge, frame.file);
    const uint64_t fields[] = {frame.parent, frame.function, (uintptr_t)frame.file, frame.line,
                               frame.kind};
    return vector_intern(&merge->frames, &merge->frame_at, XXH3_64bits(fields, sizeof fields),
                         frame);
}

static struct sample_set *set_for(struct merge *merge, const struct trace_sampling *sampling)
{
    for (size_t i = 0; i < merge->sample_sets.count; i++) {
        struct trace_sampling *known = &merge->sample_sets.items[i].sampling;
        if (known->period == sampling->period && known->has_kernel == sampling->has_kernel &&
            known->has_waits == sampling->has_waits && known->attached == sampling->attached) {
            accumulate(&known->lost, sampling->lost);
            return &merge->sample_sets.items[i];
        }
    }
    vector_push(&merge->sample_sets, (struct sample_set){.sampling = *sampling});
    return &merge->sample_sets.items[merge->sample_sets.count - 1];
}

static void add_up(struct merge *merge, struct batch *batch, const struct trace_sampling *sampling)
{
    struct sample_set *set = set_for(merge, sampling);
    SCOPED(free_pointer) uint32_t *frames = xcalloc(batch->frames.count, sizeof *frames);
    for (size_t i = 0; i < batch->frames.count; i++) {
        struct trace_stack_frame frame = batch->frames.items[i];
        frame.parent = frame.parent == TRACE_NONE ? TRACE_NONE : frames[frame.parent];
        frames[i] = number_frame(merge, frame);
    }
    for (size_t i = 0; i < batch->samples.count; i++) {
        struct trace_sample *sample = &batch->samples.items[i];
        sample->frame = sample->frame == TRACE_NONE ? TRACE_NONE : frames[sample->frame];
        map_add(&set->counts, sample_key(sample), sample->count);
    }
    for (size_t i = 0; i < batch->times.count; i++) {
        const struct trace_thread_time *time = &batch->times.items[i];
        vector_reserve(&set->times, (size_t)time->thread + 1);
        struct trace_thread_time *sum = &set->times.items[time->thread];
        sum->thread = time->thread;
        accumulate(&sum->elapsed, time->elapsed);
        accumulate(&sum->blocked, time->blocked);
        accumulate(&sum->preempted, time->preempted);
    }
    for (size_t i = 0; i < batch->sightings.count; i++) {
        const struct trace_sighting *one = &batch->sightings.items[i];
        uint32_t frame = one->frame == TRACE_NONE ? TRACE_NONE : frames[one->frame];
        map_add(&set->sighted, sighting_key(one->thread, frame, one->flags), one->time);
    }
}

struct reader {
    const struct merge_input *input;
    struct sample_filter filter;
};

static bool take_batch(void *context, const struct trace_samples *old)
{
    const struct reader *reader = context;
    const struct merge_input *input = reader->input;
    SCOPED(batch_free) struct batch batch = {0};
    for (size_t i = 0; i < old->frame_count; i++) {
        vector_push(&batch.frames, old->frames[i]);
        batch.frames.items[i].function = input->functions[old->frames[i].function];
    }
    for (size_t i = 0; i < old->sample_count; i++) {
        struct trace_sample sample = old->samples[i];
        if (!sample_filter_keeps(&reader->filter, &sample))
            continue;
        sample.thread = input->threads[sample.thread];
        sample.time += input->offset;
        vector_push(&batch.samples, sample);
    }
    for (size_t i = 0; i < old->time_count; i++) {
        vector_push(&batch.times, old->times[i]);
        batch.times.items[i].thread = input->threads[old->times[i].thread];
    }
    for (size_t i = 0; i < old->sighting_count; i++) {
        struct trace_sighting sighting = old->sightings[i];
        sighting.thread = input->threads[sighting.thread];
        vector_push(&batch.sightings, sighting);
    }
    if (input->merge->kind == MERGE_TIMELINE)
        batch_write(&batch, input->merge->writer, old->sampling);
    else
        add_up(input->merge, &batch, &old->sampling);
    return true;
}

bool merge_add_samples(struct merge_input *input, struct error *err)
{
    SCOPED(filter_free) struct filter everything = {0};
    if (!filter_init(&everything, input->trace, NULL, err))
        return false;
    struct reader reader = {input, sample_filter_make(input->trace, &everything)};
    bool ok = trace_read_samples(input->trace, take_batch, &reader, err);
    sample_filter_free(&reader.filter);
    return ok;
}

// Copies one of the merge's frames into the batch, after its callers.
static uint32_t place_frame(struct batch *batch, const struct merge *merge, uint32_t frame)
{
    uint32_t place = TRACE_NONE;
    for (; frame != TRACE_NONE && (place = index_get(&batch->placed, frame)) == NO_INDEX;
         frame = merge->frames.items[frame].parent)
        vector_push(&batch->chain, frame);
    while (batch->chain.count) {
        frame = batch->chain.items[--batch->chain.count];
        vector_push(&batch->frames, merge->frames.items[frame]);
        batch->frames.items[batch->frames.count - 1].parent = place;
        index_put(&batch->placed, frame, place = (uint32_t)batch->frames.count - 1);
    }
    return place;
}

static void write_set(const struct merge *merge, const struct sample_set *set)
{
    SCOPED(batch_free) struct batch batch = {0};
    struct trace_sampling sampling = set->sampling;
    for (size_t i = 0; !merge_has_path_waits(merge) && i < set->times.capacity; i++)
        if (set->times.items[i].elapsed)
            vector_push(&batch.times, set->times.items[i]);
    for (size_t i = 0; batch.times.count && i < set->sighted.capacity; i++) {
        const struct map_entry *seen = &set->sighted.entries[i];
        struct trace_sighting sighting = sighting_from_key(seen->key, seen->value);
        if (!sighting.time)
            continue;
        sighting.frame = place_frame(&batch, merge, sighting.frame);
        vector_push(&batch.sightings, sighting);
    }
    for (size_t i = 0; i < set->counts.capacity; i++) {
        uint64_t key = set->counts.entries[i].key;
        for (uint64_t left = set->counts.entries[i].value; left;) {
            struct trace_sample sample = {.thread = (uint32_t)(key >> 33),
                                          .frame = place_frame(&batch, merge, (uint32_t)key),
                                          .count = (uint32_t)MIN(left, (uint64_t)UINT32_MAX),
                                          .in_probe = key >> 32 & 1};
            left -= sample.count;
            vector_push(&batch.samples, sample);
        }
        if (batch.samples.count >= BATCH_SAMPLES) {
            batch_write(&batch, merge->writer, sampling);
            sampling.lost = 0;
        }
    }
    batch_write(&batch, merge->writer, sampling);
}

void merge_write_samples(const struct merge *merge)
{
    for (size_t i = 0; i < merge->sample_sets.count; i++)
        write_set(merge, &merge->sample_sets.items[i]);
}
