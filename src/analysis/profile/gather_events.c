// Each worker takes whole segments and adds them to a gathering of its own; these are joined at the
// end. A call is counted where it begins and timed where it ends, which needs nothing from other
// segments, since each starts with its open frames.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "analysis/profile/gather.h"
#include "analysis/walk/saturate.h"
#include "base/progress.h"
#include "format/histogram.h"

enum { MAX_WORKERS = 16, EVENTS_PER_WORKER = 1 << 16, CACHE_LINE = 64 };

// The first frame of a stack stands for the top of the thread, and is never closed.
struct frame {
    uint32_t place;
    bool plain;       // it began with an entry inside the time range
    uint64_t start;   // on the thread's clock, which stops during stalls
    uint64_t earlier; // how long the call ran before this stretch; 0 if not at all, or unknown
};

struct team {
    const struct gather_job *job;
    struct segment_step *steps;
    size_t step_count;
    atomic_size_t next_step;
    pthread_mutex_t waits_lock; // trace_read_waits is for one thread at a time
};

struct worker {
    _Alignas(CACHE_LINE) struct gathering gathering;
    struct team *team;
    const struct filter *filter;
    VECTOR(struct frame) stack;
    uint32_t thread; // TRACE_NONE unless the profile is per thread
    uint64_t stalled;
    uint64_t careful_from; // events before this time need no look at waits or the selection
    VECTOR(struct trace_wait) waits;
    size_t next_wait;
    uint64_t waits_settled; // up to this time

    pthread_t id;
    bool started, failed;
    struct error err;
};

static inline void add_sample(struct worker *worker, uint32_t function, uint64_t duration)
{
    map_add(&worker->gathering.histograms,
            histogram_key(row_key(worker->thread, function), histogram_bucket(duration)), 1);
}

static struct frame *top_frame(const struct worker *worker)
{
    return &worker->stack.items[worker->stack.count - 1];
}

static struct profile_node *node_at(const struct worker *worker, uint32_t place)
{
    return &worker->gathering.tree.nodes.items[place];
}

// Time before the range does not pass, and neither does a stall.
static uint64_t clock_at(const struct worker *worker, uint64_t time)
{
    return MIN(MAX(time, worker->filter->from), worker->filter->to) - worker->stalled;
}

// `frame->stalled` is the stall time between its start and the present segment.
static void open_frame(struct worker *worker, const struct trace_frame *frame)
{
    uint32_t place = gathering_child(&worker->gathering, worker->filter, top_frame(worker)->place,
                                     frame->function);
    bool cut = frame->start < worker->filter->from;
    vector_push(&worker->stack,
                (struct frame){
                    .place = place,
                    .plain = !cut && !frame->resumed,
                    .start = clock_at(worker, frame->start) + (cut ? 0 : frame->stalled),
                    .earlier = cut ? 0 : frame->earlier,
                });
}

static void close_frame(struct worker *worker, uint64_t time, bool ends_call, uint8_t flags)
{
    const struct filter *filter = worker->filter;
    struct frame frame = worker->stack.items[--worker->stack.count];
    if (time < filter->from || (time == filter->from && time && !frame.plain))
        return;
    struct profile_node *node = node_at(worker, frame.place);
    struct path_note *note = &worker->gathering.notes.items[frame.place];
    uint64_t stretch = saturating_sub(clock_at(worker, time), frame.start);
    uint64_t duration = saturating_add(frame.earlier, stretch);
    accumulate(&node->raw_total, stretch);
    node->raw_max = MAX(node->raw_max, duration);
    note->present |= duration >= filter->min_time;
    if (duration < filter->min_time) {
        note->short_calls += frame.plain;
        accumulate(&note->short_time, stretch);
        return;
    }
    node->unfinished += ends_call && flags & EXIT_UNFINISHED;
    bool whole = ends_call && (frame.plain || frame.earlier);
    if (whole && filter_keeps_level(filter, note->level))
        add_sample(worker, node->function, duration);
}

// Gives the waits up to `until` to the innermost frame, and skips those up to `resume`.
static void settle_waits(struct worker *worker, uint64_t until, uint64_t resume)
{
    for (; worker->next_wait < worker->waits.count; worker->next_wait++) {
        const struct trace_wait *wait = &worker->waits.items[worker->next_wait];
        uint64_t overlap =
            saturating_sub(MIN(wait->end, until), MAX(wait->start, worker->waits_settled));
        if (worker->stack.count > 1) {
            struct profile_node *node = node_at(worker, top_frame(worker)->place);
            accumulate(&node->waiting, overlap);
            accumulate(&node->preempted, wait->runnable ? overlap : 0);
        }
        if (wait->end > resume)
            break;
    }
    worker->waits_settled = MAX(worker->waits_settled, resume);
}

static void plan_care(struct worker *worker, uint64_t now)
{
    const struct filter *filter = worker->filter;
    worker->careful_from = filter->min_time || now < filter->from ? 0 : filter->to;
    if (worker->next_wait < worker->waits.count)
        worker->careful_from =
            MIN(worker->careful_from, worker->waits.items[worker->next_wait].start);
}

// Any event. Returns false once the time range is over.
static bool take_carefully(struct worker *worker, const struct trace_event *event)
{
    const struct filter *filter = worker->filter;
    uint64_t now = MIN(event->time, filter->to);
    uint64_t stall = event->kind == EVENT_STALL ? event->value : 0;
    uint64_t stall_start = MIN(saturating_sub(event->time, stall), now);
    settle_waits(worker, stall_start, now);
    worker->stalled += saturating_sub(now, MAX(stall_start, filter->from));
    worker->stalled = MIN(worker->stalled, now);
    if (event->time >= filter->to) {
        while (worker->stack.count > 1)
            close_frame(worker, now, false, 0);
        return false;
    }
    if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
        bool resumed = event->kind == EVENT_RESUME;
        open_frame(worker, &(struct trace_frame){event->function, now, resumed ? event->value : 0,
                                                 .resumed = resumed});
        node_at(worker, top_frame(worker)->place)->calls += top_frame(worker)->plain;
    } else if ((event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) &&
               worker->stack.count > 1) {
        close_frame(worker, now, event->kind == EVENT_EXIT, event->flags);
    }
    plan_care(worker, now);
    return true;
}

// The common case: entries on known paths, and exits of calls that began with one. Returns the
// first event that is anything else.
static const struct trace_event *
take_quickly(struct worker *worker, const struct trace_event *event, const struct trace_event *end)
{
    const struct call_tree tree = worker->gathering.tree;
    const struct path_note *notes = worker->gathering.notes.items;
    const struct filter *filter = worker->filter;
    const bool sample_all = !filter->functions && filter->max_depth == UINT32_MAX;
    const uint64_t careful_from = worker->careful_from;
    const uint64_t stalled = worker->stalled;
    const struct frame *last = &worker->stack.items[worker->stack.capacity - 1];
    struct frame *top = top_frame(worker);
    for (; event < end && likely(event->time < careful_from); event++) {
        uint64_t now = event->time - stalled;
        if (event->kind == EVENT_ENTER) {
            uint32_t place = call_tree_find(&tree, top->place, event->function);
            if (unlikely(place == TRACE_NONE || top == last))
                break;
            tree.nodes.items[place].calls++;
            *++top = (struct frame){.place = place, .plain = true, .start = now};
        } else {
            if (unlikely(event->kind != EVENT_EXIT || event->flags & EXIT_UNFINISHED ||
                         !top->plain || now < top->start))
                break;
            struct profile_node *node = &tree.nodes.items[top->place];
            uint64_t duration = now - top->start;
            node->raw_total += duration;
            node->raw_max = MAX(node->raw_max, duration);
            if (sample_all || filter_keeps_level(filter, notes[top->place].level))
                add_sample(worker, node->function, duration);
            top--;
        }
    }
    worker->stack.count = (size_t)(top - worker->stack.items) + 1;
    return event;
}

static bool take_events(void *context, const struct trace_event *events, size_t count)
{
    const struct trace_event *end = events + count;
    while ((events = take_quickly(context, events, end)) < end)
        if (!take_carefully(context, events++))
            return false;
    return true;
}

static bool take_stack(void *context, const struct trace_segment *segment,
                       const struct trace_frame *frames, size_t depth)
{
    (void)segment;
    struct worker *worker = context;
    if (worker->stack.count)
        return true;
    vector_push(&worker->stack, (struct frame){.place = place_top(worker->thread)});
    for (size_t i = 0; i < depth && frames[i].start < worker->filter->to; i++)
        open_frame(worker, &frames[i]);
    return true;
}

static bool take_wait(void *context, const struct trace_wait *wait)
{
    vector_push(&((struct worker *)context)->waits, *wait);
    return true;
}

static bool load_waits(struct worker *worker, const struct segment_step *step)
{
    struct team *team = worker->team;
    const struct trace_segment *segment = &team->job->trace->segments[step->segment];
    worker->waits.count = worker->next_wait = 0;
    worker->waits_settled = MAX(step->since, worker->filter->from);
    if (!team->job->trace->has_waits)
        return true;
    pthread_mutex_lock(&team->waits_lock);
    bool ok = trace_read_waits(team->job->trace, segment->thread, worker->waits_settled,
                               segment->end, take_wait, worker, &worker->err);
    pthread_mutex_unlock(&team->waits_lock);
    return ok;
}

static bool read_step(struct worker *worker, const struct segment_step *step,
                      struct trace_decoder *decoder)
{
    const struct gather_job *job = worker->team->job;
    worker->thread = job->per_thread ? job->trace->segments[step->segment].thread : TRACE_NONE;
    worker->careful_from = 0;
    const struct trace_sink sink = {take_stack, take_events, worker};
    return load_waits(worker, step) &&
           trace_read_segment(job->trace, step->segment, decoder, &sink, &worker->err);
}

// Whether a step needs the stack that the last one left. An open frame tells how long it has
// stalled, but not how much of that came before the time range.
static bool continues_run(const struct team *team, size_t step)
{
    const struct trace_segment *segments = team->job->trace->segments;
    return team->job->filter->from && step && step < team->step_count &&
           segments[team->steps[step].segment].thread ==
               segments[team->steps[step - 1].segment].thread;
}

static bool read_run(struct worker *worker, size_t step, struct trace_decoder *decoder)
{
    worker->stack.count = worker->stalled = 0;
    do {
        if (!read_step(worker, &worker->team->steps[step], decoder))
            return false;
        progress_advance(1);
    } while (continues_run(worker->team, ++step));
    return true;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct team *team = worker->team;
    SCOPED(trace_decoder_free) struct trace_decoder *decoder = trace_decoder_new();
    size_t step;
    while (!worker->failed && (step = atomic_fetch_add(&team->next_step, 1)) < team->step_count)
        worker->failed = !continues_run(team, step) && !read_run(worker, step, decoder);
    if (worker->failed)
        atomic_store(&team->next_step, team->step_count);
    free(worker->stack.items);
    free(worker->waits.items);
    return NULL;
}

static size_t workers_wanted(const struct team *team)
{
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    uint64_t events = 0;
    for (size_t i = 0; i < team->step_count; i++)
        accumulate(&events, team->job->trace->segments[team->steps[i].segment].events);
    size_t useful = MIN(team->step_count, events / EVENTS_PER_WORKER);
    useful = MIN(useful, (size_t)MAX_WORKERS);
    useful = MIN(useful, cores);
    return useful ? useful : 1;
}

bool gather_events(struct gathering *gathering, const struct gather_job *job, struct error *err)
{
    struct team team = {.job = job, .waits_lock = PTHREAD_MUTEX_INITIALIZER};
    team.steps = filter_segments(job->filter, job->trace, &team.step_count);
    struct worker workers[MAX_WORKERS];
    size_t count = workers_wanted(&team);
    progress_begin("Reading", team.step_count);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){.team = &team, .filter = job->filter};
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
        gathering_absorb(gathering, job->filter, &workers[i].gathering);
    }
    progress_end();
    free(team.steps);
    return ok;
}
