// Each worker runs a call cursor over whole segments, and adds their calls to a gathering of its
// own. That is joined to the result at the end, and whenever it grows large. A call is counted and
// timed where it closes, which needs nothing from other segments, since each starts with its open
// frames.
//
// Plain calls, which are nearly all, go to a small tally for each node and an array of buckets for
// each frequent function. These stay in the cache, as whole nodes and a hash table would not.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "analysis/profile/gather.h"
#include "analysis/walk/cursor.h"
#include "base/index.h"
#include "base/progress.h"
#include "format/histogram.h"
#include "trace/native/run.h"

enum { MAX_WORKERS = 16, EVENTS_PER_WORKER = 1 << 16, CACHE_LINE = 64 };

// A node gets its function's array after this many calls, as long as there are arrays.
enum { CALLS_FOR_ARRAY = 32, MAX_ARRAYS = 2048 };

struct tally {
    uint64_t calls, total, max;
    uint64_t *buckets; // or NULL
};

// A cache in front of the tree's hash table.
struct recent_child {
    uint64_t key; // of its place and its function; 0 if there is none
    uint32_t node;
};

enum { RECENT_BITS = 16 };

struct shared {
    struct gathering *result;
    pthread_mutex_t lock; // of `result`
    atomic_size_t next_step;
};

struct worker {
    _Alignas(CACHE_LINE) struct call_cursor cursor;
    struct gathering gathering;
    struct recent_child *recent;
    VECTOR(struct tally) tallies; // by node
    struct pointer_map arrays;    // of buckets, by row_key
    const struct gather_job *job;
    struct shared *shared;
    uint32_t thread; // TRACE_NONE unless the profile is per thread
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

static __attribute__((noinline)) uint32_t find_child(struct worker *worker, uint32_t place,
                                                     uint32_t function)
{
    uint32_t node = call_tree_child(&worker->gathering.tree, place, function);
    vector_reserve(&worker->tallies, (size_t)node + 1);
    return node;
}

static inline uint32_t child_of(struct worker *worker, uint32_t place, uint32_t function)
{
    uint64_t key = (uint64_t)(function + 1) << 32 | place;
    struct recent_child *recent = &worker->recent[key * 0x9e3779b97f4a7c15U >> (64 - RECENT_BITS)];
    if (unlikely(recent->key != key))
        *recent = (struct recent_child){key, find_child(worker, place, function)};
    return recent->node;
}

static inline void open_call(struct call_cursor *cursor, struct call *call)
{
    call->node = child_of((struct worker *)cursor, call[-1].node, call->function);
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

static __attribute__((noinline)) void add_rare_duration(struct worker *worker, struct tally *tally,
                                                        uint32_t function, uint32_t bucket)
{
    uint64_t row = row_key(worker->thread, function);
    map_add(&worker->gathering.histograms, histogram_key(row, bucket), 1);
    if (tally->calls != CALLS_FOR_ARRAY)
        return;
    if (!pointer_get(&worker->arrays, row) && worker->arrays.map.count < MAX_ARRAYS)
        pointer_put(&worker->arrays, row, xcalloc(HISTOGRAM_BUCKETS, sizeof *tally->buckets));
    tally->buckets = pointer_get(&worker->arrays, row);
}

static inline void tally_call(struct worker *worker, const struct call *call, uint64_t duration)
{
    struct tally *tally = &worker->tallies.items[call->node];
    uint32_t bucket = histogram_bucket(duration);
    tally->calls++;
    tally->total += duration;
    tally->max = MAX(tally->max, duration);
    if (likely(tally->buckets))
        tally->buckets[bucket]++;
    else
        add_rare_duration(worker, tally, call->function, bucket);
}

// A run's calls lie on the cursor's stack, but only their node, function and start are set until
// the run is over.
struct run_state {
    struct worker *worker;
    struct call *top, *older; // the innermost call, and the innermost that began before the run
    uint64_t began;
};

static inline void enter_in_run(void *context, uint32_t function, uint64_t time)
{
    struct run_state *state = context;
    uint32_t node = child_of(state->worker, state->top->node, function);
    state->top++;
    state->top->node = node;
    state->top->function = function;
    state->top->start = time;
}

static inline bool may_leave_in_run(void *context)
{
    const struct run_state *state = context;
    return likely(state->top != state->older) ||
           cursor_is_plain(&state->worker->cursor, state->top, state->began);
}

static inline void leave_in_run(void *context, uint64_t time)
{
    struct run_state *state = context;
    tally_call(state->worker, state->top, time - state->top->start);
    if (unlikely(state->top == state->older))
        state->older--;
    state->top--;
}

// For a profile of all calls.
static void take_run(void *context, struct trace_run *run)
{
    struct call_cursor *cursor = context;
    vector_reserve(&cursor->stack, cursor->stack.count + run->count - run->at);
    struct call *before = &cursor->stack.items[cursor->stack.count - 1];
    struct run_state state = {context, before, before, ticks_scale(run->ticks, run->multiplier)};
    if (run->depth != cursor->stack.count - 1) // as after damage
        return;
    run_read(run, cursor->careful_from, &state, enter_in_run, may_leave_in_run, leave_in_run);
    run->depth -= (size_t)(before - state.older);
    for (struct call *call = state.older + 1; call <= state.top; call++) {
        cursor_fill_call(cursor, call, call->function, call->start, 0);
        run->stack[run->depth++] = call->function;
    }
    cursor->stack.count = (size_t)(state.top - cursor->stack.items) + 1;
}

static void add_wait(struct call_cursor *cursor, struct call *call, const struct trace_wait *wait)
{
    if (!(call->node & PLACE_TOP))
        node_add_wait(node_of(cursor, call), wait);
}

CURSOR_FAST_PATH(fast_path, open_call, close_call)

static void hand_in(struct worker *worker)
{
    struct gathering *gathering = &worker->gathering;
    for (size_t i = 0; i < gathering->tree.nodes.count; i++) {
        const struct tally *tally = &worker->tallies.items[i];
        node_add(&gathering->tree.nodes.items[i], &(struct profile_node){.calls = tally->calls,
                                                                         .raw_total = tally->total,
                                                                         .raw_max = tally->max});
    }
    for (size_t i = 0; i < worker->arrays.map.capacity; i++) {
        const struct map_entry *entry = &worker->arrays.map.entries[i];
        SCOPED(free_pointer) uint64_t *buckets = (uint64_t *)(uintptr_t)entry->value;
        for (uint32_t bucket = 0; buckets && bucket < HISTOGRAM_BUCKETS; bucket++)
            if (buckets[bucket])
                map_add(&gathering->histograms, histogram_key(entry->key, bucket), buckets[bucket]);
    }
    pointer_map_free(&worker->arrays);
    free(worker->recent);
    worker->recent = NULL;
    free(worker->tallies.items);
    memset(&worker->tallies, 0, sizeof worker->tallies);
    pthread_mutex_lock(&worker->shared->lock);
    gathering_absorb(worker->shared->result, gathering);
    pthread_mutex_unlock(&worker->shared->lock);
}

// With a time range, one worker takes all of a thread: an open frame tells how long it has stalled,
// but not how much of that came before the range.
static void *work(void *context)
{
    struct worker *worker = context;
    const struct segment_steps *steps = worker->cursor.steps;
    bool by_thread = worker->job->filter->from;
    for (size_t step; (step = atomic_fetch_add(&worker->shared->next_step, 1)) < steps->count;) {
        uint32_t thread = steps->items[step].thread;
        if (by_thread && step && steps->items[step - 1].thread == thread)
            continue;
        worker->thread = worker->job->per_thread ? thread : TRACE_NONE;
        if (!worker->recent)
            worker->recent = xcalloc(1 << RECENT_BITS, sizeof *worker->recent);
        worker->cursor.root_node = place_top(worker->thread);
        size_t end = by_thread ? steps_thread_end(steps, step) : step + 1;
        worker->failed = !cursor_read(&worker->cursor, step, end, &worker->err);
        if (worker->failed)
            atomic_store(&worker->shared->next_step, steps->count);
        if (worker->gathering.tree.nodes.count > GATHER_NODES)
            hand_in(worker);
    }
    hand_in(worker);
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
    const struct cursor_hooks hooks = {open_call, close_call, add_wait, .fast_path = fast_path,
                                       .run = job->selects_paths ? NULL : take_run};
    SCOPED(steps_free) struct segment_steps steps = filter_segments(job->filter, job->trace);
    struct shared shared = {gathering, PTHREAD_MUTEX_INITIALIZER, 0};
    struct worker workers[MAX_WORKERS];
    size_t count = workers_wanted(job->trace, &steps);
    progress_begin("Reading", steps.count);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){
            {job->trace, job->filter, &steps, .hooks = &hooks}, .job = job, .shared = &shared};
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
    }
    progress_end();
    return ok;
}
