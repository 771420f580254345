// Tables, call trees and waits come out of a file as they went in.
#include "recording.h"

#include <fcntl.h>

#include "format/histogram.h"

static void every_field_survives(void **state)
{
    (void)state;
    struct recording recording = {.fd = memfd_create("recording", 0)};
    struct trace_header header = {MODE_FLIGHT, "app -v",    "host",           "aarch64",
                                  "tsc",       "--depth 3", 2 * GIGAHERTZ,    1000,
                                  77,          4,           .has_waits = true};
    struct trace_writer *writer = recording.writer = trace_writer_new(recording.fd, "", &header);
    add_rows(writer, 0, 1);
    trace_writer_add_function(writer, &(struct trace_function){"f(\x1b\xff)", "_Z1f", "/a.c", "a.c",
                                                               7, 0, 9, UINT64_MAX});
    trace_writer_add_function(writer, &(struct trace_function){"span", "", .object = TRACE_NONE});
    trace_writer_flush(writer);
    trace_writer_set_process(writer, 0, &(struct trace_process){5, 4, "renamed", -1, 0, false});
    trace_writer_set_thread(writer, 0, &(struct trace_thread){0, 6, "main", 1200, 1800});
    trace_writer_mute(writer, &(struct trace_mute){1, 0, 1400});
    trace_writer_trigger(writer, &(struct trace_trigger){1, 0, 1400, 1600});
    trace_writer_note(writer, "100% noted");
    const struct trace_losses losses = {1, 2, 3, UINT64_MAX, 4, 5, 7, 6};
    trace_writer_losses(writer, &losses);
    const struct trace_calibration calibration = {2, {{1.5, 2.5, 3.5}, {60, 0.25, -1}}};
    trace_writer_calibration(writer, &calibration);
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, 3000);

    SCOPED(trace_close) struct trace *trace = open_file(&file);
    SCOPED(free_pointer)
    char *texts = xasprintf("%s %u|%s|%s|%s|%s|%s|%s|%s", trace->format, trace->version,
                            trace->command, trace->host, trace->architecture, trace->clock,
                            trace->options, trace->objects[0].path, trace->objects[0].build_id);
    assert_string_equal(texts, "fluoro 1|app -v|host|aarch64|tsc|--depth 3|/bin/app|00ff");
    assert_true(trace->mode == MODE_FLIGHT && trace->has_waits && trace->runs == 4);
    assert_true(trace->started_unix_ns == 77 && trace->duration == 1000);
    const struct trace_function *f = &trace->functions[0], *span = &trace->functions[1];
    assert_string_equal(f->name, "f(\x1b\xff)");
    assert_string_equal(f->symbol, "_Z1f");
    assert_string_equal(f->file, "/a.c");
    assert_string_equal(f->unit, "a.c");
    assert_true(f->line == 7 && f->object == 0 && f->xray_id == 9 && f->address == UINT64_MAX);
    assert_true(span->object == TRACE_NONE && !span->file && !span->unit && !*span->symbol);
    const struct trace_process *process = &trace->processes[0];
    assert_true(process->pid == 5 && process->parent_pid == 4 && process->wait_status == -1);
    assert_string_equal(process->name, "renamed");
    const struct trace_thread *thread = &trace->threads[0];
    assert_true(thread->tid == 6 && thread->start == 100 && thread->end == 400);
    assert_string_equal(thread->name, "main");
    assert_true(trace->mute_count == 1 && trace->trigger_count == 1 && trace->warning_count == 1);
    assert_true(trace->mutes[0].function == 1 && trace->mutes[0].time == 200);
    assert_true(trace->triggers[0].start == 200 && trace->triggers[0].end == 300);
    assert_string_equal(trace->warnings[0], "100% noted");
    assert_memory_equal(&trace->losses, &losses, sizeof losses);
    assert_int_equal(trace->calibration.count, 2);
    assert_memory_equal(trace->calibration.points, calibration.points, sizeof calibration.points);
}

enum { TREES = 2000, FUNCTIONS = 500, LARGE_TREE = 100000 };

// Tree `number` is the same each time. The caller frees its arrays.
static struct trace_tree random_tree(uint64_t number)
{
    uint64_t seed = number;
    size_t size = number == 7 ? LARGE_TREE : random_below(&seed, 6);
    struct trace_node *nodes = xcalloc(size, sizeof *nodes);
    struct trace_bucket *buckets = xcalloc(size / 2, sizeof *buckets);
    for (size_t i = 0; i < size; i++) {
        nodes[i].parent = (uint32_t)random_below(&seed, i + 1) - 1;
        nodes[i].function = random_below(&seed, FUNCTIONS);
        nodes[i].calls = random_below(&seed, 3);
        nodes[i].total = random_below(&seed, UINT64_C(1) << 40);
        nodes[i].max = random_below(&seed, nodes[i].total + 1);
        nodes[i].unfinished = random_below(&seed, 2);
    }
    for (size_t i = 0; i < size / 2; i++)
        buckets[i] = (struct trace_bucket){nodes[i].function, i % HISTOGRAM_BUCKETS, nodes[i].max};
    return (struct trace_tree){number / 2 % 3, nodes, size, buckets, size / 2, .waits = NULL};
}

static void tree_free(const struct trace_tree *tree)
{
    free((void *)tree->nodes);
    free((void *)tree->buckets);
}

static bool compare_tree(void *context, const struct trace_tree *tree)
{
    SCOPED(tree_free) struct trace_tree wanted = random_tree((*(uint64_t *)context)++);
    assert_int_equal(tree->thread, wanted.thread);
    assert_int_equal(tree->node_count, wanted.node_count);
    assert_int_equal(tree->bucket_count, wanted.bucket_count);
    assert_memory_equal(tree->nodes, wanted.nodes, tree->node_count * sizeof *tree->nodes);
    assert_memory_equal(tree->buckets, wanted.buckets, tree->bucket_count * sizeof *tree->buckets);
    return true;
}

static struct bytes file_of_trees(void)
{
    struct recording recording = recording_begin(MODE_PROFILE, GIGAHERTZ, FUNCTIONS, 3);
    for (uint64_t i = 0; i < TREES; i++) {
        SCOPED(tree_free) struct trace_tree tree = random_tree(i);
        trace_writer_tree(recording.writer, &tree);
    }
    return recording_finish(recording, 0);
}

static void trees_survive(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = file_of_trees();
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    uint64_t count = 0;
    struct error err;
    assert_true(trace_read_trees(trace, SIZE_MAX, compare_tree, &count, &err));
    assert_int_equal(count, TREES);
    assert_int_equal(trace->warning_count, 0);
}

static bool find_largest(void *context, const struct trace_tree *tree)
{
    for (size_t i = 0; i < tree->node_count; i++)
        assert_true(tree->nodes[i].parent == TRACE_NONE || tree->nodes[i].parent < i);
    *(size_t *)context = MAX(*(size_t *)context, tree->node_count);
    return true;
}

static void a_large_tree_loses_only_its_damaged_piece(void **state)
{
    (void)state;
    SCOPED(bytes_free) struct bytes file = file_of_trees();
    file.data[file.size / 2] ^= 1;
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    size_t largest = 0;
    struct error err;
    assert_true(trace_read_trees(trace, SIZE_MAX, find_largest, &largest, &err));
    assert_in_range(largest, LARGE_TREE * 9 / 10, LARGE_TREE - 1);
    assert_true(warns_of(trace, "call trees"));
}

// Wait N of every thread runs from 100 N to 100 N + 40.
static bool count_wait(void *context, const struct trace_wait *wait)
{
    uint64_t *next = context;
    assert_int_equal(wait->start, *next * 100);
    assert_int_equal(wait->end, *next * 100 + 40);
    assert_int_equal(wait->runnable, *next % 3 == 0);
    ++*next;
    return true;
}

static void waits_are_found_by_thread_and_time(void **state)
{
    (void)state;
    enum { WAITS = 30000, THREADS = 3 };
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 0, THREADS);
    for (uint64_t i = 0; i < WAITS; i++)
        for (uint32_t thread = 0; thread < THREADS; thread++)
            trace_writer_wait(recording.writer, thread,
                              &(struct trace_wait){i * 100, i * 100 + 40, i % 3 == 0});
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, 0);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    uint64_t seed = 1;
    for (uint32_t round = 0; round < 100; round++) {
        uint64_t first = random_below(&seed, WAITS), next = first;
        uint64_t last = first + random_below(&seed, WAITS - first);
        struct error err;
        assert_true(trace_read_waits(trace, round % THREADS, first * 100 + 20, last * 100 + 70,
                                     count_wait, &next, &err));
        assert_int_equal(next, last + 1);
    }
}

static struct trace_blocking blocking_number(uint64_t n)
{
    static const struct wait_site sites[] = {{WAIT_MUTEX, "pthread_mutex_lock", "a.c", 41},
                                             {WAIT_MUTEX, "pthread_mutex_lock", "b.c", 41},
                                             {WAIT_FSYNC, "fsync", "", 0}};
    return (struct trace_blocking){n * 100,  n * 100 + 40,      n % 2 ? n * 100 + 30 : 0,
                                   -(n % 5), (uint32_t)(n % 7), sites[n % COUNT_OF(sites)]};
}

static bool check_blocking(void *context, const struct trace_blocking *found)
{
    struct trace_blocking wanted = blocking_number((*(uint64_t *)context)++);
    assert_true(found->start == wanted.start && found->end == wanted.end);
    assert_true(found->woken == wanted.woken && found->waker_tid == wanted.waker_tid);
    assert_true(found->address == wanted.address && !wait_site_order(&found->site, &wanted.site));
    return true;
}

static void blocking_calls_survive_beside_waits(void **state)
{
    (void)state;
    enum { CALLS = 40000 };
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, 0, 2);
    for (uint64_t i = 0; i < CALLS; i++) {
        struct trace_blocking blocking = blocking_number(i);
        trace_writer_blocking(recording.writer, 0, &blocking);
        trace_writer_blocking(recording.writer, 1, &blocking);
        trace_writer_wait(recording.writer, 1,
                          &(struct trace_wait){i * 100, i * 100 + 40, !(i % 3)});
    }
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, 0);
    SCOPED(trace_close) struct trace *trace = open_file(&file);
    struct error err;
    uint64_t calls = 700, waits = 0;
    assert_true(trace_read_blocking(trace, 1, 70020, UINT64_MAX, check_blocking, &calls, &err));
    assert_true(trace_read_waits(trace, 1, 0, UINT64_MAX, count_wait, &waits, &err));
    assert_true(trace->has_blocking && calls == CALLS && waits == CALLS);
}

static void a_failed_write_is_reported_at_the_end(void **state)
{
    (void)state;
    SCOPED(close_fd) int fd = open("/dev/full", O_WRONLY);
    struct trace_writer *writer = trace_writer_new(fd, "out.data", &(struct trace_header){0});
    add_rows(writer, 3, 1);
    trace_stream_add(trace_stream_open(writer, 0), &(struct trace_event){.kind = EVENT_ENTER});
    assert_true(trace_writer_failed(writer));
    struct error err;
    assert_false(trace_writer_finish(writer, 0, &err));
    assert_string_equal(err.message, "cannot write out.data: No space left on device");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_survives),
        cmocka_unit_test(trees_survive),
        cmocka_unit_test(a_large_tree_loses_only_its_damaged_piece),
        cmocka_unit_test(waits_are_found_by_thread_and_time),
        cmocka_unit_test(blocking_calls_survive_beside_waits),
        cmocka_unit_test(a_failed_write_is_reported_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
