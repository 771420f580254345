// Events come out of a file as a simple model says that they went in.
#include "recording.h"

#include "format/event.h"

enum { FUNCTIONS = 66000, IDS = 300, THREADS = 5 };

// What the writer promises to do with each event, with no thought for speed.
struct model {
    struct trace_stream *stream;
    struct history history;
    uint64_t clock;
};

static void model_close(struct history *history, struct trace_event event)
{
    event.function = history->stack.items[--history->stack.count].function;
    vector_push(&history->events, event);
}

static void model_add(struct history *history, struct trace_event event)
{
    bool closes = event.kind == EVENT_EXIT || event.kind == EVENT_SUSPEND;
    if ((closes || event.kind == EVENT_ARGUMENT) && !history->stack.count)
        return;
    while (event.kind == EVENT_GAP && history->stack.count)
        model_close(history, (struct trace_event){.kind = EVENT_SUSPEND, .time = history->time});
    history->time = event.time = MAX(event.time, history->time);
    if (event.kind == EVENT_ENTER || event.kind == EVENT_RESUME)
        vector_push(&history->stack, (struct trace_frame){.function = event.function});
    if (event.size)
        event.function = sum_of(event.data, event.size);
    if (closes)
        model_close(history, event);
    else
        vector_push(&history->events, event);
}

static uint64_t random_step(uint64_t *seed)
{
    static const uint64_t ranges[] = {1, 30, 30, 30, 260, 260, 5000, 1 << 22};
    return random_below(seed, ranges[random_below(seed, COUNT_OF(ranges))]);
}

static void add_random_event(struct model *model, uint64_t *seed)
{
    static uint8_t payload[UINT16_MAX];
    model->clock += random_below(seed, 500) ? random_step(seed) : UINT64_C(1) << 34;
    struct trace_event event = {.time = model->clock, .kind = random_below(seed, EVENT_GAP)};
    if (!random_below(seed, 200))
        event.kind = EVENT_GAP;
    if (event.kind == EVENT_ENTER || event.kind == EVENT_RESUME)
        event.function = random_below(seed, FUNCTIONS);
    if (event.kind == EVENT_EXIT)
        event.flags = random_below(seed, 8);
    if (event.kind == EVENT_RESUME || event.kind == EVENT_STALL)
        event.value = random_step(seed);
    if (event.kind >= EVENT_ARGUMENT && event.kind <= EVENT_TYPED)
        event.value = random_below(seed, UINT64_MAX);
    if (event.kind >= EVENT_MARK && event.kind <= EVENT_TYPED) {
        event.size = random_below(seed, 300) ? random_below(seed, 20) : UINT16_MAX;
        event.data = payload;
        payload[random_below(seed, 20)]++;
    }
    trace_stream_add(model->stream, &event);
    model_add(&model->history, event);
}

static void add_random_words(struct model *model, uint64_t *seed, const uint32_t *functions)
{
    static const uint8_t flags[] = {[WORD_TAIL] = EXIT_TAIL, [WORD_UNWOUND] = EXIT_UNWOUND, 0};
    uint64_t words[2000];
    size_t count = random_below(seed, random_below(seed, 8) ? 20 : COUNT_OF(words));
    uint32_t high = model->clock >> 32;
    for (size_t i = 0; i < count; i++) {
        model->clock += random_step(seed);
        uint32_t low = (uint32_t)model->clock - (random_below(seed, 50) ? 0 : 40);
        uint32_t kind = random_below(seed, 2) ? WORD_ENTER : 1 + random_below(seed, WORD_SUSPEND);
        uint32_t id = 1 + random_below(seed, kind == WORD_ENTER ? IDS - 1 : IDS + 9);
        words[i] = word_make(kind, id, low);
        struct trace_event event = {.time = (uint64_t)high << 32 | low, .flags = flags[kind]};
        if (kind == WORD_ENTER)
            event.function = functions[id] - 1;
        else
            event.kind = kind == WORD_SUSPEND ? EVENT_SUSPEND : EVENT_EXIT;
        model_add(&model->history, event);
    }
    assert_int_equal(trace_stream_add_words(model->stream, words, count, high, functions, IDS),
                     count);
}

static void assert_same_events(const struct history *got, const struct history *wanted)
{
    assert_int_equal(got->events.count, wanted->events.count);
    for (size_t i = 0; i < wanted->events.count; i++) {
        const struct trace_event *a = &got->events.items[i], *b = &wanted->events.items[i];
        if (a->kind != b->kind || a->time != b->time || a->function != b->function ||
            a->value != b->value || a->flags != b->flags || a->size != b->size)
            fail_msg("event %zu differs; it should be of kind %d", i, b->kind);
    }
}

static void round_trip(uint64_t seed, size_t steps, uint64_t flush_odds)
{
    uint32_t functions[IDS] = {0};
    for (size_t id = 1; id < IDS; id++)
        functions[id] = 1 + (id % 16 ? random_below(&seed, FUNCTIONS) : 65500 + id / 8);
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, FUNCTIONS, THREADS);
    struct model models[THREADS] = {0};
    for (uint32_t i = 0; i < THREADS; i++)
        models[i].stream = trace_stream_open(recording.writer, i);
    for (size_t step = 0; step < steps; step++) {
        struct model *model = &models[random_below(&seed, 1 + random_below(&seed, THREADS))];
        if (random_below(&seed, 2))
            add_random_event(model, &seed);
        else
            add_random_words(model, &seed, functions);
        assert_int_equal(trace_stream_depth(model->stream), model->history.stack.count);
        if (!random_below(&seed, flush_odds))
            trace_writer_flush(recording.writer);
    }
    const uint64_t end = UINT64_C(1) << 50;
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, end);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(trace->warning_count, 0);
    for (size_t i = 0; i < THREADS; i++) {
        while (models[i].history.stack.count)
            model_add(
                &models[i].history,
                (struct trace_event){.kind = EVENT_EXIT, .flags = EXIT_UNFINISHED, .time = end});
        assert_same_events(&reading.threads[i], &models[i].history);
        history_free(&models[i].history);
    }
}

static void random_events_survive(void **state)
{
    (void)state;
    round_trip(1, 12000, UINT64_MAX);
    round_trip(2, 4000, 300);
    round_trip(3, 2000, 3);
}

static void words_stop_where_the_caller_must_act(void **state)
{
    (void)state;
    const uint32_t functions[] = {0, 1, 0};
    const uint64_t stops[] = {word_make(WORD_RECORD, 1, 9), word_make(WORD_ENTER, 2, 9),
                              word_make(WORD_ENTER, 3, 9), word_make((enum word_kind)9, 1, 9)};
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 1, 1);
    struct trace_stream *stream = trace_stream_open(recording.writer, 0);
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        const uint64_t words[] = {word_make(WORD_ENTER, 1, 5), word_make(WORD_ENTER, 1, 6),
                                  stops[i], word_make(WORD_EXIT, 1, 9)};
        assert_int_equal(trace_stream_add_words(stream, words, 4, 0, functions, 3), 2);
    }
    assert_int_equal(trace_stream_depth(stream), 8);
    free(recording_finish(recording, 10).data);
}

static void add(struct trace_stream *stream, uint8_t kind, uint32_t function, uint64_t time)
{
    trace_stream_add(stream,
                     &(struct trace_event){.kind = kind, .function = function, .time = time});
}

static void ticks_become_nanoseconds_by_the_last_rate(void **state)
{
    (void)state;
    const uint64_t start = UINT64_C(1) << 55, rate = 3000000000, hour = 3600 * rate;
    struct recording recording = {.fd = memfd_create("recording", 0)};
    recording.writer = trace_writer_new(
        recording.fd, "recording",
        &(struct trace_header){.mode = MODE_TRACE, .ticks_per_second = 7777, .start_ticks = start});
    add_rows(recording.writer, 1, 1);
    struct trace_stream *stream = trace_stream_open(recording.writer, 0);
    add(stream, EVENT_ENTER, 0, start - 5);
    add(stream, EVENT_ENTER, 0, start + 3000);
    trace_writer_flush(recording.writer);
    add(stream, EVENT_EXIT, 0, start + hour);
    trace_writer_clock(recording.writer, rate);
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, start + hour);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    const struct trace_event *events = reading.threads[0].events.items;
    assert_int_equal(events[0].time, 0);
    assert_int_equal(events[1].time, 1000);
    assert_in_range(events[2].time, UINT64_C(3600) * GIGAHERTZ, UINT64_C(3600) * GIGAHERTZ + 10);
    assert_int_equal(trace->duration, events[2].time);
}

static void an_absurd_time_spares_other_threads(void **state)
{
    (void)state;
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 1, 2);
    add(trace_stream_open(recording.writer, 0), EVENT_ENTER, 0, UINT64_MAX);
    add(trace_stream_open(recording.writer, 1), EVENT_ENTER, 0, 5);
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, 9);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(reading.calls, 2);
    assert_int_equal(reading.threads[1].events.items[1].time, 9);
}

static void deep_stacks_stay_linear(void **state)
{
    (void)state;
    enum { DEPTH = 300000, LEAVES = 300000 };
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 2, 1);
    struct trace_stream *stream = trace_stream_open(recording.writer, 0);
    uint64_t time = 0;
    for (size_t i = 0; i < DEPTH; i++)
        add(stream, EVENT_ENTER, 0, time += 10);
    for (size_t i = 0; i < 2 * (size_t)LEAVES; i++)
        add(stream, i % 2 ? EVENT_EXIT : EVENT_ENTER, 1, time += 10);
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, time);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(reading.calls, DEPTH + LEAVES);
    assert_in_range(trace->segment_count, 2, 8);
    assert_in_range(file.size, 1, DEPTH + LEAVES);
}

static void tiny_threads_are_cheap(void **state)
{
    (void)state;
    enum { COUNT = 20000 };
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 1, 0);
    for (uint32_t i = 0; i < COUNT; i++) {
        uint64_t time = i * UINT64_C(31000);
        struct trace_thread thread = {0, 100 + i, "worker", time, time + 900};
        struct trace_stream *stream =
            trace_stream_open(recording.writer, trace_writer_add_thread(recording.writer, &thread));
        add(stream, EVENT_ENTER, 0, time);
        add(stream, EVENT_EXIT, 0, time + 800);
        trace_stream_close(stream, thread.end);
    }
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, GIGAHERTZ);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(reading.calls, COUNT);
    assert_int_equal(trace->threads[COUNT - 1].tid, 99 + COUNT);
    assert_in_range(file.size, 1, 32 * COUNT);
}

static void many_live_streams_are_written_out(void **state)
{
    (void)state;
    enum { COUNT = 4000, WORDS = 1000, ROUNDS = 3 };
    const uint32_t functions[] = {1};
    uint64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = word_make(i % 2 ? WORD_EXIT : WORD_ENTER, 0, i);
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 1, COUNT);
    static struct trace_stream *streams[COUNT];
    for (uint32_t i = 0; i < COUNT * ROUNDS; i++) {
        if (i < COUNT)
            streams[i] = trace_stream_open(recording.writer, i);
        trace_stream_add_words(streams[i % COUNT], words, WORDS, i / COUNT, functions, 1);
    }
    // No segment is full yet, so only the limit on memory can have sent events to the file.
    SCOPED(bytes_free) struct bytes early = file_bytes(recording.fd);
    SCOPED(trace_close) struct trace *trace = open_file(&early);
    uint64_t events = 0;
    for (size_t i = 0; i < trace->segment_count; i++)
        events += trace->segments[i].events;
    assert_true(events > COUNT * WORDS * ROUNDS / 2);
    free(recording_finish(recording, 0).data);
}

static void an_argument_stays_with_its_entry(void **state)
{
    (void)state;
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 1, 1);
    struct trace_stream *stream = trace_stream_open(recording.writer, 0);
    for (uint64_t i = 0; i < 40000; i++) {
        add(stream, EVENT_ENTER, 0, i);
        trace_stream_add(stream, &(struct trace_event){.kind = EVENT_ARGUMENT, .value = 1});
        add(stream, EVENT_EXIT, 0, i);
    }
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, 0);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    assert_true(trace->segment_count > 5);
    uint64_t first = 0;
    for (size_t i = 0; i < trace->segment_count; first += trace->segments[i++].events)
        assert_int_not_equal(first % 3, 1);
}

static void a_redirected_writer_goes_on_in_a_whole_file(void **state)
{
    (void)state;
    for (int continued = 0; continued < 2; continued++) {
        struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 2, 1);
        struct trace_stream *stream = trace_stream_open(recording.writer, 0);
        add(stream, EVENT_ENTER, 0, 10);
        trace_writer_flush(recording.writer);
        add(stream, EVENT_ENTER, 1, 30);

        SCOPED(bytes_free) struct bytes first = file_bytes(recording.fd);
        close(recording.fd);
        recording.fd = memfd_create("second", 0);
        if (continued)
            assert_int_equal(write(recording.fd, first.data, first.size), first.size);
        trace_writer_redirect(recording.writer, recording.fd, "second", continued);
        SCOPED(bytes_free) struct bytes file = recording_finish(recording, 50);
        SCOPED(trace_close) struct trace *trace = open_file(&file);
        SCOPED(reading_free) struct reading reading = read_events(trace);
        assert_int_equal(trace->warning_count, 0);
        assert_string_equal(trace->functions[1].name, "f1");
        assert_int_equal(reading.calls, 1 + continued);
        assert_int_equal(reading.gaps, !continued);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_events_survive),
        cmocka_unit_test(words_stop_where_the_caller_must_act),
        cmocka_unit_test(ticks_become_nanoseconds_by_the_last_rate),
        cmocka_unit_test(an_absurd_time_spares_other_threads),
        cmocka_unit_test(deep_stacks_stay_linear),
        cmocka_unit_test(tiny_threads_are_cheap),
        cmocka_unit_test(many_live_streams_are_written_out),
        cmocka_unit_test(an_argument_stays_with_its_entry),
        cmocka_unit_test(a_redirected_writer_goes_on_in_a_whole_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
