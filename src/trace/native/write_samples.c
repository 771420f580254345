// Encodes a batch of samples as one chunk.
#include "base/index.h"
#include "trace/native/output.h"

// Frames name their files by number. Equal names are nearly always one string.
static void put_frames(struct bytes *out, const struct trace_samples *batch)
{
    SCOPED(index_free) struct index files = {0};
    SCOPED(bytes_free) struct bytes frames = {0}, names = {0};
    for (size_t i = 0; i < batch->frame_count; i++) {
        const struct trace_stack_frame *frame = &batch->frames[i];
        size_t known = files.map.count;
        uint32_t file = frame->file ? index_intern(&files, (uintptr_t)frame->file, known) + 1 : 0;
        if (frame->file && file > known) {
            size_t size = strnlen(frame->file, MAX_TEXT_SIZE);
            bytes_varint(&names, size + 1);
            bytes_append(&names, frame->file, size);
        }
        bytes_varint(&frames, frame->parent < i ? i - frame->parent : 0);
        bytes_varint(&frames, (uint64_t)frame->function << STACK_KIND_BITS | frame->kind);
        bytes_varint(&frames, file);
        bytes_varint(&frames, frame->line);
    }
    bytes_varint(out, files.map.count);
    bytes_append(out, names.data, names.size);
    bytes_varint(out, batch->frame_count);
    bytes_append(out, frames.data, frames.size);
}

void trace_writer_samples(struct trace_writer *writer, const struct trace_samples *batch)
{
    SCOPED(bytes_free) struct bytes out = {0}, directory = {0};
    put_frames(&out, batch);
    uint64_t count = 0, frame = 0, time = 0;
    bytes_varint(&out, batch->sample_count);
    for (size_t i = 0; i < batch->sample_count; i++) {
        const struct trace_sample *sample = &batch->samples[i];
        uint64_t next_frame = (uint32_t)(sample->frame + 1);
        uint64_t next_time = output_time(writer, sample->time);
        bytes_varint(&out, sample->thread);
        bytes_varint(&out, zigzag_encode(next_frame - frame));
        bytes_varint(&out, zigzag_encode(next_time - time));
        bytes_varint(&out, (uint64_t)sample->count << 1 | sample->in_probe);
        frame = next_frame;
        time = next_time;
        count += sample->count;
    }
    bytes_varint(&out, batch->time_count);
    for (size_t i = 0; i < batch->time_count; i++) {
        bytes_varint(&out, batch->times[i].thread);
        bytes_varint(&out, batch->times[i].elapsed);
        bytes_varint(&out, batch->times[i].blocked);
        bytes_varint(&out, batch->times[i].preempted);
    }
    bytes_varint(&out, batch->sighting_count);
    for (size_t i = 0; i < batch->sighting_count; i++) {
        const struct trace_sighting *sighting = &batch->sightings[i];
        bytes_varint(&out, sighting->thread);
        bytes_varint(&out, (uint32_t)(sighting->frame + 1));
        bytes_varint(&out, sighting->flags);
        bytes_varint(&out, sighting->time);
    }
    const struct trace_sampling *sampling = &batch->sampling;
    bytes_varint(&directory, sampling->period);
    bytes_varint(&directory, count);
    bytes_varint(&directory, sampling->lost);
    bytes_varint(&directory, (sampling->has_kernel ? SAMPLING_KERNEL : 0) |
                                 (sampling->has_waits ? SAMPLING_WAITS : 0) |
                                 (sampling->attached ? SAMPLING_ATTACHED : 0));
    block_pack(&writer->packer, PACK_GENERAL, &out, 0, &writer->body);
    output_data(writer, CHUNK_SAMPLES, &directory);
}
