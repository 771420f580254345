// A damaged file gives every intact chunk, with names and a warning; anything else is refused.
#include "recording.h"

#include "trace/native/chunk.h"

enum { FUNCTIONS = 6, THREADS = 2, ROUNDS = 5, CALLS_PER_ROUND = 20 };
enum {
    ALL_CALLS = THREADS + ROUNDS * CALLS_PER_ROUND,
    MOST_IN_A_CHUNK = THREADS + CALLS_PER_ROUND
};

static void add(struct trace_stream *stream, uint8_t kind, uint64_t value, uint64_t *time)
{
    struct trace_event event = {.kind = kind, .time = *time += 50};
    if (kind == EVENT_ENTER)
        event.function = (uint32_t)value;
    else
        event.value = value;
    trace_stream_add(stream, &event);
}

// Each round is one chunk, and frames stay open across all of them.
static struct bytes sample(uint64_t *flushed)
{
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, FUNCTIONS, THREADS);
    struct trace_stream *streams[THREADS];
    uint64_t time = 0;
    for (uint32_t i = 0; i < THREADS; i++) {
        streams[i] = trace_stream_open(recording.writer, i);
        add(streams[i], EVENT_ENTER, 0, &time);
        add(streams[i], EVENT_ARGUMENT, 42, &time);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        for (uint32_t i = 0; i < CALLS_PER_ROUND; i++) {
            add(streams[i % THREADS], EVENT_ENTER, i % FUNCTIONS, &time);
            add(streams[i % THREADS], i % 7 ? EVENT_EXIT : EVENT_STALL, i % 7 ? 0 : 9, &time);
        }
        trace_writer_flush(recording.writer);
        if (flushed)
            flushed[round] = trace_writer_size(recording.writer);
    }
    return recording_finish(recording, time);
}

static void assert_named(const struct trace *trace)
{
    assert_int_equal(trace->function_count, FUNCTIONS);
    for (size_t i = 0; i < FUNCTIONS; i++)
        assert_string_equal(trace->functions[i].name, ((char[]){'f', (char)('0' + i), 0}));
    assert_int_equal(trace->threads[1].tid, 101);
    assert_int_equal(trace->mode, MODE_TRACE);
}

// The calls that a damaged file yields, with names and a warning.
static uint64_t salvage(const struct bytes *file)
{
    SCOPED(trace_close) struct trace *trace = open_file(file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_named(trace);
    assert_true(trace->warning_count > 0);
    assert_true(reading.calls == ALL_CALLS || warns_of(trace, "missing"));
    return reading.calls;
}

static void a_file_cut_at_any_byte_yields_what_came_before(void **state)
{
    (void)state;
    uint64_t flushed[ROUNDS], calls = 0;
    SCOPED(bytes_free) struct bytes file = sample(flushed);
    for (size_t size = 1, rounds = 0; size < file.size; size++) {
        struct error err;
        SCOPED(trace_close) struct trace *trace = open_bytes(file.data, size, &err);
        if (!trace) {
            assert_in_range(size, 1, 100);
            assert_non_null(strstr(err.message, "cut short"));
            continue;
        }
        SCOPED(reading_free) struct reading reading = read_events(trace);
        rounds += rounds < ROUNDS && size == flushed[rounds];
        assert_true(reading.calls >= calls && reading.calls >= rounds * CALLS_PER_ROUND);
        assert_true(warns_of(trace, "incomplete"));
        if ((calls = reading.calls))
            assert_named(trace);
    }
    assert_int_equal(calls, ALL_CALLS);
}

static void a_flipped_byte_costs_one_chunk(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = sample(NULL);
    for (size_t at = 0; at < file.size; at++) {
        if (at >= NATIVE_MAGIC_SIZE && at < NATIVE_SIGNATURE_SIZE)
            continue; // that makes a newer version
        file.data[at] ^= 1U << at % 8;
        assert_in_range(salvage(&file), ALL_CALLS - MOST_IN_A_CHUNK, ALL_CALLS);
        file.data[at] ^= 1U << at % 8;
    }
}

static struct bytes spliced(const struct bytes *file, size_t at, size_t removed,
                            const void *inserted, size_t size)
{
    struct bytes result = {0};
    bytes_append(&result, file->data, at);
    bytes_append(&result, inserted, size);
    bytes_append(&result, file->data + at + removed, file->size - at - removed);
    return result;
}

static void bytes_lost_or_added_cost_one_chunk(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = sample(NULL);
    for (size_t at = NATIVE_SIGNATURE_SIZE; at < file.size; at += 3) {
        SCOPED(bytes_free) struct bytes shorter = spliced(&file, at, 1, NULL, 0);
        assert_in_range(salvage(&shorter), ALL_CALLS - MOST_IN_A_CHUNK, ALL_CALLS);
        SCOPED(bytes_free) struct bytes longer = spliced(&file, at, 0, CHUNK_MARKER "junk", 8);
        assert_in_range(salvage(&longer), ALL_CALLS - MOST_IN_A_CHUNK, ALL_CALLS);
    }
}

static void a_lost_beginning_keeps_the_names(void **state)
{
    (void)state;
    uint64_t flushed[ROUNDS];
    SCOPED(bytes_free) struct bytes file = sample(flushed);
    memset(file.data, 0, flushed[0]);
    assert_int_equal(salvage(&file), ALL_CALLS - MOST_IN_A_CHUNK);
}

static void a_chunk_that_vanished_is_noticed(void **state)
{
    (void)state;
    uint64_t flushed[ROUNDS];
    SCOPED(bytes_free) struct bytes file = sample(flushed);
    SCOPED(bytes_free)
    struct bytes less = spliced(&file, flushed[1], flushed[2] - flushed[1], NULL, 0);
    assert_int_equal(salvage(&less), ALL_CALLS - CALLS_PER_ROUND);
    SCOPED(trace_close) struct trace *trace = open_file(&less);
    assert_true(warns_of(trace, "missing 1 of its 6 chunks of events, with at least 40 events"));
}

static void a_damaged_body_is_found_when_it_is_read(void **state)
{
    (void)state;
    uint64_t flushed[ROUNDS];
    SCOPED(bytes_free) struct bytes file = sample(flushed);
    file.data[flushed[2] - 1] ^= 1;
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    assert_int_equal(trace->warning_count, 0);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(reading.gaps, THREADS);
    assert_true(warns_of(trace, "40 events are missing"));
}

// The sample with one more chunk, whose checksums are right, before its first.
static struct bytes with_chunk(uint16_t kind, const uint8_t *head, uint32_t size)
{
    SCOPED(bytes_free) struct bytes file = sample(NULL);
    struct chunk_header header;
    assert_true(chunk_parse(file.data + NATIVE_SIGNATURE_SIZE, &header));
    header = (struct chunk_header){NATIVE_VERSION, kind, header.recording, 9, .head_size = size};
    uint8_t chunk[CHUNK_HEADER_SIZE + 32];
    memcpy(chunk + CHUNK_HEADER_SIZE, head, size);
    chunk_seal(chunk, header);
    return spliced(&file, NATIVE_SIGNATURE_SIZE, 0, chunk, CHUNK_HEADER_SIZE + size);
}

static void unknown_chunks_are_skipped_in_silence(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = with_chunk(999, (const uint8_t *)"future", 6);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(reading.calls, ALL_CALLS);
    assert_int_equal(trace->warning_count, 0);
}

static void claims_allocate_nothing(void **state)
{
    (void)state;
    const uint8_t huge_block[] = {0x80, 0x80, 0x80, 0x80, 0x04, 4, 1, 2, 3, 4};
    const uint8_t huge_row_number[] = {8, 8, ROW_OBJECT, 6, 0xff, 0xff, 0xff, 0x1f, 0, 0};
    const uint8_t *heads[] = {huge_block, huge_row_number};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        SCOPED(bytes_free) struct bytes file = with_chunk(CHUNK_TABLES, heads[i], 10);
        SCOPED(trace_close) struct trace *trace = open_file(&file);
        assert_int_equal(trace->object_count, 1);
        assert_true(warns_of(trace, "skipped 46 bytes"));
    }
}

static void a_second_recording_in_the_file_is_set_aside(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = sample(NULL);
    struct recording other = {.fd = memfd_create("other", 0)};
    other.writer = trace_writer_new(other.fd, "other", &(struct trace_header){.command = "other"});
    add_rows(other.writer, 50, 1);
    SCOPED(bytes_free) struct bytes second = recording_finish(other, 0);
    bytes_append(&file, second.data, second.size);
    assert_int_equal(salvage(&file), ALL_CALLS);
}

static void assert_refused(const void *bytes, size_t size, const char *cause)
{
    struct error err;
    assert_null(open_bytes(bytes, size, &err));
    assert_int_equal(err.kind, ERR_DATA);
    if (!strstr(err.message, cause))
        fail_msg("%s", err.message);
}

static void other_files_are_refused_by_name(void **state)
{
    (void)state;
    assert_refused("", 0, "is empty");
    assert_refused("\177ELF\2\1\1", 7, "a program or library");
    assert_refused("\x1f\x8b\x08", 3, "gzip");
    assert_refused("some text\n", 10, "is not a recording");
    SCOPED(bytes_free) struct bytes file = sample(NULL);
    file.data[NATIVE_MAGIC_SIZE] = NATIVE_VERSION + 1;
    assert_refused(file.data, file.size, "newer fluoro");
    struct error err;
    assert_null(trace_open("/", &err));
    assert_non_null(strstr(err.message, "is a directory"));
    assert_null(trace_open("/dev/zero", &err));
    assert_non_null(strstr(err.message, "is not a recording"));
}

static void a_pipe_reads_like_a_file(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = sample(NULL);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], file.data, file.size), file.size);
    close(ends[1]);
    struct error err;
    SCOPED(trace_close) struct trace *trace = trace_open_fd(ends[0], "pipe", &err);
    SCOPED(reading_free) struct reading reading = read_events(trace);
    assert_int_equal(reading.calls, ALL_CALLS);
    assert_int_equal(trace->warning_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_cut_at_any_byte_yields_what_came_before),
        cmocka_unit_test(a_flipped_byte_costs_one_chunk),
        cmocka_unit_test(bytes_lost_or_added_cost_one_chunk),
        cmocka_unit_test(a_lost_beginning_keeps_the_names),
        cmocka_unit_test(a_chunk_that_vanished_is_noticed),
        cmocka_unit_test(a_damaged_body_is_found_when_it_is_read),
        cmocka_unit_test(unknown_chunks_are_skipped_in_silence),
        cmocka_unit_test(claims_allocate_nothing),
        cmocka_unit_test(a_second_recording_in_the_file_is_set_aside),
        cmocka_unit_test(other_files_are_refused_by_name),
        cmocka_unit_test(a_pipe_reads_like_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
