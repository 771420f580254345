// A function, its name and its frame share an id, as do an object, its path and its mapping. Each
// is interned in the first packet that needs it.
#include "export/perfetto_samples.h"

#include <stdlib.h>

#include "base/text.h"
#include "export/moments.h"
#include "export/perfetto_schema.h"
#include "export/protobuf.h"

struct interning {
    struct export_job *job;
    const struct profile_node *nodes;
    bool *has_stack, *has_frame, *has_mapping;
    struct protobuf packet;
    VECTOR(uint32_t) functions; // of the stack at hand, innermost first
};

static void put_string(struct protobuf *b, uint32_t field, uint64_t id, const char *text)
{
    size_t message = protobuf_begin(b, field);
    protobuf_number(b, INTERNED_ID, id);
    protobuf_string(b, INTERNED_NAME, text);
    protobuf_end(b, message);
}

// Mapping 1 is that of the functions with no object.
static uint64_t intern_mapping(struct interning *in, uint32_t object)
{
    uint64_t id = (uint32_t)(object + 2);
    if (in->has_mapping[id])
        return id;
    in->has_mapping[id] = true;
    SCOPED(free_pointer)
    char *name =
        text_escape(object == TRACE_NONE ? "" : path_base(in->job->trace->objects[object].path));
    put_string(&in->packet, INTERNED_MAPPING_PATH, id, name);
    size_t message = protobuf_begin(&in->packet, INTERNED_MAPPING);
    protobuf_number(&in->packet, INTERNED_ID, id);
    protobuf_number(&in->packet, MAPPING_PATH, id);
    protobuf_end(&in->packet, message);
    return id;
}

static void intern_frame(struct interning *in, uint32_t function)
{
    struct protobuf *b = &in->packet;
    uint64_t id = (uint64_t)function + 1;
    uint64_t mapping = intern_mapping(in, in->job->trace->functions[function].object);
    in->has_frame[function] = true;
    put_string(b, INTERNED_FUNCTION_NAME, id, in->job->labels.items[function]);
    size_t message = protobuf_begin(b, INTERNED_FRAME);
    protobuf_number(b, INTERNED_ID, id);
    protobuf_number(b, FRAME_NAME_ID, id);
    protobuf_number(b, FRAME_MAPPING, mapping);
    protobuf_number(b, FRAME_ADDRESS, id);
    protobuf_end(b, message);
}

static void intern_stack(struct interning *in, uint32_t stack)
{
    struct protobuf *b = &in->packet;
    size_t data = protobuf_begin(b, PACKET_INTERNED_DATA);
    in->has_stack[stack] = true;
    for (uint32_t at = stack; at != TRACE_NONE; at = in->nodes[at].parent) {
        if (!in->has_frame[in->nodes[at].function])
            intern_frame(in, in->nodes[at].function);
        vector_push(&in->functions, in->nodes[at].function);
    }
    size_t message = protobuf_begin(b, INTERNED_CALLSTACK);
    protobuf_number(b, INTERNED_ID, (uint64_t)stack + 1);
    while (in->functions.count)
        protobuf_number(b, CALLSTACK_FRAME,
                        (uint64_t)in->functions.items[--in->functions.count] + 1);
    protobuf_end(b, message);
    protobuf_end(b, data);
}

static void write_sample(struct interning *in, const struct sample_moment *moment,
                         uint32_t sequence, bool first)
{
    const struct trace *trace = in->job->trace;
    const struct trace_thread *thread = &trace->threads[moment->thread];
    struct protobuf *b = &in->packet;
    b->count = 0;
    size_t packet = protobuf_begin(b, TRACE_PACKET);
    protobuf_number(b, PACKET_SEQUENCE, sequence);
    if (first)
        protobuf_number(b, PACKET_SEQUENCE_FLAGS, SEQUENCE_CLEARED);
    protobuf_number(b, PACKET_TIMESTAMP, moment->time);
    if (!in->has_stack[moment->stack])
        intern_stack(in, moment->stack);
    size_t sample = protobuf_begin(b, PACKET_PERF_SAMPLE);
    protobuf_number(b, SAMPLE_PID, trace->processes[thread->process].pid);
    protobuf_number(b, SAMPLE_TID, thread->tid);
    protobuf_number(b, SAMPLE_CALLSTACK, (uint64_t)moment->stack + 1);
    protobuf_end(b, sample);
    protobuf_end(b, packet);
    fwrite_unlocked(b->items, 1, b->count, in->job->out);
}

bool perfetto_write_samples(struct export_job *job, uint32_t sequence, struct error *err)
{
    SCOPED(sample_tree_free) struct sample_tree samples = {0};
    if (!export_moments(job, &samples, err))
        return false;
    SCOPED(free_pointer) bool *has_stack = xcalloc(samples.tree.nodes.count, sizeof(bool));
    SCOPED(free_pointer) bool *has_frame = xcalloc(job->trace->function_count, sizeof(bool));
    SCOPED(free_pointer) bool *has_mapping = xcalloc(job->trace->object_count + 2, sizeof(bool));
    struct interning in = {job, samples.tree.nodes.items, has_stack, has_frame,
                           .has_mapping = has_mapping};
    for (size_t i = 0; i < samples.moments.count && !ferror_unlocked(job->out); i++)
        write_sample(&in, &samples.moments.items[i], sequence, i == 0);
    vector_free(&in.packet);
    free(in.functions.items);
    return true;
}
