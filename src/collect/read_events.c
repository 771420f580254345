#include "collect/read_events.h"

struct reading {
    struct collector *collector;
    struct tracee *tracee;
    struct tracee_thread *thread;
    uint64_t time;
};

// The runtime erases short calls, but cannot reach back past a record or into an earlier buffer.
// So under a minimum time, entries are held here too until something shows that they stay.
static void release_held(struct tracee_thread *thread)
{
    for (size_t i = 0; i < thread->held.count; i++) {
        const struct held_entry *held = &thread->held.items[i];
        struct trace_event event = {
            .kind = EVENT_ENTER, .time = held->time, .function = held->function};
        trace_stream_add(thread->stream, &event);
        event = (struct trace_event){
            .kind = EVENT_ARGUMENT, .time = held->time, .value = held->argument};
        if (held->has_argument)
            trace_stream_add(thread->stream, &event);
    }
    thread->held.count = 0;
}

static void add(const struct reading *reading, struct trace_event event)
{
    release_held(reading->thread);
    event.time = reading->time;
    trace_stream_add(reading->thread->stream, &event);
}

static struct held_entry *last_held(const struct tracee_thread *thread)
{
    return thread->held.count ? &thread->held.items[thread->held.count - 1] : NULL;
}

static void read_entry(const struct reading *reading, uint32_t id)
{
    uint32_t function = tracee_function(reading->collector, reading->tracee, id);
    if (reading->collector->config.min_ticks)
        vector_push(&reading->thread->held,
                    (struct held_entry){.time = reading->time, .function = function});
    else
        add(reading, (struct trace_event){.kind = EVENT_ENTER, .function = function});
}

static void read_exit(const struct reading *reading, uint8_t flags)
{
    const struct held_entry *held = last_held(reading->thread);
    if (held && reading->time - held->time < reading->collector->config.min_ticks) {
        reading->thread->held.count--;
        reading->collector->losses.filtered_calls++;
    } else {
        add(reading, (struct trace_event){.kind = EVENT_EXIT, .flags = flags});
    }
}

static void resume(const struct reading *reading, uint64_t id, uint64_t earlier)
{
    uint32_t function = tracee_function(reading->collector, reading->tracee, (uint32_t)id);
    add(reading,
        (struct trace_event){.kind = EVENT_RESUME, .function = function, .value = earlier});
}

static void resume_listed(const struct reading *reading, const uint64_t *pair)
{
    uint64_t start = pair[1];
    resume(reading, pair[0],
           start && start <= reading->time ? MAX(reading->time - start, UINT64_C(1)) : 0);
}

// Makes the stream's stack agree with the thread's. Apart from gaps they differ only by one frame,
// when a signal handler jumped out of a probe between an event and its frame.
static void read_stack(const struct reading *reading, const uint64_t *payload, size_t words)
{
    struct tracee_thread *thread = reading->thread;
    uint64_t depth = payload[0], listed = MIN(depth, (uint64_t)(words - 1) / 2);
    uint64_t known = trace_stream_depth(thread->stream) + thread->held.count;
    bool exact = !thread->broken && !thread->unknown_frames;
    if (exact && known == depth + 1) {
        read_exit(reading, EXIT_UNWOUND);
    } else if (exact && known + 1 == depth && listed) {
        resume_listed(reading, payload + 2 * listed - 1);
    } else if (!thread->broken && known >= listed && known <= depth) {
        thread->unknown_frames = depth - known;
    } else {
        add(reading, (struct trace_event){.kind = EVENT_GAP});
        for (uint64_t i = 0; i < listed; i++)
            resume_listed(reading, payload + 1 + 2 * i);
        thread->unknown_frames = depth - listed;
    }
    thread->broken = false;
}

static void read_payload(const struct reading *reading, enum trace_event_kind kind,
                         const uint64_t *payload, size_t words)
{
    uint64_t size = MIN(payload[1], (uint64_t)(words - 2) * sizeof *payload);
    add(reading, (struct trace_event){.kind = kind,
                                      .value = payload[0],
                                      .data = (const uint8_t *)(payload + 2),
                                      .size = (uint16_t)MIN(size, (uint64_t)UINT16_MAX)});
}

static void read_record(const struct reading *reading, uint64_t word, const uint64_t *payload)
{
    static const uint8_t least_words[16] = {
        [RECORD_STACK] = 1, [RECORD_RESUME] = 2, [RECORD_ARGUMENT] = 1, [RECORD_STALL] = 1,
        [RECORD_MARK] = 2,  [RECORD_CUSTOM] = 2, [RECORD_TYPED] = 2};
    struct tracee_thread *thread = reading->thread;
    struct held_entry *held = last_held(thread);
    size_t words = record_words(word);
    if (words < least_words[record_type(word)])
        return;
    switch (record_type(word)) {
    case RECORD_STACK:
        read_stack(reading, payload, words);
        break;
    case RECORD_GAP:
        thread->broken = true;
        break;
    case RECORD_RESUME:
        resume(reading, payload[0], payload[1]);
        break;
    case RECORD_ARGUMENT:
        if (held)
            *held = (struct held_entry){held->time, payload[0], held->function, true};
        else
            add(reading, (struct trace_event){.kind = EVENT_ARGUMENT, .value = payload[0]});
        break;
    case RECORD_STALL:
        // A short stall is not worth keeping a short call for.
        if (!held || payload[0] >= reading->collector->config.min_ticks / 2)
            add(reading, (struct trace_event){.kind = EVENT_STALL, .value = payload[0]});
        break;
    case RECORD_MARK:
        read_payload(reading, EVENT_MARK, payload, words);
        break;
    case RECORD_CUSTOM:
        read_payload(reading, EVENT_CUSTOM, payload, words);
        break;
    case RECORD_TYPED:
        read_payload(reading, EVENT_TYPED, payload, words);
        break;
    default:
        break;
    }
}

static void read_word(const struct reading *reading, uint64_t word)
{
    switch (word_kind(word)) {
    case WORD_ENTER:
        read_entry(reading, word_id(word));
        break;
    case WORD_EXIT:
        read_exit(reading, 0);
        break;
    case WORD_TAIL:
        read_exit(reading, EXIT_TAIL);
        break;
    case WORD_UNWOUND:
        read_exit(reading, EXIT_UNWOUND);
        break;
    case WORD_SUSPEND:
        add(reading, (struct trace_event){.kind = EVENT_SUSPEND});
        break;
    default:
        break;
    }
}

void events_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
                 const struct buffer *buffer)
{
    struct reading reading = {collector, tracee, thread, 0};
    struct word_walk walk = word_walk(buffer->header, buffer->filled);
    if (!thread->stream)
        thread->stream = trace_stream_open(collector->writer, thread->number);
    while (word_next(&walk)) {
        reading.time = word_time(&walk);
        if (word_kind(walk.word) == WORD_RECORD)
            read_record(&reading, walk.word, walk.payload);
        else
            read_word(&reading, walk.word);
        if (!collector->config.min_ticks)
            walk.next +=
                trace_stream_add_words(thread->stream, walk.next, (size_t)(walk.end - walk.next),
                                       walk.time_high, tracee->functions, tracee->id_limit);
    }
}

void events_finish(struct tracee_thread *thread, uint64_t end)
{
    if (!thread->stream)
        return;
    release_held(thread);
    trace_stream_close(thread->stream, end);
    thread->stream = NULL;
}
