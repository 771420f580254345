#include "export/perfetto_states.h"

#include "analysis/calls/causes.h"
#include "analysis/walk/tids.h"
#include "base/text.h"
#include "export/perfetto_schema.h"
#include "export/protobuf.h"

enum track { TRACK_STATES, TRACK_WAITS, TRACK_WAKES, TRACKS };

struct states {
    struct export_job *job;
    const struct thread_span *spans;
    struct tids tids;
    struct protobuf packet;
    uint8_t *described; // by thread, a bit for each enum track
    uint32_t sequence, thread;
    uint64_t flows;
};

static uint64_t uuid_of(uint32_t thread, enum track track)
{
    return perfetto_thread_track(thread) | (uint64_t)(track + 1) << PERFETTO_SIDE_TRACK_SHIFT;
}

static size_t begin_packet(struct states *s)
{
    size_t packet = protobuf_begin(&s->packet, TRACE_PACKET);
    protobuf_number(&s->packet, PACKET_SEQUENCE, s->sequence);
    return packet;
}

static void end_packet(struct states *s, size_t packet)
{
    protobuf_end(&s->packet, packet);
    fwrite_unlocked(s->packet.items, 1, s->packet.count, s->job->out);
    s->packet.count = 0;
}

static void describe(struct states *s, uint32_t thread, enum track track)
{
    static const char *const names[TRACKS] = {"off the processor", "waits", "wakes"};
    if (s->described[thread] >> track & 1)
        return;
    s->described[thread] |= 1 << track;
    size_t packet = begin_packet(s);
    size_t descriptor = protobuf_begin(&s->packet, PACKET_TRACK_DESCRIPTOR);
    protobuf_number(&s->packet, TRACK_UUID, uuid_of(thread, track));
    protobuf_number(&s->packet, TRACK_PARENT, perfetto_thread_track(thread));
    protobuf_string(&s->packet, TRACK_NAME, names[track]);
    protobuf_end(&s->packet, descriptor);
    end_packet(s, packet);
}

struct event {
    enum track track;
    enum slice_type type;
    uint64_t time;
    const char *name;
    uint32_t flow_field; // with the latest flow's number; or 0
};

static void put_event(struct states *s, uint32_t thread, struct event event)
{
    struct protobuf *b = &s->packet;
    describe(s, thread, event.track);
    size_t packet = begin_packet(s);
    protobuf_number(b, PACKET_TIMESTAMP, event.time);
    size_t body = protobuf_begin(b, PACKET_TRACK_EVENT);
    protobuf_number(b, SLICE_TYPE, event.type);
    protobuf_number(b, SLICE_TRACK, uuid_of(thread, event.track));
    if (event.name)
        protobuf_string(b, SLICE_NAME, event.name);
    if (event.flow_field)
        protobuf_fixed64(b, event.flow_field, s->flows);
    protobuf_end(b, body);
    end_packet(s, packet);
}

static void put_slice(struct states *s, enum track track, const char *name, uint64_t start,
                      uint64_t end)
{
    start = MAX(start, s->spans[s->thread].start);
    end = MIN(end, s->spans[s->thread].end);
    if (start >= end)
        return;
    put_event(s, s->thread, (struct event){track, TYPE_BEGIN, start, .name = name});
    put_event(s, s->thread, (struct event){track, TYPE_END, .time = end});
}

static bool take_wait(void *context, const struct trace_wait *wait)
{
    put_slice(context, TRACK_STATES, wait->runnable ? "Runnable" : "Blocked", wait->start,
              wait->end);
    return true;
}

static void put_wake(struct states *s, uint32_t thread, const char *verb, uint32_t other,
                     uint64_t time, uint32_t flow_field)
{
    SCOPED(free_pointer) char *label = thread_label(s->job->trace, other);
    SCOPED(free_pointer) char *name = xasprintf("%s %s", verb, label);
    put_event(s, thread, (struct event){TRACK_WAKES, TYPE_INSTANT, time, name, flow_field});
}

static bool take_blocking(void *context, const struct trace_blocking *wait)
{
    struct states *s = context;
    SCOPED(free_pointer) char *site = wait_site_name(&wait->site);
    SCOPED(free_pointer) char *name = text_escape(site);
    put_slice(s, TRACK_WAITS, name, wait->start, wait->end);
    // Perfetto takes a flow's events in time order, so the wake has to come first.
    uint64_t woken = MIN(wait->woken ?: wait->end, saturating_sub(wait->end, 1));
    uint32_t waker = tids_find(&s->tids, wait->waker_tid, woken, s->thread);
    if (waker == TRACE_NONE || !s->spans[waker].end || wait->end > s->spans[s->thread].end)
        return true;
    s->flows++;
    put_wake(s, waker, "wakes", s->thread, woken, SLICE_FLOW);
    put_wake(s, s->thread, "woken by", waker, wait->end, SLICE_FLOW_END);
    return true;
}

bool perfetto_write_states(struct export_job *job, const struct thread_span *spans,
                           uint32_t sequence, struct error *err)
{
    struct trace *trace = job->trace;
    SCOPED(free_pointer) uint8_t *described = xcalloc(trace->thread_count, 1);
    struct states s = {job, spans, tids_make(trace), .described = described, .sequence = sequence};
    bool ok = true;
    for (; ok && s.thread < trace->thread_count; s.thread++) {
        struct thread_span span = spans[s.thread];
        ok = !span.end ||
             (trace_read_waits(trace, s.thread, span.start, span.end, take_wait, &s, err) &&
              trace_read_blocking(trace, s.thread, span.start, span.end, take_blocking, &s, err));
    }
    tids_free(&s.tids);
    vector_free(&s.packet);
    return ok;
}
