// Each worker runs a call cursor over whole segments, and adds their calls to a gathering of its
// own. These are joined at the end. A call is counted and timed where it closes, which needs
// nothing from other segments, since each starts with its open frames.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "analysis/profile/gather.h"
#include "analysis/walk/cursor.h"
#include "base/progress.h"
#include "format/histogram.h"

enum { MAX_WORKERS = 16, EVENTS_PER_WORKER = 1 << 16, CACHE_LINE = 64 };

struct worker {
    _Alignas(CACHE_LINE) struct call_cursor cursor;
    struct gathering gathering;
    const struct gather_job *job;
    atomic_size_t *next_step; // shared by all workers
    uint32_t thread;          // TRACE_NONE unless the profile is per thread
    pthread_t id;
    bool started, failed;
    struct error err;
};

static struct profile_node *node_of(struct call_cursor *cursor, const struct call *call)
{
    return &((struct worker *)cursor)->gathering.tree.nodes.items[call->node];
}

static inline void add_duration(struct call_cursor *cursor, const struct call *call,
                                uint64_t duration)
{
    struct worker *worker = (struct worker *)cursor;
    uint64_t row = row_key(worker->thread, call->function);
    if (cursor_selects(cursor, call))
        map_add(&worker->gathering.histograms, histogram_key(row, histogram_bucket(duration)), 1);
}

static inline void open_call(struct call_cursor *cursor, struct call *call)
{
    struct worker *worker = (struct worker *)cursor;
    call->node = call_tree_child(&worker->gathering.tree, call[-1].node, call->function);
}

// A call that the time range cuts has only the duration that lies inside it.
static void close_call(struct call_cursor *cursor, struct call *call)
{
    const struct filter *filter = cursor->filter;
    if (call->resumed && call->end == filter->from && filter->from)
        return;
    struct profile_node *node = node_of(cursor, call);
    uint64_t duration = call->cut ? call_time(call) : call->duration;
    node->calls += !call->resumed;
    accumulate(&node->raw_total, call_time(call));
    node->raw_max = MAX(node->raw_max, duration);
    if (((struct worker *)cursor)->job->selects_paths) {
        struct path_note *note = gathering_note(&((struct worker *)cursor)->gathering, call->node);
        note->present |= duration >= filter->min_time;
        if (duration < filter->min_time) {
            note->short_calls += !call->resumed;
            accumulate(&note->short_time, call_time(call));
            return;
        }
    }
    node->unfinished += !!(call->exit_flags & EXIT_UNFINISHED);
    if (!call->suspended && !call->cut && (!call->resumed || call->earlier))
        add_duration(cursor, call, duration);
}

// The same for a call that the cursor's fast path takes, which is whole and ordinary.
static inline void close_plain_call(struct call_cursor *cursor, struct call *call)
{
    if (unlikely(call->duration < cursor->filter->min_time)) {
        close_call(cursor, call);
        return;
    }
    struct profile_node *node = node_of(cursor, call);
    node->calls++;
    node->raw_total += call->duration;
    node->raw_max = MAX(node->raw_max, call->duration);
    add_duration(cursor, call, call->duration);
}

static void add_wait(struct call_cursor *cursor, struct call *call, const struct trace_wait *wait)
{
    if (!(call->node & PLACE_TOP))
        node_add_wait(node_of(cursor, call), wait);
}

CURSOR_FAST_PATH(fast_path, open_call, close_plain_call)

// With a time range, one worker takes all of a thread: an open frame tells how long it has stalled,
// but not how much of that came before the range.
static void *work(void *context)
{
    struct worker *worker = context;
    const struct segment_steps *steps = worker->cursor.steps;
    bool by_thread = worker->job->filter->from;
    for (size_t step; (step = atomic_fetch_add(worker->next_step, 1)) < steps->count;) {
        uint32_t thread = steps->items[step].thread;
        if (by_thread && step && steps->items[step - 1].thread == thread)
            continue;
        worker->thread = worker->job->per_thread ? thread : TRACE_NONE;
        worker->cursor.root_node = place_top(worker->thread);
        size_t end = by_thread ? steps_thread_end(steps, step) : step + 1;
        worker->failed = !cursor_read(&worker->cursor, step, end, &worker->err);
        if (worker->failed)
            atomic_store(worker->next_step, steps->count);
    }
    cursor_free(&worker->cursor);
    return NULL;
}

static size_t workers_wanted(const struct trace *trace, const struct segment_steps *steps)
{
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    uint64_t events = 0;
    for (size_t i = 0; i < steps->count; i++)
        accumulate(&events, trace->segments[steps->items[i].segment].events);
    size_t useful = MIN(steps->count, events / EVENTS_PER_WORKER);
    useful = MIN(useful, (size_t)MAX_WORKERS);
    useful = MIN(useful, cores);
    return useful ? useful : 1;
}

bool gather_events(struct gathering *gathering, const struct gather_job *job, struct error *err)
{
    static const struct cursor_hooks hooks = {open_call, close_call, add_wait,
                                              .fast_path = fast_path};
    SCOPED(steps_free) struct segment_steps steps = filter_segments(job->filter, job->trace);
    atomic_size_t next_step = 0;
    struct worker workers[MAX_WORKERS];
    size_t count = workers_wanted(job->trace, &steps);
    progress_begin("Reading", steps.count);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){{job->trace, job->filter, &steps, .hooks = &hooks},
                                     .job = job,
                                     .next_step = &next_step};
        // The work of a thread that does not start falls to the others.
        workers[i].started = i && pthread_create(&workers[i].id, NULL, work, &workers[i]) == 0;
    }
    work(&workers[0]);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        if (workers[i].started)
            pthread_join(workers[i].id, NULL);
        if (workers[i].failed)
            *err = workers[i].err;
        ok &= !workers[i].failed;
        gathering_absorb(gathering, &workers[i].gathering);
    }
    progress_end();
    return ok;
}
