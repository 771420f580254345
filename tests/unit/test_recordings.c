// Files that version 1 of the format wrote must open whole in every later release. They are under
// tests/recordings/ and never change. With an argument, this program writes such files there.
#include "recording.h"

#include <fcntl.h>

#include "analysis/profile/profile.h"
#include "format/histogram.h"
#include "trace/native/layout.h"

enum { MAIN, WORK, LEAF, SPAN, ROUNDS = 12, START = 1000, RATE = 2 * GIGAHERTZ };

static const char *const mode_names[] = {"profile", "count", "trace", "flight"};

static void write_tables(struct trace_writer *writer)
{
    static const struct trace_function functions[] = {
        {"main", "main", "/src/app.cc", NULL, 20, 0, 3, 0x1300},
        {"ns::work(int)", "_ZN2ns4workEi", "/src/app.cc", NULL, 10, 0, 2, 0x1200},
        {"leaf [clone .isra.0]", "leaf.isra.0", "/src/leaf.c", "leaf.c", 3, 0, 1, 0x1100},
        {"request", "", NULL, NULL, 0, TRACE_NONE, 0, 0},
    };
    trace_writer_add_object(writer, &(struct trace_object){"/bin/app", "0123456789abcdef"});
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        trace_writer_add_function(writer, &functions[i]);
    trace_writer_add_process(writer, &(struct trace_process){100, 1, "app", 0, 0, false});
    trace_writer_add_thread(writer, &(struct trace_thread){0, 100, "app", START, START + 40000});
    trace_writer_add_thread(writer, &(struct trace_thread){0, 101, "worker", START, START + 900});
    trace_writer_mute(writer, &(struct trace_mute){LEAF, 0, START + 30000});
    trace_writer_trigger(writer, &(struct trace_trigger){WORK, 0, START + 100, START + 1100});
    trace_writer_losses(writer, &(struct trace_losses){2, 4, 6, .skipped_functions = 8});
    trace_writer_calibration(writer, &(struct trace_calibration){2, {{10, 4, 6}, {80, 1, 2}}});
}

static void write_trees(struct trace_writer *writer, bool timed)
{
    const uint64_t unit = timed ? 1000 : 0;
    const struct trace_node nodes[] = {
        {TRACE_NONE, MAIN, 1, 40 * unit, 40 * unit, 1},
        {0, WORK, ROUNDS, ROUNDS * unit, unit, 0},
        {1, LEAF, ROUNDS, ROUNDS * unit / 10, unit / 10, 0},
    };
    const struct trace_bucket buckets[] = {{WORK, histogram_bucket(500), ROUNDS},
                                           {LEAF, histogram_bucket(50), ROUNDS}};
    trace_writer_tree(writer,
                      &(struct trace_tree){0, nodes, 3, buckets, timed ? 2 : 0, .waits = NULL});
    trace_writer_tree(writer, &(struct trace_tree){.thread = 1});
}

static void write_events(struct trace_writer *writer)
{
    static const struct trace_event round[] = {
        {100, .kind = EVENT_ENTER, .function = WORK},
        {100, 77, .kind = EVENT_ARGUMENT},
        {200, .kind = EVENT_ENTER, .function = LEAF},
        {300, .kind = EVENT_EXIT, .flags = EXIT_TAIL},
        {400, 5, (const uint8_t *)"mark", .size = 4, .kind = EVENT_MARK},
        {410, 0, (const uint8_t *)"\0\1", .size = 2, .kind = EVENT_CUSTOM},
        {420, 9, (const uint8_t *)"typed", .size = 5, .kind = EVENT_TYPED},
        {1100, .kind = EVENT_EXIT},
        {1400, 200, .kind = EVENT_STALL},
    };
    static const struct trace_event fiber[] = {
        {START + 10, .kind = EVENT_GAP},
        {START + 20, 600, .kind = EVENT_RESUME, .function = SPAN},
        {START + 800, .kind = EVENT_SUSPEND},
    };
    struct trace_stream *first = trace_stream_open(writer, 0),
                        *other = trace_stream_open(writer, 1);
    trace_stream_add(first, &(struct trace_event){START, .kind = EVENT_ENTER, .function = MAIN});
    for (size_t i = 0; i < COUNT_OF(fiber); i++)
        trace_stream_add(other, &fiber[i]);
    for (uint64_t i = 0; i < ROUNDS * COUNT_OF(round); i++) {
        struct trace_event event = round[i % COUNT_OF(round)];
        event.time += START + i / COUNT_OF(round) * 2000;
        trace_stream_add(first, &event);
        if (i % 37 == 2)
            trace_writer_flush(writer);
    }
    trace_writer_wait(writer, 0, &(struct trace_wait){START + 500, START + 900, true});
}

static int write_recordings(void)
{
    for (enum trace_mode mode = MODE_PROFILE; mode <= MODE_FLIGHT; mode++) {
        SCOPED(free_pointer)
        char *path = xasprintf("%s/v%d-%s.data", RECORDINGS, NATIVE_VERSION, mode_names[mode]);
        SCOPED(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
        if (fd < 0)
            continue;
        struct trace_header header = {mode,
                                      "app",
                                      "host",
                                      "x86_64",
                                      "tsc",
                                      "",
                                      RATE,
                                      START,
                                      0,
                                      1,
                                      .has_waits = mode >= MODE_TRACE};
        struct trace_writer *writer = trace_writer_new(fd, path, &header);
        write_tables(writer);
        if (mode >= MODE_TRACE)
            write_events(writer);
        else
            write_trees(writer, mode == MODE_PROFILE);
        struct error err;
        if (!trace_writer_finish(writer, START + 40000, &err))
            return 1;
    }
    return 0;
}

static void version_1_opens_whole(void **state)
{
    (void)state;
    static const uint64_t calls[] = {[MAIN] = 1, [WORK] = ROUNDS, [LEAF] = ROUNDS, [SPAN] = 0};
    static const uint64_t times[] = {[WORK] = ROUNDS * 500, [LEAF] = ROUNDS * 50, [SPAN] = 390};
    for (enum trace_mode mode = MODE_PROFILE; mode <= MODE_FLIGHT; mode++) {
        SCOPED(free_pointer) char *path = xasprintf("%s/v1-%s.data", RECORDINGS, mode_names[mode]);
        struct error err;
        SCOPED(trace_close) struct trace *trace = trace_open(path, &err);
        assert_non_null(trace);
        assert_true(trace->mode == mode && trace->duration == 20000);
        assert_true(trace->function_count == 4 && trace->thread_count == 2);
        assert_true(trace->mute_count == 1 && trace->trigger_count == 1);
        assert_true(trace->losses.filtered_calls == 6 && trace->calibration.count == 2);
        assert_string_equal(trace->functions[WORK].name, "ns::work(int)");
        assert_string_equal(trace->functions[LEAF].unit, "leaf.c");
        assert_string_equal(trace->threads[1].name, "worker");

        SCOPED(profile_free)
        struct profile *profile =
            profile_build(trace, &(struct profile_options){.raw = true}, &err);
        assert_int_equal(profile->calls, 1 + 2 * ROUNDS);
        for (size_t i = 0; i < profile->function_count; i++) {
            const struct profile_function *row = &profile->functions[i];
            assert_int_equal(row->calls, calls[row->function]);
            if (mode != MODE_COUNT && row->function != MAIN)
                assert_int_equal(row->total, times[row->function]);
        }
        assert_int_equal(profile->waiting, mode >= MODE_TRACE ? 200 : 0);
        assert_int_equal(trace->warning_count, 0);
    }
}

int main(int count, char **arguments)
{
    (void)arguments;
    const struct CMUnitTest tests[] = {cmocka_unit_test(version_1_opens_whole)};
    return count > 1 ? write_recordings() : cmocka_run_group_tests(tests, NULL, NULL);
}
