// Only the segments that the calls lie in are read. The time from each event to the next, and the
// waits in it, go to the path that was innermost meanwhile.
#include "analysis/calls/breakdown.h"

#include <stdlib.h>

#include "analysis/walk/saturate.h"
#include "base/map.h"

enum { NOTABLE_FRACTION = 20 };

struct path {
    struct slow_callee sums;
    uint32_t twin;                 // the same path among the typical ones, or TRACE_NONE
    uint32_t first_child, sibling; // among the notable ones; 0 is none
};

// Parents come first.
struct paths {
    VECTOR(struct path) nodes;
    struct map index; // parent and function -> node + 1
};

struct reading {
    struct trace *trace;
    struct slowest *result;
    const struct segment_step *steps;
    size_t step_count;
    struct paths typical, own;
    struct map callers; // parent and function -> index + 1
    bool for_typical;

    struct slow_call **calls; // still to be read, by position; the first may be open
    size_t call_count;
    struct event_position position;
    VECTOR(uint32_t) outside; // the functions that are open around the call
    struct paths *paths;
    uint32_t node; // the innermost open path, or TRACE_NONE between calls
    bool resuming; // the call's frames are still being reopened
    uint64_t now;

    VECTOR(struct trace_wait) waits; // those of this segment
    size_t next_wait;
};

static uint64_t path_key(uint32_t parent, uint32_t function)
{
    return (uint64_t)parent << 32 | function;
}

static uint32_t find_path(const struct paths *paths, uint32_t parent, uint32_t function)
{
    return (uint32_t)(map_get(&paths->index, path_key(parent, function)) - 1);
}

static uint32_t add_path(struct paths *paths, uint32_t parent, uint32_t function)
{
    uint32_t node = find_path(paths, parent, function);
    if (node != TRACE_NONE)
        return node;
    uint32_t depth = parent == TRACE_NONE ? 0 : paths->nodes.items[parent].sums.depth + 1;
    vector_push(&paths->nodes, (struct path){.sums = {parent, function, .depth = depth}});
    map_put(&paths->index, path_key(parent, function), paths->nodes.count);
    return (uint32_t)paths->nodes.count - 1;
}

static void paths_free(struct paths *paths)
{
    free(paths->nodes.items);
    map_free(&paths->index);
    *paths = (struct paths){0};
}

static void add_off(struct off_processor *sum, struct off_processor more)
{
    accumulate(&sum->runnable, more.runnable);
    accumulate(&sum->blocked, more.blocked);
}

static void sum_paths(struct paths *paths)
{
    for (size_t i = paths->nodes.count; i-- > 0;) {
        struct slow_callee *sums = &paths->nodes.items[i].sums;
        accumulate(&sums->total, sums->self);
        add_off(&sums->off, sums->self_off);
        if (sums->parent != TRACE_NONE) {
            accumulate(&paths->nodes.items[sums->parent].sums.total, sums->total);
            add_off(&paths->nodes.items[sums->parent].sums.off, sums->off);
        }
    }
}

static uint64_t excess_of(const struct slow_callee *callee)
{
    return saturating_sub(callee->total, callee->typical_total);
}

static void compare_with_typical(struct reading *r, struct slow_call *call)
{
    const struct path *typical = r->typical.nodes.items;
    uint32_t root = find_path(&r->typical, TRACE_NONE, call->function);
    uint64_t count = root == TRACE_NONE ? 0 : typical[root].sums.calls;
    call->has_typical = count > 0;
    for (size_t i = 0; count && i < r->own.nodes.count; i++) {
        struct path *path = &r->own.nodes.items[i];
        uint32_t above = i ? r->own.nodes.items[path->sums.parent].twin : TRACE_NONE;
        bool may_exist = i == 0 || above != TRACE_NONE;
        path->twin = may_exist ? find_path(&r->typical, above, path->sums.function) : TRACE_NONE;
        if (path->twin == TRACE_NONE)
            continue;
        path->sums.typical_calls = (double)typical[path->twin].sums.calls / (double)count;
        path->sums.typical_total = typical[path->twin].sums.total / count;
        path->sums.typical_self = typical[path->twin].sums.self / count;
    }
}

// Links the notable paths to their parents. No parent has more than a few, unless time is made up
// for elsewhere.
static void link_notable(struct path *paths, size_t count)
{
    uint64_t least = MAX(excess_of(&paths[0].sums) / NOTABLE_FRACTION, (uint64_t)1);
    for (uint32_t i = 1; i < count && excess_of(&paths[0].sums); i++) {
        uint64_t excess = excess_of(&paths[i].sums);
        if (excess < least)
            continue;
        uint32_t *link = &paths[paths[i].sums.parent].first_child;
        while (*link && excess_of(&paths[*link].sums) >= excess)
            link = &paths[*link].sibling;
        paths[i].sibling = *link;
        *link = i;
    }
}

// Copies the linked paths depth first. From here on, `twin` is a path's place in the copy.
static void keep_notable(struct reading *r, struct slow_call *call)
{
    struct path *paths = r->own.nodes.items;
    call->first_callee = r->result->callees.count;
    uint32_t at = 0;
    do {
        struct slow_callee callee = paths[at].sums;
        callee.parent = at ? paths[callee.parent].twin : TRACE_NONE;
        paths[at].twin = (uint32_t)call->callee_count++;
        vector_push(&r->result->callees, callee);
        if (paths[at].first_child) {
            at = paths[at].first_child;
            continue;
        }
        while (at && !paths[at].sibling)
            at = paths[at].sums.parent;
        at = paths[at].sibling;
    } while (at);
}

static void conclude(struct reading *r, struct slow_call *call)
{
    sum_paths(&r->own);
    call->off = r->own.nodes.items[0].sums.off;
    compare_with_typical(r, call);
    link_notable(r->own.nodes.items, r->own.nodes.count);
    keep_notable(r, call);
    r->own.nodes.count = 0;
    map_free(&r->own.index);
}

static void add_overlap(struct off_processor *off, const struct trace_wait *wait, uint64_t start,
                        uint64_t end)
{
    accumulate(wait->runnable ? &off->runnable : &off->blocked,
               saturating_sub(MIN(wait->end, end), MAX(wait->start, start)));
}

static void pass_time(struct reading *r, uint64_t until)
{
    if (until <= r->now)
        return;
    struct slow_callee *sums = &r->paths->nodes.items[r->node].sums;
    sums->self += until - r->now;
    for (; r->next_wait < r->waits.count; r->next_wait++) {
        const struct trace_wait *wait = &r->waits.items[r->next_wait];
        add_overlap(&sums->self_off, wait, r->now, until);
        if (wait->end > until)
            break;
    }
    r->now = until;
}

static uint32_t keep_callers(struct reading *r)
{
    uint32_t caller = TRACE_NONE;
    for (size_t i = 0; i < r->outside.count; i++) {
        uint64_t key = path_key(caller, r->outside.items[i]);
        if (!map_get(&r->callers, key)) {
            vector_push(&r->result->callers, (struct slow_caller){caller, r->outside.items[i]});
            map_put(&r->callers, key, r->result->callers.count);
        }
        caller = (uint32_t)(map_get(&r->callers, key) - 1);
    }
    return caller;
}

static void open_root(struct reading *r, const struct slow_call *call)
{
    r->node = add_path(r->paths, TRACE_NONE, call->function);
    r->paths->nodes.items[r->node].sums.calls++;
    accumulate(&r->paths->nodes.items[r->node].sums.self, call->unseen);
}

// A frame that reopens with the call takes its share of the call's unseen time along.
static void open_callee(struct reading *r, const struct trace_event *event)
{
    uint32_t parent = r->node;
    r->node = add_path(r->paths, parent, event->function);
    struct path *nodes = r->paths->nodes.items;
    nodes[r->node].sums.calls++;
    if (r->resuming) {
        uint64_t earlier = MIN(event->value, nodes[parent].sums.self);
        nodes[parent].sums.self -= earlier;
        nodes[r->node].sums.self += earlier;
    }
}

static void close_call(struct reading *r)
{
    if (!r->for_typical)
        conclude(r, *r->calls);
    r->node = TRACE_NONE;
    r->calls++;
    r->call_count--;
}

static void take_inside(struct reading *r, const struct trace_event *event)
{
    pass_time(r, saturating_sub(event->time, event->kind == EVENT_STALL ? event->value : 0));
    r->now = MAX(r->now, event->time);
    r->resuming &= event->kind == EVENT_RESUME || event->kind == EVENT_ARGUMENT;
    if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
        open_callee(r, event);
    } else if (event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) {
        r->node = r->paths->nodes.items[r->node].sums.parent;
        if (r->node == TRACE_NONE)
            close_call(r);
    }
}

static void take_outside(struct reading *r, const struct trace_event *event)
{
    struct slow_call *call = *r->calls;
    if (call->position.step == r->position.step && call->position.event == r->position.event) {
        call->caller = r->for_typical ? TRACE_NONE : keep_callers(r);
        r->now = event->time;
        r->resuming = event->kind == EVENT_RESUME;
        open_root(r, call);
    } else if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
        vector_push(&r->outside, event->function);
    } else if (event->kind == EVENT_EXIT || event->kind == EVENT_SUSPEND) {
        r->outside.count -= r->outside.count > 0;
    }
}

static bool has_more_here(const struct reading *r)
{
    return r->call_count && (*r->calls)->position.step <= r->position.step;
}

static bool take_events(void *context, const struct trace_event *events, size_t count)
{
    struct reading *r = context;
    for (size_t i = 0; i < count && has_more_here(r); i++, r->position.event++)
        (r->node == TRACE_NONE ? take_outside : take_inside)(r, &events[i]);
    return has_more_here(r);
}

static bool take_stack(void *context, const struct trace_segment *segment,
                       const struct trace_frame *frames, size_t depth)
{
    (void)segment;
    struct reading *r = context;
    if (r->node != TRACE_NONE)
        return true;
    r->outside.count = 0;
    for (size_t i = 0; i < depth; i++)
        vector_push(&r->outside, frames[i].function);
    return true;
}

static bool take_wait(void *context, const struct trace_wait *wait)
{
    struct reading *r = context;
    vector_push(&r->waits, *wait);
    return true;
}

static bool read_step(struct reading *r, size_t step, struct trace_decoder *decoder,
                      struct error *err)
{
    const struct segment_step *next = &r->steps[step];
    const struct trace_segment *segment = &r->trace->segments[next->segment];
    const struct trace_sink sink = {take_stack, take_events, r};
    r->position = (struct event_position){.step = step};
    r->waits.count = r->next_wait = 0;
    if (r->trace->has_waits && !r->for_typical &&
        !trace_read_waits(r->trace, segment->thread, next->since, segment->end, take_wait, r, err))
        return false;
    return trace_read_segment(r->trace, next->segment, decoder, &sink, err);
}

static int compare_positions(const void *a, const void *b)
{
    const struct event_position *left = &(*(struct slow_call *const *)a)->position;
    const struct event_position *right = &(*(struct slow_call *const *)b)->position;
    return left->step != right->step ? COMPARE(left->step, right->step)
                                     : COMPARE(left->event, right->event);
}

static bool read_calls(struct reading *r, const struct slow_calls *calls, struct error *err)
{
    SCOPED(free_pointer) void *order = xcalloc(calls->count, sizeof(struct slow_call *));
    r->calls = order;
    r->call_count = 0;
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i].has_events)
            r->calls[r->call_count++] = &calls->items[i];
    qsort(order, r->call_count, sizeof(struct slow_call *), compare_positions);

    SCOPED(trace_decoder_free) struct trace_decoder *decoder = trace_decoder_new();
    r->paths = r->for_typical ? &r->typical : &r->own;
    for (size_t step = 0; r->call_count && step < r->step_count; step++) {
        step = MAX(step, (*r->calls)->position.step);
        if (!read_step(r, step, decoder, err))
            return false;
    }
    return !r->call_count ||
           error_set(err, ERR_DATA, "%s changed while it was being read", r->trace->path);
}

struct unseen_waits {
    uint64_t start, end;
    struct off_processor off;
    bool covered; // the thread's waits reach back to `start`
};

static bool take_unseen_wait(void *context, const struct trace_wait *wait)
{
    struct unseen_waits *unseen = context;
    unseen->covered |= wait->start <= unseen->start;
    add_overlap(&unseen->off, wait, unseen->start, unseen->end);
    return unseen->covered;
}

// Waits may have outlived the events of a call's beginning.
static bool settle_waits(struct trace *trace, struct slow_call *call, struct error *err)
{
    call->has_off = trace->has_waits && !call->unseen;
    if (!trace->has_waits || !call->unseen || !call->knows_start)
        return true;
    struct unseen_waits unseen = {call->start, .end = saturating_add(call->start, call->unseen)};
    if (!trace_read_waits(trace, call->thread, 0, unseen.end, take_unseen_wait, &unseen, err))
        return false;
    add_off(&call->off, unseen.off);
    call->has_off = unseen.covered;
    return true;
}

static bool break_down(struct reading *r, const struct slow_calls *typical, struct error *err)
{
    r->for_typical = true;
    if (!read_calls(r, typical, err))
        return false;
    sum_paths(&r->typical);
    for (size_t i = 0; i < r->result->functions.count; i++) {
        struct slow_function *function = &r->result->functions.items[i];
        uint32_t root = find_path(&r->typical, TRACE_NONE, function->durations.function);
        function->has_typical = root != TRACE_NONE;
        if (function->has_typical)
            function->typical =
                r->typical.nodes.items[root].sums.total / r->typical.nodes.items[root].sums.calls;
    }

    r->for_typical = false;
    if (!read_calls(r, &r->result->calls, err))
        return false;
    for (size_t i = 0; i < r->result->calls.count; i++) {
        struct slow_call *call = &r->result->calls.items[i];
        if (!call->has_events) {
            open_root(r, call);
            conclude(r, call);
        }
        if (!settle_waits(r->trace, call, err))
            return false;
    }
    return true;
}

bool breakdown_calls(struct slowest *result, struct trace *trace, const struct segment_step *steps,
                     size_t step_count, const struct slow_calls *typical, struct error *err)
{
    struct reading r = {trace, result, steps, step_count, .node = TRACE_NONE};
    bool ok = break_down(&r, typical, err);
    paths_free(&r.typical);
    paths_free(&r.own);
    map_free(&r.callers);
    free(r.outside.items);
    free(r.waits.items);
    return ok;
}
