// Perfetto's protobuf trace. Each thread is a packet sequence with its own interned names and a
// clock that counts from the packet before, which makes a call 22 bytes when times and ids are
// small. A block of packets that comes to more than BYTES_PER_CALL is deflated.
#include <zlib.h>

#include "analysis/walk/instants.h"
#include "base/text.h"
#include "export/export.h"
#include "export/perfetto_samples.h"
#include "export/perfetto_schema.h"
#include "export/perfetto_states.h"
#include "export/protobuf.h"
#include "export/timeline.h"

enum { BYTES_PER_CALL = 24, BLOCK_SIZE = 256 << 10, WORTH_DEFLATING = 8 << 10 };

enum { FIRST_SEQUENCE = 2 }; // that of the first thread

#define DEEP_TRACK (UINT64_C(1) << PERFETTO_DEEP_TRACK_SHIFT)

struct interned_name {
    uint32_t sequence, id;
};

struct perfetto {
    struct export_job *job;
    struct protobuf block; // whole packets
    uint64_t block_calls;
    struct interned_name *names;      // by function
    bool *described;                  // by process
    struct thread_span *spans, *span; // by thread, and the present one's
    uint32_t sequence, name_count;
    uint64_t track;       // the thread's; those for its deep calls add multiples of DEEP_TRACK
    uint32_t deep_tracks; // described so far
    uint64_t time;        // of the sequence's last event
};

static bool write_deflated(const struct perfetto *p)
{
    uLongf size = compressBound(p->block.count);
    SCOPED(free_pointer) uint8_t *bytes = xmalloc(size);
    if (compress2(bytes, &size, p->block.items, p->block.count, Z_BEST_SPEED) != Z_OK)
        return false;
    SCOPED(vector_free) struct protobuf outer = {0};
    size_t packet = protobuf_begin(&outer, TRACE_PACKET);
    protobuf_bytes(&outer, PACKET_COMPRESSED, bytes, size);
    protobuf_end(&outer, packet);
    fwrite_unlocked(outer.items, 1, outer.count, p->job->out);
    return true;
}

static void write_block(struct perfetto *p)
{
    size_t size = p->block.count;
    bool bulky = size >= WORTH_DEFLATING && size >= p->block_calls * BYTES_PER_CALL;
    if (size && !(bulky && write_deflated(p)))
        fwrite_unlocked(p->block.items, 1, size, p->job->out);
    p->block.count = p->block_calls = 0;
}

static size_t begin_packet(struct perfetto *p)
{
    if (unlikely(p->block.count >= BLOCK_SIZE))
        write_block(p);
    size_t packet = protobuf_begin(&p->block, TRACE_PACKET);
    protobuf_number(&p->block, PACKET_SEQUENCE, p->sequence);
    return packet;
}

static void put_text(struct protobuf *b, uint32_t field, const void *bytes, size_t size)
{
    SCOPED(free_pointer) char *text = text_escape_bytes(bytes, size);
    protobuf_string(b, field, text);
}

static void put_name(struct protobuf *b, uint32_t field, const char *name)
{
    if (*name)
        put_text(b, field, name, strlen(name));
}

static void describe_process(struct perfetto *p, uint32_t index)
{
    const struct trace_process *process = &p->job->trace->processes[index];
    struct protobuf *b = &p->block;
    size_t packet = begin_packet(p);
    size_t track = protobuf_begin(b, PACKET_TRACK_DESCRIPTOR);
    protobuf_number(b, TRACK_UUID, 2 * (uint64_t)index + 1);
    size_t descriptor = protobuf_begin(b, TRACK_PROCESS);
    protobuf_number(b, PROCESS_PID, process->pid);
    put_name(b, PROCESS_NAME, process->name);
    protobuf_end(b, descriptor);
    protobuf_end(b, track);
    protobuf_end(b, packet);
}

static void describe_thread(struct perfetto *p, const struct trace_thread *thread, uint64_t uuid)
{
    struct protobuf *b = &p->block;
    size_t packet = begin_packet(p);
    size_t track = protobuf_begin(b, PACKET_TRACK_DESCRIPTOR);
    protobuf_number(b, TRACK_UUID, uuid);
    size_t descriptor = protobuf_begin(b, TRACK_THREAD);
    protobuf_number(b, THREAD_PID, p->job->trace->processes[thread->process].pid);
    protobuf_number(b, THREAD_TID, thread->tid);
    put_name(b, THREAD_NAME, thread->name);
    protobuf_end(b, descriptor);
    protobuf_end(b, track);
    protobuf_end(b, packet);
}

static void put_clock(struct protobuf *b, uint32_t id)
{
    size_t clock = protobuf_begin(b, SNAPSHOT_CLOCK);
    protobuf_number(b, SNAPSHOT_CLOCK_ID, id);
    protobuf_number(b, SNAPSHOT_TIME, 0);
    if (id == SEQUENCE_CLOCK)
        protobuf_number(b, SNAPSHOT_INCREMENTAL, true);
    protobuf_end(b, clock);
}

// Perfetto looks through every track when a sequence is opened, so all are opened before any track.
static void open_sequences(struct perfetto *p)
{
    for (uint32_t thread = 0; thread < p->job->trace->thread_count; thread++) {
        p->sequence = FIRST_SEQUENCE + thread;
        size_t packet = begin_packet(p);
        protobuf_number(&p->block, PACKET_SEQUENCE_FLAGS, SEQUENCE_CLEARED);
        protobuf_end(&p->block, packet);
    }
}

// Every sequence's clock starts at 0, since the snapshots of a file must not go back in time.
static void start_sequence(struct perfetto *p, uint32_t thread, uint64_t uuid)
{
    struct protobuf *b = &p->block;
    p->sequence = FIRST_SEQUENCE + thread;
    p->name_count = 0;
    p->time = 0;
    p->track = uuid;
    p->deep_tracks = 0;
    size_t packet = begin_packet(p);
    size_t defaults = protobuf_begin(b, PACKET_DEFAULTS);
    protobuf_number(b, DEFAULTS_CLOCK, SEQUENCE_CLOCK);
    size_t event = protobuf_begin(b, DEFAULTS_TRACK_EVENT);
    protobuf_number(b, SLICE_TRACK, uuid);
    protobuf_end(b, event);
    protobuf_end(b, defaults);
    size_t snapshot = protobuf_begin(b, PACKET_CLOCK_SNAPSHOT);
    put_clock(b, BOOT_CLOCK);
    put_clock(b, SEQUENCE_CLOCK);
    protobuf_end(b, snapshot);
    protobuf_end(b, packet);
}

static bool begin_thread(void *context, uint32_t index)
{
    struct perfetto *p = context;
    const struct trace_thread *thread = &p->job->trace->threads[index];
    uint64_t uuid = perfetto_thread_track(index);
    p->span = &p->spans[index];
    p->span->start = UINT64_MAX;
    start_sequence(p, index, uuid);
    if (!p->described[thread->process])
        describe_process(p, thread->process);
    p->described[thread->process] = true;
    describe_thread(p, thread, uuid);
    return true;
}

static COLD void intern_name(struct perfetto *p, uint32_t function)
{
    struct protobuf *b = &p->block;
    p->names[function] = (struct interned_name){p->sequence, ++p->name_count};
    size_t packet = begin_packet(p);
    size_t data = protobuf_begin(b, PACKET_INTERNED_DATA);
    size_t name = protobuf_begin(b, INTERNED_EVENT_NAME);
    protobuf_number(b, INTERNED_ID, p->name_count);
    protobuf_string(b, INTERNED_NAME, p->job->labels.items[function]);
    protobuf_end(b, name);
    protobuf_end(b, data);
    protobuf_end(b, packet);
}

static COLD void describe_deep_track(struct perfetto *p)
{
    struct protobuf *b = &p->block;
    p->deep_tracks++;
    SCOPED(free_pointer)
    char *name = xasprintf("calls from depth %u", p->deep_tracks * PERFETTO_LEVELS + 1);
    size_t packet = begin_packet(p);
    size_t track = protobuf_begin(b, PACKET_TRACK_DESCRIPTOR);
    protobuf_number(b, TRACK_UUID, p->track + p->deep_tracks * DEEP_TRACK);
    protobuf_number(b, TRACK_PARENT, p->track);
    protobuf_string(b, TRACK_NAME, name);
    protobuf_end(b, track);
    protobuf_end(b, packet);
}

static inline void choose_track(struct perfetto *p, const struct call *call)
{
    if (unlikely(call->depth >= PERFETTO_LEVELS))
        protobuf_number(&p->block, SLICE_TRACK,
                        p->track + call->depth / PERFETTO_LEVELS * DEEP_TRACK);
}

struct open_event {
    size_t packet, event;
};

static inline struct open_event begin_event(struct perfetto *p, enum slice_type type, uint64_t time)
{
    struct open_event open = {.packet = begin_packet(p)};
    protobuf_number(&p->block, PACKET_TIMESTAMP, time - p->time);
    p->time = time;
    open.event = protobuf_begin(&p->block, PACKET_TRACK_EVENT);
    protobuf_number(&p->block, SLICE_TYPE, type);
    return open;
}

static inline bool end_event(struct perfetto *p, struct open_event open)
{
    protobuf_end(&p->block, open.event);
    protobuf_end(&p->block, open.packet);
    return true;
}

static void annotate_number(struct protobuf *b, const char *name, uint32_t field, uint64_t value)
{
    size_t annotation = protobuf_begin(b, SLICE_ANNOTATION);
    protobuf_string(b, ANNOTATION_NAME, name);
    protobuf_number(b, field, value);
    protobuf_end(b, annotation);
}

static void annotate_text(struct protobuf *b, const char *name, const void *bytes, size_t size)
{
    size_t annotation = protobuf_begin(b, SLICE_ANNOTATION);
    protobuf_string(b, ANNOTATION_NAME, name);
    put_text(b, ANNOTATION_STRING, bytes, size);
    protobuf_end(b, annotation);
}

static bool enter(void *context, const struct call *call)
{
    struct perfetto *p = context;
    if (unlikely(p->names[call->function].sequence != p->sequence))
        intern_name(p, call->function);
    if (unlikely(call->depth / PERFETTO_LEVELS > p->deep_tracks))
        describe_deep_track(p);
    struct open_event open = begin_event(p, TYPE_BEGIN, call->start);
    choose_track(p, call);
    p->block_calls++;
    p->span->start = MIN(p->span->start, call->start);
    protobuf_number(&p->block, SLICE_NAME_ID, p->names[call->function].id);
    if (call->has_argument)
        annotate_number(&p->block, "argument", ANNOTATION_INT, call->argument);
    if (call->resumed)
        annotate_number(&p->block, "resumed", ANNOTATION_BOOL, true);
    return end_event(p, open);
}

static bool leave(void *context, const struct call *call)
{
    struct perfetto *p = context;
    struct open_event open = begin_event(p, TYPE_END, call->end);
    p->span->end = call->end;
    choose_track(p, call);
    const char *ending = ending_name(call->exit_flags, call->suspended);
    if (ending)
        annotate_text(&p->block, "ending", ending, strlen(ending));
    if (call->stalled)
        annotate_number(&p->block, "recorder_wait_ns", ANNOTATION_INT, call->stalled);
    struct value value;
    for (struct values rest = call_values(call); values_next(&rest, &value);) {
        SCOPED(free_pointer) char *name = text_escape(value.name);
        SCOPED(free_pointer) char *text = value_plain(&value);
        annotate_text(&p->block, name, text, strlen(text));
    }
    return end_event(p, open);
}

static bool instant(void *context, const struct trace_event *event, uint32_t depth)
{
    (void)depth;
    struct perfetto *p = context;
    struct instant what = instant_describe(event);
    struct open_event open = begin_event(p, TYPE_INSTANT, event->time);
    put_text(&p->block, SLICE_NAME, what.name, what.name_size);
    if (what.value_key)
        annotate_number(&p->block, what.value_key, ANNOTATION_INT, event->value);
    if (what.has_payload)
        annotate_text(&p->block, "data", event->data, event->size);
    return end_event(p, open);
}

// Perfetto lists these under "Info and stats".
static void put_metadata(struct perfetto *p, const char *name, const char *value)
{
    struct protobuf *b = &p->block;
    size_t packet = begin_packet(p);
    size_t bundle = protobuf_begin(b, PACKET_CHROME_EVENTS);
    size_t metadata = protobuf_begin(b, CHROME_METADATA);
    protobuf_string(b, METADATA_NAME, name);
    protobuf_string(b, METADATA_STRING, value);
    protobuf_end(b, metadata);
    protobuf_end(b, bundle);
    protobuf_end(b, packet);
}

static void put_notes(struct perfetto *p)
{
    p->sequence++;
    SCOPED(free_pointer) char *title = export_title(p->job);
    put_metadata(p, "fluoro-command", title);
    SCOPED(vector_free_each) struct notices notes = export_notes(p->job);
    for (size_t i = 0; i < notes.count; i++) {
        SCOPED(free_pointer) char *name = xasprintf("fluoro-note-%zu", i + 1);
        put_metadata(p, name, notes.items[i]);
    }
}

static bool write_perfetto(struct export_job *job, struct error *err)
{
    SCOPED(free_pointer)
    struct interned_name *names = xcalloc(job->trace->function_count, sizeof *names);
    SCOPED(free_pointer) bool *described = xcalloc(job->trace->process_count, sizeof *described);
    SCOPED(free_pointer)
    struct thread_span *spans = xcalloc(job->trace->thread_count, sizeof *spans);
    struct perfetto p = {.job = job, .spans = spans, .names = names, .described = described};
    const struct call_visitor visitor = {begin_thread, enter, leave, instant, .context = &p};
    open_sequences(&p);
    bool ok = export_walk(job, &visitor, err);
    write_block(&p);
    p.sequence = FIRST_SEQUENCE + (uint32_t)job->trace->thread_count;
    ok = ok && perfetto_write_states(job, spans, p.sequence, err);
    ok = ok && perfetto_write_samples(job, ++p.sequence, err);
    put_notes(&p);
    write_block(&p);
    vector_free(&p.block);
    return ok;
}

const struct export_format perfetto_format = {"perfetto", .binary = true,
                                              .write_timeline = write_perfetto};
