#include "engine.h"
#include "runtime/engine/frames.h"
#include "runtime/engine/thread.h"

enum { FUNCTIONS = 5, MAX_DEPTH = 6, PATHS = 46656 /* 6^6 */, STEPS = 60000 };

// A path is its ids as the digits of a number.
struct model {
    uint64_t calls[PATHS], total[PATHS], max[PATHS];
    uint64_t all_calls;
};

static void walk(struct tracer *tracer, struct model *model, uint64_t seed)
{
    static uintptr_t machine_stack[4];
    uint64_t now = 1, starts[MAX_DEPTH] = {0};
    uint32_t path = 0, depth = 0;
    for (int step = 0; step < STEPS || depth; step++) {
        now += roll(&seed, 1U << roll(&seed, 16));
        if (step < STEPS && depth < MAX_DEPTH && (!depth || roll(&seed, 2))) {
            struct probe entry = {
                .id_word = 1 + roll(&seed, FUNCTIONS), .sp = (uintptr_t)machine_stack, .time = now};
            frames_push(tracer, &entry, 0);
            path = path * (FUNCTIONS + 1) + entry.id_word;
            starts[depth++] = now;
            model->calls[path]++;
            model->all_calls++;
        } else {
            frames_pop(tracer, WORD_EXIT, now);
            uint64_t elapsed = now - starts[--depth];
            model->total[path] += elapsed;
            model->max[path] = MAX(model->max[path], elapsed);
            path /= FUNCTIONS + 1;
        }
        assert_int_equal(frames_depth(tracer), depth);
    }
}

static uint32_t path_of(const struct session *session, const struct trie_node *node)
{
    uint32_t path = node->id;
    for (uint32_t place = FUNCTIONS + 1; node->parent; place *= FUNCTIONS + 1) {
        uint64_t offset = (uint64_t)node->parent * 16 - session->view.layout.buffers_at;
        const char *buffer = (const char *)arena_buffer(&session->view, offset / SMALL_BUFFER);
        node = (const struct trie_node *)(buffer + offset % SMALL_BUFFER);
        path += place * node->id;
    }
    return path;
}

struct sums {
    uint64_t calls, samples;
};

static size_t check_record(const struct session *session, const struct model *model,
                           const void *record, struct sums *sums)
{
    const struct trie_node *node = record;
    const struct trie_histogram *histogram = record;
    if (node->tag == TRIE_SAMPLE) {
        sums->samples++;
        return sizeof(struct trie_sample);
    }
    if (node->tag == TRIE_HISTOGRAM) {
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            sums->samples += histogram->counts[i];
        return sizeof *histogram;
    }
    uint32_t path = path_of(session, node);
    assert_int_equal(node->calls, model->calls[path]);
    assert_int_equal(node->total, model->total[path]);
    assert_int_equal(node->max, model->max[path]);
    assert_int_equal(node->start, 0);
    sums->calls += node->calls;
    return sizeof *node;
}

static void bind_tracer(struct thread *thread, struct session *session)
{
    HOLD_LOCK();
    tracer_bind(&thread->tracers[0], thread, session);
}

// Every node that exists is exact, and every other call is counted as lost. Returns those.
static uint64_t check_walk(uint32_t buffers, uint64_t seed)
{
    struct session *session = new_session(ARENA_PROFILE, buffers);
    struct thread *thread = thread_create();
    struct model *model = calloc(1, sizeof *model);
    trie_set_frequency(session->config.ticks_per_second);
    bind_tracer(thread, session);
    walk(&thread->tracers[0], model, seed);
    struct sums sums = {0};
    for (uint32_t index = 0; index < session->view.header->buffers_used; index++) {
        const struct arena_buffer *buffer = arena_buffer(&session->view, index);
        for (size_t at = sizeof *buffer; at < buffer->filled;)
            at += check_record(session, model, (const char *)buffer + at, &sums);
    }
    uint64_t lost = session->row->lost_events / 2;
    assert_int_equal(sums.calls + lost, model->all_calls);
    if (!lost)
        assert_int_equal(sums.samples, sums.calls);
    bind_tracer(thread, NULL);
    end_session(session);
    free(model);
    return lost;
}

static void the_trie_agrees_with_a_model(void **unused)
{
    (void)unused;
    for (uint64_t seed = 0; seed < 5; seed++)
        assert_int_equal(check_walk(1024, seed), 0);
}

static void a_full_trie_stays_exact_and_counts_the_rest(void **unused)
{
    (void)unused;
    for (uint32_t buffers = 1; buffers < 12; buffers++)
        assert_true(check_walk(buffers, buffers) > 0);
}

// As when a session's pages are given back under a probe.
static void a_wiped_node_leads_to_no_histogram(void **unused)
{
    (void)unused;
    static uintptr_t machine_stack[4];
    struct session *session = new_session(ARENA_PROFILE, 8);
    struct thread *thread = thread_create();
    struct tracer *tracer = &thread->tracers[0];
    bind_tracer(thread, session);
    uint64_t magic = session->view.header->magic;
    for (int i = 0; i < 100; i++) {
        frames_push(tracer,
                    &(struct probe){.id_word = 1, .sp = (uintptr_t)machine_stack, .time = 1}, 0);
        *tracer->top->node = (struct trie_node){0};
        frames_pop(tracer, WORD_EXIT, 2);
    }
    assert_true(tracer->histogram_count > 0);
    assert_int_equal(session->view.header->magic, magic);
    bind_tracer(thread, NULL);
    end_session(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_trie_agrees_with_a_model),
        cmocka_unit_test(a_full_trie_stays_exact_and_counts_the_rest),
        cmocka_unit_test(a_wiped_node_leads_to_no_histogram),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
