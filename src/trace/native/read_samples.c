// Decodes batches of samples.
#include <xxhash.h>

#include "trace/native/input.h"

enum { LEAST_ITEM_SIZE = 4, MAX_PERIOD = 1000000000 };

struct batch_reader {
    struct native *native;
    VECTOR(const char *) files;
    VECTOR(struct trace_stack_frame) frames;
    VECTOR(struct trace_sample) samples;
    VECTOR(struct trace_thread_time) times;
    VECTOR(struct trace_sighting) sightings;
    struct chunk_buffers buffers;
};

static void reader_free(struct batch_reader *reader)
{
    free((void *)reader->files.items);
    free(reader->frames.items);
    free(reader->samples.items);
    free(reader->times.items);
    free(reader->sightings.items);
    chunk_buffers_free(&reader->buffers);
}

void sample_batch_list(struct native *native, const struct chunk *chunk, struct cursor *directory)
{
    struct trace_sampling one = {.period = cursor_bounded(directory, MAX_PERIOD)};
    one.count = cursor_bounded(directory, UINT64_MAX >> 8);
    one.lost = cursor_bounded(directory, UINT64_MAX >> 8);
    uint64_t flags = cursor_varint(directory);
    if (!one.period) {
        cursor_fail(directory);
        return;
    }
    one.has_kernel = flags & SAMPLING_KERNEL;
    one.has_waits = flags & SAMPLING_WAITS;
    one.attached = flags & SAMPLING_ATTACHED;
    vector_push(&native->batches,
                (struct sample_batch){(size_t)(chunk - native->chunks.items), one});
    struct trace_sampling *all = &native->trace->sampling;
    all->has_kernel = one.has_kernel && (all->has_kernel || !all->period);
    all->has_waits = one.has_waits && (all->has_waits || !all->period);
    all->attached |= one.attached;
    all->period = MAX(all->period, one.period);
    all->count += one.count;
    all->lost += one.lost;
}

static uint32_t get_index(struct cursor *cursor, uint64_t value, size_t count)
{
    if (value >= count)
        cursor_fail(cursor);
    return (uint32_t)value;
}

// Each name is kept once, however many batches repeat it, so equal files are equal pointers.
static void read_files(struct batch_reader *reader, struct cursor *cursor)
{
    struct native *native = reader->native;
    vector_push(&reader->files, NULL);
    for (size_t left = cursor_count(cursor, 1); left && !cursor->failed; left--) {
        size_t size = cursor_bounded(cursor, MAX_TEXT_SIZE + 1);
        const char *text = (const char *)cursor_take(cursor, size ? --size : 0);
        if (!text)
            return;
        uint64_t key = XXH3_64bits(text, size);
        if (!pointer_get(&native->source_files, key))
            pointer_put(&native->source_files, key, trace_own_text(native->trace, text, size));
        vector_push(&reader->files, pointer_get(&native->source_files, key));
    }
}

static void read_frames(struct batch_reader *reader, struct cursor *cursor)
{
    size_t count = cursor_count(cursor, LEAST_ITEM_SIZE);
    for (size_t i = 0; i < count && !cursor->failed; i++) {
        uint64_t distance = cursor_bounded(cursor, i), word = cursor_varint(cursor);
        struct trace_stack_frame frame = {
            .parent = distance ? (uint32_t)(i - distance) : TRACE_NONE,
            .function =
                get_index(cursor, word >> STACK_KIND_BITS, reader->native->trace->function_count),
            .kind = get_index(cursor, word & ((1 << STACK_KIND_BITS) - 1), STACK_INDIRECT + 1)};
        frame.file = reader->files.items[cursor_bounded(cursor, reader->files.count - 1)];
        frame.line = (uint32_t)cursor_bounded(cursor, UINT32_MAX);
        vector_push(&reader->frames, frame);
    }
}

static void read_samples(struct batch_reader *reader, struct cursor *cursor)
{
    size_t threads = reader->native->trace->thread_count;
    uint64_t frame = 0, time = 0;
    for (size_t left = cursor_count(cursor, LEAST_ITEM_SIZE); left && !cursor->failed; left--) {
        struct trace_sample sample = {.thread = get_index(cursor, cursor_varint(cursor), threads)};
        frame += zigzag_decode(cursor_varint(cursor));
        time += zigzag_decode(cursor_varint(cursor));
        uint64_t word = cursor_bounded(cursor, (uint64_t)UINT32_MAX << 1 | 1);
        sample.frame = get_index(cursor, frame, reader->frames.count + 1) - 1;
        sample.time = ticks_to_ns(reader->native, time);
        sample.count = (uint32_t)(word >> 1);
        sample.in_probe = word & 1 || !frame;
        vector_push(&reader->samples, sample);
    }
    for (size_t left = cursor_count(cursor, LEAST_ITEM_SIZE); left && !cursor->failed; left--) {
        struct trace_thread_time stretch = {get_index(cursor, cursor_varint(cursor), threads),
                                            .elapsed = 0};
        stretch.elapsed = cursor_varint(cursor);
        stretch.blocked = cursor_varint(cursor);
        stretch.preempted = cursor_varint(cursor);
        vector_push(&reader->times, stretch);
    }
}

// A block may end before this list.
static void read_sightings(struct batch_reader *reader, struct cursor *cursor)
{
    const struct trace *trace = reader->native->trace;
    reader->sightings.count = 0;
    size_t left = cursor_left(cursor) ? cursor_count(cursor, LEAST_ITEM_SIZE) : 0;
    for (; left && !cursor->failed; left--) {
        struct trace_sighting sighting = {
            .thread = get_index(cursor, cursor_varint(cursor), trace->thread_count)};
        sighting.frame = (uint32_t)cursor_bounded(cursor, reader->frames.count) - 1;
        sighting.flags = (uint8_t)cursor_bounded(cursor, SIGHTING_KINDS - 1);
        sighting.time = cursor_varint(cursor);
        vector_push(&reader->sightings, sighting);
    }
}

static bool read_batch(struct batch_reader *reader)
{
    struct cursor cursor = cursor_make(reader->buffers.raw.data, reader->buffers.raw.size);
    reader->files.count = reader->frames.count = reader->samples.count = reader->times.count = 0;
    read_files(reader, &cursor);
    read_frames(reader, &cursor);
    read_samples(reader, &cursor);
    read_sightings(reader, &cursor);
    return !cursor.failed;
}

bool trace_read_samples(struct trace *trace, trace_samples_visitor *visit, void *context,
                        struct error *err)
{
    struct native *native = trace->native;
    SCOPED(reader_free) struct batch_reader reader = {.native = native};
    for (size_t i = 0; i < native->batches.count; i++) {
        struct chunk *chunk = &native->chunks.items[native->batches.items[i].chunk];
        enum read_result result = chunk_read_body(native, chunk, &reader.buffers, err);
        if (result == READ_FAILED)
            return false;
        if (result != READ_OK)
            continue;
        if (!chunk_unpack(&reader.buffers) || !read_batch(&reader)) {
            chunk_condemn(native, chunk);
            continue;
        }
        struct trace_samples batch = {native->batches.items[i].sampling,
                                      reader.frames.items,
                                      reader.samples.items,
                                      reader.times.items,
                                      reader.sightings.items,
                                      reader.frames.count,
                                      reader.samples.count,
                                      reader.times.count,
                                      reader.sightings.count};
        if (!visit(context, &batch))
            break;
    }
    return true;
}
