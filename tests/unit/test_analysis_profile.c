// Random recordings are profiled under random selections, and compared with a model that hands out
// each gap between two events on its own.
#include "recording.h"

#include "analysis/profile/profile.h"
#include "analysis/walk/calls.h"

enum { FUNCTIONS = 6, THREADS = 2, MAX_DEPTH = 7 };

struct story {
    VECTOR(struct trace_event) events;
    VECTOR(struct trace_wait) waits;
};

struct sums {
    uint64_t calls[FUNCTIONS], self[FUNCTIONS], total[FUNCTIONS], waiting[FUNCTIONS];
};

static void tell(struct story *story, uint64_t *seed, size_t length)
{
    uint64_t now = 0;
    for (size_t depth = 0; story->events.count < length || depth;) {
        uint64_t gap = 2 + random_below(seed, 200);
        if (!random_below(seed, 40))
            vector_push(&story->waits, (struct trace_wait){now + 1, now + gap - 1, gap & 1});
        now += gap;
        struct trace_event event = {.time = now, .function = random_below(seed, FUNCTIONS)};
        bool odd = !random_below(seed, 30);
        if (!random_below(seed, 25)) {
            event.kind = odd ? EVENT_MARK : EVENT_STALL;
            event.value = gap / 2;
        } else if (story->events.count < length && random_below(seed, MAX_DEPTH) >= depth) {
            event.kind = odd ? EVENT_RESUME : EVENT_ENTER;
            depth++;
        } else if (depth) {
            event.kind = odd ? EVENT_SUSPEND : EVENT_EXIT;
            depth--;
        }
        vector_push(&story->events, event);
    }
}

static uint64_t overlap(uint64_t start, uint64_t end, const struct selection *selection)
{
    start = MAX(start, selection->from);
    end = selection->to ? MIN(end, selection->to) : end;
    return end > start ? end - start : 0;
}

// The selected part of a stack: [*first, result).
static size_t select_frames(const uint32_t *stack, size_t depth, const struct selection *selection,
                            size_t *first)
{
    for (*first = 0; selection->function_count && *first < depth && stack[*first] != 1;)
        ++*first;
    return selection->max_depth ? MIN(depth, *first + selection->max_depth) : depth;
}

static void model(const struct story *story, const struct selection *selection, struct sums *sums)
{
    uint32_t stack[MAX_DEPTH];
    size_t depth = 0, wait = 0, first;
    uint64_t before = 0;
    for (size_t i = 0; i < story->events.count; i++) {
        const struct trace_event *event = &story->events.items[i];
        uint64_t until = event->time - (event->kind == EVENT_STALL ? event->value : 0);
        uint64_t time = overlap(before, until, selection), waited = 0;
        for (; wait < story->waits.count && story->waits.items[wait].start < event->time; wait++)
            waited += overlap(story->waits.items[wait].start,
                              MIN(story->waits.items[wait].end, until), selection);
        size_t end = select_frames(stack, depth, selection, &first);
        bool counted[FUNCTIONS] = {0};
        for (size_t at = first; at < end; counted[stack[at++]] = true) {
            sums->total[stack[at]] += counted[stack[at]] ? 0 : time;
            sums->self[stack[at]] += at + 1 == end ? time : 0;
            sums->waiting[stack[at]] += at + 1 == end ? waited : 0;
        }
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            stack[depth++] = event->function;
        depth -= event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND;
        if (event->kind == EVENT_ENTER && select_frames(stack, depth, selection, &first) == depth &&
            first < depth)
            sums->calls[event->function] += overlap(event->time, event->time + 1, selection);
        before = event->time;
    }
}

static struct trace *record(const struct story *stories, size_t count,
                            const struct trace_calibration *calibration)
{
    struct recording recording = recording_begin(MODE_TRACE, GIGAHERTZ, FUNCTIONS, THREADS);
    trace_writer_has_waits(recording.writer, true);
    trace_writer_calibration(recording.writer, calibration);
    uint64_t end = 0;
    for (uint32_t thread = 0; thread < count; thread++) {
        const struct story *story = &stories[thread];
        struct trace_stream *stream = trace_stream_open(recording.writer, thread);
        for (size_t i = 0; i < story->events.count; i++) {
            trace_stream_add(stream, &story->events.items[i]);
            end = MAX(end, story->events.items[i].time);
            if (i % 997 == 0)
                trace_writer_flush(recording.writer);
        }
        trace_stream_close(stream, end);
        for (size_t i = 0; i < story->waits.count; i++)
            trace_writer_wait(recording.writer, thread, &story->waits.items[i]);
    }
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, end);
    return open_file(&file);
}

static void check_adds_up(const struct profile *profile)
{
    SCOPED(free_pointer) uint64_t *below = xcalloc(profile->node_count, sizeof *below);
    for (size_t i = profile->node_count; i--;) {
        const struct profile_node *node = &profile->nodes[i];
        assert_int_equal(node->total, node->self + below[i]);
        assert_true(node->waiting <= node->self && node->total <= node->raw_total);
        assert_true(node->parent == TRACE_NONE || node->parent < i);
        if (node->parent != TRACE_NONE)
            below[node->parent] += node->total;
    }
    uint64_t self = 0;
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *row = &profile->functions[i];
        uint64_t median = 0, p99 = 0;
        profile_quantile(profile, row, 0.5, &median);
        profile_quantile(profile, row, 0.99, &p99);
        assert_true(median <= p99 && p99 <= row->max && row->max <= row->total);
        assert_true(row->self <= row->total && row->total <= profile->total);
        self += row->self;
    }
    assert_int_equal(self, profile->total);
}

struct walker {
    struct sums sums;
    uint32_t depth;
    uint64_t now;
};

static void step_to(struct walker *walker, uint64_t time, uint32_t depth)
{
    assert_true(time >= walker->now);
    assert_int_equal(depth, walker->depth);
    walker->now = time;
}

static bool begin_thread(void *context, uint32_t thread)
{
    (void)thread;
    ((struct walker *)context)->now = 0;
    return true;
}

static bool enter(void *context, const struct call *call)
{
    struct walker *walker = context;
    step_to(walker, call->start, call->depth);
    walker->depth++;
    walker->sums.calls[call->function] += !call->resumed;
    return true;
}

static bool leave(void *context, const struct call *call)
{
    struct walker *walker = context;
    walker->depth--;
    step_to(walker, call->end, call->depth);
    walker->sums.self[call->function] += call->end - call->start - call->stalled - call->callees;
    return true;
}

static bool instant(void *context, const struct trace_event *event, uint32_t depth)
{
    step_to(context, event->time, depth);
    return true;
}

static struct sums sums_of_profile(struct trace *trace, const struct profile_options *options)
{
    struct error err;
    SCOPED(profile_free) struct profile *profile = profile_build(trace, options, &err);
    assert_non_null(profile);
    check_adds_up(profile);
    struct sums sums = {0};
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *row = &profile->functions[i];
        sums.calls[row->function] += row->calls;
        sums.self[row->function] += row->self;
        sums.total[row->function] += row->total;
        sums.waiting[row->function] += row->waiting;
    }
    return sums;
}

static void check_selection(struct trace *trace, const struct story *stories,
                            struct profile_options options)
{
    struct sums built = sums_of_profile(trace, &options);
    struct walker walker = {0};
    const struct call_visitor visitor = {begin_thread, enter, leave, instant, NULL, &walker};
    struct error err;
    assert_true(calls_walk(trace, &options.selection, &visitor, &err));
    assert_int_equal(walker.depth, 0);
    if (!options.selection.min_time || !options.selection.from) {
        assert_memory_equal(walker.sums.calls, built.calls, sizeof built.calls);
        assert_memory_equal(walker.sums.self, built.self, sizeof built.self);
    }
    if (!options.selection.min_time) {
        struct sums expected = {0};
        for (size_t thread = options.selection.thread_count; thread < THREADS; thread++)
            model(&stories[thread], &options.selection, &expected);
        assert_memory_equal(&built, &expected, sizeof built);
    }
    options.raw = false;
    assert_memory_equal(sums_of_profile(trace, &options).calls, built.calls, sizeof built.calls);
}

static void profiles_and_walks_agree_with_a_model(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 4; round++) {
        uint64_t seed = round;
        struct story stories[THREADS] = {0};
        for (size_t i = 0; i < THREADS; i++)
            tell(&stories[i], &seed, round ? 4000 : 70000); // the longest is worth several workers
        SCOPED(trace_close)
        struct trace *trace =
            record(stories, THREADS, &(struct trace_calibration){2, {{20, 15, 10}, {150, 30, 60}}});
        assert_true(trace->segment_count > THREADS);
        for (unsigned bits = 0; bits < 128; bits += round ? 1 : 25) {
            struct selection selection = {
                (const char *[]){"101"},
                bits & 1,
                (const char *[]){"f1"},
                bits >> 1 & 1,
                .from = bits & 4 ? random_below(&seed, trace->duration / 2) : 0,
                .max_depth = bits & 16 ? 2 : 0,
                .min_time = bits & 32 ? 300 : 0,
            };
            selection.to = bits & 8 ? selection.from + 1 + random_below(&seed, trace->duration) : 0;
            check_selection(
                trace, stories,
                (struct profile_options){selection, .raw = true, .per_thread = bits & 64});
        }
        for (size_t i = 0; i < THREADS; i++) {
            free(stories[i].events.items);
            free(stories[i].waits.items);
        }
    }
}

static void a_split_call_is_one_sample(void **state)
{
    (void)state;
    struct trace_event events[] = {
        {.time = 0, .kind = EVENT_ENTER},
        {.time = 1000, .kind = EVENT_SUSPEND},
        {.time = 50000, .kind = EVENT_RESUME, .value = 1000},
        {.time = 53000, .kind = EVENT_STALL, .value = 1000},
        {.time = 54000, .kind = EVENT_EXIT},
    };
    struct story story = {.events = {events, COUNT_OF(events), 0}};
    SCOPED(trace_close) struct trace *trace = record(&story, 1, &(struct trace_calibration){0});
    struct error err;
    SCOPED(profile_free) struct profile *profile = profile_build(trace, NULL, &err);
    const struct profile_function *row = profile->functions;
    uint64_t median;
    assert_true(row->calls == 1 && row->bucket_count == 1 && row->buckets[0].count == 1);
    assert_true(profile_quantile(profile, row, 0.5, &median));
    assert_true(median == 4000 && row->max == 4000 && row->total == 4000);
}

static struct trace *record_tree(const struct trace_node *nodes, size_t count,
                                 const struct trace_calibration *calibration)
{
    struct recording recording = recording_begin(MODE_PROFILE, GIGAHERTZ, FUNCTIONS, 1);
    trace_writer_calibration(recording.writer, calibration);
    trace_writer_tree(recording.writer,
                      &(struct trace_tree){0, nodes, count, NULL, 0, .waits = NULL});
    SCOPED(bytes_free) struct bytes file = recording_finish(recording, 1);
    return open_file(&file);
}

static void a_snapshot_is_made_to_add_up(void **state)
{
    (void)state;
    const struct trace_node nodes[] = {
        {TRACE_NONE, 0, 1, 10, 10, 1}, {0, 1, 2, 300, 900, 0}, {0, 1, 1, 100, 100, 0}};
    SCOPED(trace_close)
    struct trace *trace = record_tree(nodes, COUNT_OF(nodes), &(struct trace_calibration){0});
    struct error err;
    SCOPED(profile_free) struct profile *profile = profile_build(trace, NULL, &err);
    check_adds_up(profile);
    assert_int_equal(profile->node_count, 2);
    assert_true(profile->total == 400 && profile->nodes[0].max == 400 &&
                profile->nodes[1].calls == 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_and_walks_agree_with_a_model),
        cmocka_unit_test(a_split_call_is_one_sample),
        cmocka_unit_test(a_snapshot_is_made_to_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
