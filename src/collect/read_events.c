#include "collect/read_events.h"

#include "collect/read_values.h"

struct reading {
    struct collector *collector;
    struct tracee *tracee;
    struct tracee_thread *thread;
    uint64_t time;
    uint32_t place;               // of the word in its buffer
    const uint64_t *stack_values; // the payload of a RECORD_STACK_VALUES that came just before
    size_t stack_value_words;
};

static struct trace_event values_event(const struct bytes *packed, bool at_exit, uint64_t time)
{
    return (struct trace_event){.kind = EVENT_VALUES,
                                .time = time,
                                .value = at_exit,
                                .data = packed->data,
                                .size = (uint16_t)MIN(packed->size, (size_t)UINT16_MAX)};
}

static void write_held(struct tracee_thread *thread, struct held_entry *held)
{
    if (held->written)
        return;
    held->written = true;
    struct trace_event event = {
        .kind = EVENT_ENTER, .time = held->time, .function = held->function};
    trace_stream_add(thread->stream, &event);
    event =
        (struct trace_event){.kind = EVENT_ARGUMENT, .time = held->time, .value = held->argument};
    if (held->has_argument)
        trace_stream_add(thread->stream, &event);
    event = values_event(&held->values, false, held->time);
    if (event.size)
        trace_stream_add(thread->stream, &event);
    bytes_free(&held->values);
}

// The runtime erases short calls, but cannot reach back past a record or into an earlier buffer.
// So under a minimum time, entries are held here too until something shows that they stay.
static void release_held(struct tracee_thread *thread)
{
    for (size_t i = 0; i < thread->held.count; i++)
        write_held(thread, &thread->held.items[i]);
    thread->held.count = 0;
}

void events_write_held(const struct collector *collector, struct tracee_thread *thread,
                       uint64_t now)
{
    for (size_t i = 0; i < thread->held.count; i++)
        if (thread->held.items[i].time + collector->config.min_ticks <= now)
            write_held(thread, &thread->held.items[i]);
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

static void read_entry(const struct reading *reading, uint64_t word)
{
    uint32_t function = tracee_function(reading->collector, reading->tracee, word_id(word));
    if (reading->collector->config.min_ticks)
        vector_push(&reading->thread->held,
                    (struct held_entry){.time = reading->time,
                                        .function = function,
                                        .sequence = reading->thread->position.sequence,
                                        .place = reading->place,
                                        .word = word});
    else
        add(reading, (struct trace_event){.kind = EVENT_ENTER, .function = function});
}

// Whether the innermost call is one that --min-time leaves out, if it ends now.
static bool is_short(const struct reading *reading)
{
    const struct held_entry *held = last_held(reading->thread);
    return held && !held->written &&
           reading->time - held->time < reading->collector->config.min_ticks;
}

// Values come at a call's entry, and as it ends.
static void read_exit(const struct reading *reading, uint8_t flags)
{
    if (is_short(reading)) {
        bytes_free(&reading->thread->held.items[--reading->thread->held.count].values);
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

static void read_values(const struct reading *reading, const uint64_t *payload, size_t words)
{
    bool at_exit;
    const struct bytes *packed = values_read(reading->collector, payload, words, &at_exit);
    if (!packed)
        return;
    struct held_entry *held = last_held(reading->thread);
    if (!is_short(reading))
        add(reading, values_event(packed, at_exit, reading->time));
    else if (!at_exit && !held->values.size)
        bytes_append(&held->values, packed->data, packed->size);
}

// Of two records of one type for a frame, the first is the later call's.
static void restore_values(const struct reading *reading, uint64_t place)
{
    const uint64_t *words = reading->stack_values;
    uint32_t wanted = 1U << RECORD_ARGUMENT | 1U << RECORD_VALUES;
    for (size_t at = 0, count = reading->stack_value_words;
         at < count && record_words(words[at]) < count - at; at += 1 + record_words(words[at])) {
        uint32_t type = 1U << record_type(words[at]);
        if ((uint32_t)words[at] != place || !(wanted & type) || !record_words(words[at]))
            continue;
        wanted &= ~type;
        if (record_type(words[at]) == RECORD_VALUES)
            read_values(reading, words + at + 1, record_words(words[at]));
        else
            add(reading, (struct trace_event){.kind = EVENT_ARGUMENT, .value = words[at + 1]});
    }
}

static void resume_listed(const struct reading *reading, const uint64_t *payload, uint64_t place)
{
    const uint64_t *pair = payload + 1 + 2 * place;
    uint64_t start = pair[1];
    resume(reading, pair[0],
           start && start <= reading->time ? MAX(reading->time - start, UINT64_C(1)) : 0);
    restore_values(reading, place);
}

// Makes the stream's stack agree with the thread's. Apart from gaps they differ only by one frame,
// when a signal handler jumped out of a probe between an event and its frame.
static void read_stack(const struct reading *reading, const uint64_t *payload, size_t words)
{
    struct tracee_thread *thread = reading->thread;
    uint64_t depth = payload[0], listed = MIN(depth, (uint64_t)(words - 1) / 2);
    uint64_t known = trace_stream_depth(thread->stream);
    for (size_t i = 0; i < thread->held.count; i++)
        known += !thread->held.items[i].written;
    if (thread->ended_early && !thread->broken)
        return; // it still lists the calls whose exits come next
    bool exact = !thread->broken && !thread->unknown_frames;
    if (exact && known == depth + 1) {
        read_exit(reading, EXIT_UNWOUND);
    } else if (exact && known + 1 == depth && listed) {
        resume_listed(reading, payload, listed - 1);
    } else if (!thread->broken && known >= listed && known <= depth) {
        thread->unknown_frames = depth - known;
    } else {
        add(reading, (struct trace_event){.kind = EVENT_GAP});
        for (uint64_t i = 0; i < listed; i++)
            resume_listed(reading, payload, i);
        thread->unknown_frames = depth - listed;
    }
    thread->broken = false;
    thread->ended_early = 0;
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
        [RECORD_STACK] = 1, [RECORD_RESUME] = 2, [RECORD_ARGUMENT] = 1,
        [RECORD_STALL] = 1, [RECORD_MARK] = 2,   [RECORD_CUSTOM] = 2,
        [RECORD_TYPED] = 2, [RECORD_WAIT] = 2,   [RECORD_VALUES] = 1};
    struct tracee_thread *thread = reading->thread;
    struct held_entry *held = last_held(thread);
    size_t words = record_words(word);
    if (words < least_words[record_type(word)])
        return;
    switch (record_type(word)) {
    case RECORD_STACK:
        read_stack(reading, payload, words);
        break;
    case RECORD_JUMP:
        if (!thread->ended_early)
            add(reading, (struct trace_event){.kind = EVENT_JUMP});
        break;
    case RECORD_GAP:
        thread->broken = true;
        break;
    case RECORD_RESUME:
        resume(reading, payload[0], payload[1]);
        break;
    case RECORD_ARGUMENT:
        if (held) {
            held->argument = payload[0];
            held->has_argument = true;
        } else {
            add(reading, (struct trace_event){.kind = EVENT_ARGUMENT, .value = payload[0]});
        }
        break;
    case RECORD_VALUES:
        if (!thread->ended_early)
            read_values(reading, payload, words);
        break;
    case RECORD_STALL:
        // A short stall is not worth keeping a short call for.
        if (!held || payload[0] >= reading->collector->config.min_ticks / 2)
            add(reading, (struct trace_event){.kind = EVENT_STALL, .value = payload[0]});
        break;
    case RECORD_WAIT:
        if (reading->collector->wait_read)
            reading->collector->wait_read(reading->collector->wait_listener, reading->tracee,
                                          thread, reading->time, payload + 2,
                                          MIN(payload[1], (uint64_t)(words - 2) * sizeof *payload));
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
        read_entry(reading, word);
        break;
    case WORD_EXIT:
        read_exit(reading, 0);
        break;
    case WORD_TAIL:
        read_exit(reading, EXIT_TAIL);
        break;
    case WORD_BOUNDED:
        if (reading->thread->ended_early)
            reading->thread->ended_early--;
        else
            read_exit(reading, EXIT_BOUNDED);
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

// The last epoch may have read entries that the runtime has erased since. Goes back to the first.
static void take_back_erased(struct tracee_thread *thread, const struct word_walk *buffer)
{
    for (const struct held_entry *held; (held = last_held(thread)); thread->held.count--) {
        if (held->sequence != thread->position.sequence ||
            (held->place < buffer->end - buffer->next && buffer->next[held->place] == held->word))
            return;
        if (held->written)
            trace_stream_add(thread->stream, &(struct trace_event){.kind = EVENT_EXIT});
        thread->position.words = held->place;
    }
}

// Where the first event after `until` lies, or the end.
static const uint64_t *end_at(struct word_walk walk, uint64_t until)
{
    const uint64_t *end = walk.next;
    while (word_next(&walk)) {
        if (word_time(&walk) > until)
            return end;
        end = walk.next;
    }
    return walk.end;
}

// The recorder has found a call over whose thread has had no event since, and may never have one.
static void end_jump(struct reading *reading, const struct buffer *buffer, uint64_t until)
{
    struct tracee_thread *thread = reading->thread;
    reading->time = buffer_jump_over(buffer);
    if (!reading->time || reading->time > until || thread->ended_early)
        return;
    for (; thread->ended_early < (buffer->header->jump_place & JUMP_CALLS_MASK);
         thread->ended_early++)
        read_exit(reading, EXIT_BOUNDED);
}

uint64_t events_written(const struct tracee_thread *thread, const struct buffer *buffer)
{
    if (!thread || buffer->sequence > thread->position.sequence)
        return 0;
    uint32_t read = (uint32_t)sizeof *buffer->header + 8 * thread->position.words;
    return arena_event_count(buffer->header,
                             buffer->sequence < thread->position.sequence ? buffer->filled : read);
}

bool events_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
                 const struct buffer *buffer, uint64_t until)
{
    struct event_position *position = &thread->position;
    if (thread->finished || buffer->sequence < position->sequence)
        return true;
    if (!thread->stream)
        thread->stream = trace_stream_open(collector->writer, thread->number);
    if (buffer->sequence > position->sequence) {
        // Unless it follows a whole buffer, its stack cannot be deduced from what came before.
        thread->broken |= buffer->sequence != position->sequence + 1 || !position->whole;
        *position = (struct event_position){.sequence = buffer->sequence};
    }
    struct word_walk walk = word_walk(buffer->header, buffer->filled);
    const uint64_t *first = walk.next, *end = walk.end;
    tracee->written_events -= events_written(thread, buffer);
    take_back_erased(thread, &walk);
    walk.next += MIN((ptrdiff_t)position->words, end - first);
    walk.time_high = position->time_high;
    if (until != UINT64_MAX)
        walk.end = end_at(walk, until);

    struct reading reading = {collector, tracee, .thread = thread};
    while (word_next(&walk)) {
        reading.time = word_time(&walk);
        reading.place = (uint32_t)(walk.next - 1 - first);
        if (word_kind(walk.word) == WORD_RECORD)
            read_record(&reading, walk.word, walk.payload);
        else
            read_word(&reading, walk.word);
        bool has_stack_values =
            word_kind(walk.word) == WORD_RECORD && record_type(walk.word) == RECORD_STACK_VALUES;
        reading.stack_values = walk.payload;
        reading.stack_value_words = has_stack_values ? record_words(walk.word) : 0;
        if (!collector->config.min_ticks)
            walk.next +=
                trace_stream_add_words(thread->stream, walk.next, (size_t)(walk.end - walk.next),
                                       walk.time_high, tracee->functions, tracee->id_limit);
    }
    if (walk.end == end)
        end_jump(&reading, buffer, until);
    *position = (struct event_position){buffer->sequence, (uint32_t)(walk.end - first),
                                        walk.time_high, walk.end == end && !buffer->partial};
    tracee->written_events += events_written(thread, buffer);
    return walk.end == end;
}

void events_finish(struct tracee_thread *thread, uint64_t end)
{
    if (!thread->stream)
        return;
    release_held(thread);
    trace_stream_close(thread->stream, end);
    thread->stream = NULL;
}
