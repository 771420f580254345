// A chunk is a segment. Functions keep their XRay ids, packed with their object's number.
#include "xray/files/recording.h"

#include <stdlib.h>

#include "format/counter.h"
#include "xray/files/formats.h"

struct recording_log {
    struct xray_log log;
    int32_t *ids;
    struct trace_decoder *decoder;
};

struct decoding {
    const int32_t *ids;
    struct xray_batch *batch;
    struct xray_record thread; // with the function of the last record
    uint64_t jumped;           // the time of a JUMP that only bounded exits have followed, or 0
};

static void add_record(struct decoding *decoding, const struct trace_event *event,
                       enum xray_kind kind, uint8_t flags)
{
    if (kind < XRAY_CUSTOM_EVENT)
        decoding->thread.function = decoding->ids[event->function];
    struct xray_record record = decoding->thread;
    record.time = event->time;
    record.kind = (uint8_t)kind;
    record.flags = flags;
    record.type = kind == XRAY_TYPED_EVENT ? (uint16_t)event->value : 0;
    vector_push(&decoding->batch->records, record);
    if (kind >= XRAY_CUSTOM_EVENT)
        xray_batch_attach(decoding->batch, event->data, event->size);
}

static bool take_events(void *context, const struct trace_event *events, size_t count)
{
    struct decoding *decoding = context;
    for (const struct trace_event *event = events; event < events + count; event++) {
        // XRay ends a call at its jump.
        if (event->kind == EVENT_EXIT && event->flags == EXIT_BOUNDED && decoding->jumped) {
            struct trace_event at_jump = {decoding->jumped, .function = event->function};
            add_record(decoding, &at_jump, XRAY_TAIL_EXIT, 0);
            continue;
        }
        decoding->jumped = event->kind == EVENT_JUMP ? event->time : 0;
        switch (event->kind) {
        case EVENT_ENTER:
            add_record(decoding, event, XRAY_ENTER, 0);
            break;
        case EVENT_EXIT:
            add_record(decoding, event, event->flags & EXIT_TAIL ? XRAY_TAIL_EXIT : XRAY_EXIT,
                       event->flags & EXIT_UNFINISHED ? XRAY_UNFINISHED : 0);
            break;
        case EVENT_RESUME:
            add_record(decoding, event, XRAY_ENTER, XRAY_RESUMED);
            xray_batch_attach(decoding->batch, &event->value, sizeof event->value);
            break;
        case EVENT_SUSPEND:
            add_record(decoding, event, XRAY_EXIT, XRAY_SUSPENDED);
            break;
        case EVENT_ARGUMENT:
            xray_batch_add_argument(decoding->batch, event->value);
            break;
        case EVENT_MARK:
        case EVENT_CUSTOM:
            add_record(decoding, event, XRAY_CUSTOM_EVENT, 0);
            break;
        case EVENT_TYPED:
            add_record(decoding, event, XRAY_TYPED_EVENT, 0);
            break;
        default: // XRay has no record for a stall or a gap
            break;
        }
    }
    return true;
}

static bool decode(struct xray_log *log, size_t chunk, struct xray_batch *batch, struct error *err)
{
    const struct recording_log *recording = (struct recording_log *)log;
    struct trace *trace = log->trace;
    const struct trace_thread *thread = &trace->threads[trace->segments[chunk].thread];
    struct decoding decoding = {
        .ids = recording->ids,
        .batch = batch,
        .thread = {.tid = thread->tid, .pid = trace->processes[thread->process].pid},
    };
    struct trace_sink sink = {.events = take_events, .context = &decoding};
    return trace_read_segment(trace, chunk, recording->decoder, &sink, err);
}

// 0 if the function has no id of its own that fits.
static uint32_t packed_id(const struct trace_function *function)
{
    uint32_t object = function->object == TRACE_NONE ? 0 : function->object;
    if (!function->xray_id || object > INT32_MAX >> XRAY_OBJECT_SHIFT)
        return 0;
    return object << XRAY_OBJECT_SHIFT | function->xray_id;
}

// Named spans and the like take the ids that follow the program's.
static void assign_ids(struct recording_log *recording)
{
    const struct trace *trace = recording->log.trace;
    struct index *names = &recording->log.names;
    uint32_t spare = 0;
    for (size_t row = 0; row < trace->function_count; row++) {
        uint32_t id = packed_id(&trace->functions[row]);
        if (!id || index_intern(names, id, row) != row)
            continue;
        recording->ids[row] = (int32_t)id;
        if (id <= XRAY_FUNCTION_MASK)
            spare = MAX(spare, id);
    }
    for (size_t row = 0; row < trace->function_count; row++)
        while (!recording->ids[row])
            if (index_intern(names, ++spare, row) == row)
                recording->ids[row] = (int32_t)spare;
}

int32_t xray_recording_id(const struct xray_log *log, uint32_t function)
{
    return ((const struct recording_log *)log)->ids[function];
}

static void release(struct xray_log *log)
{
    struct recording_log *recording = (struct recording_log *)log;
    trace_decoder_free(&recording->decoder);
    free(recording->ids);
}

struct xray_log *xray_recording_open(const struct xray_log *base)
{
    struct recording_log *recording = xcalloc(1, sizeof *recording);
    struct xray_log *log = &recording->log;
    *log = *base;
    log->header = xray_header(XRAY_FILE_BASIC, NS_PER_SECOND, 0);
    log->chunk_count = base->trace->segment_count;
    log->functions = base->trace->functions;
    log->decode = decode;
    log->release = release;
    recording->decoder = trace_decoder_new();
    recording->ids = xcalloc(base->trace->function_count + 1, sizeof *recording->ids);
    assign_ids(recording);
    return log;
}
