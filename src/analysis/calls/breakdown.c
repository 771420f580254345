// A cursor reads only the segments that the chosen calls lie in, and adds what happens inside each
// call to a tree: one for all typical calls together, and one at a time for the slow ones.
#include "analysis/calls/breakdown.h"

#include <assert.h>
#include <stdlib.h>

#include "analysis/calls/sampled_callees.h"

enum { NOTABLE_FRACTION = 20 };
// One sample may strike the shortest call, and then stands for far more than that took.
enum { LEAST_SAMPLES = 2 };

// Time for which a path was open and there are no events. It is in the path's total, and nobody's
// self time.
struct unseen_time {
    uint32_t node;
    uint64_t time;
};

struct reading {
    struct call_cursor cursor;
    struct slowest *result;
    struct sampled_callees sampled;
    bool *counted; // by function
    struct call_tree typical, own;
    struct call_tree *tree;            // the one of those two that is being filled
    VECTOR(struct slow_call *) calls;  // by position
    size_t next;                       // the call that is open, or is to come
    uint32_t reopened;                 // the innermost of the calls that were resumed with it
    VECTOR(struct unseen_time) unseen; // in `tree`; a callee's follows its caller's
};

// Derives self times from totals.
static void settle(struct call_tree *tree)
{
    struct profile_node *nodes = tree->nodes.items;
    for (size_t i = tree->nodes.count; i--;) {
        nodes[i].total = MAX(nodes[i].total, nodes[i].self); // which holds its children's totals
        nodes[i].self = nodes[i].total - nodes[i].self;
        if (nodes[i].parent != TRACE_NONE)
            accumulate(&nodes[nodes[i].parent].self, nodes[i].total);
    }
}

static void note_unseen(struct reading *r, uint32_t node, uint64_t time)
{
    if (time)
        vector_push(&r->unseen, (struct unseen_time){node, time});
}

// After the self times are settled and divided.
static void add_unseen(const struct reading *r, struct call_tree *tree)
{
    for (size_t i = 0; i < r->unseen.count; i++)
        accumulate(&tree->nodes.items[r->unseen.items[i].node].total, r->unseen.items[i].time);
}

static void add_off(struct off_processor *sum, struct off_processor more)
{
    accumulate(&sum->runnable, more.runnable);
    accumulate(&sum->blocked, more.blocked);
}

// The mean over `calls`.
static struct off_processor off_of(const struct profile_node *node, uint64_t calls)
{
    return (struct off_processor){node->preempted / calls,
                                  (node->waiting - node->preempted) / calls};
}

static uint64_t excess_of(const struct slow_callee *callee)
{
    return saturating_sub(callee->total, callee->typical_total);
}

// A row for each of the call's paths, with the figures of the same path in a typical call.
static struct slow_callee *compare_with_typical(const struct reading *r, struct slow_call *call)
{
    const struct profile_node *nodes = r->own.nodes.items, *typical = r->typical.nodes.items;
    size_t count = r->own.nodes.count;
    struct slow_callee *rows = xcalloc(count, sizeof *rows);
    SCOPED(free_pointer) uint32_t *twins = xcalloc(count, sizeof *twins);
    for (size_t i = 0; i < count; i++) {
        const struct profile_node *node = &nodes[i];
        struct off_processor off = off_of(node, 1);
        rows[i] = (struct slow_callee){node->parent, node->function, node->depth, node->calls,
                                       node->total,  node->self,     .off = off,  .self_off = off};
        rows[i].is_sampled = node->calls_unknown;
        rows[i].samples = node->samples;
        rows[i].owner = node->kind != FRAME_CALL ? rows[node->parent].owner : (uint32_t)i;
        uint32_t above = place_of(node, twins);
        twins[i] = i && above == TRACE_NONE
                       ? TRACE_NONE
                       : call_tree_find(&r->typical, above, node->function, node->kind);
        if (twins[i] == TRACE_NONE)
            continue;
        uint64_t calls = typical[twins[0]].calls;
        rows[i].typical_calls = (double)typical[twins[i]].calls / (double)calls;
        rows[i].typical_total = typical[twins[i]].total / calls;
        rows[i].typical_self = typical[twins[i]].self / calls;
        rows[i].typical_self_off = off_of(&typical[twins[i]], calls);
    }
    for (size_t i = count; --i;)
        add_off(&rows[rows[i].parent].off, rows[i].off);
    call->has_typical = twins[0] != TRACE_NONE;
    add_off(&call->off, rows[0].off);
    return rows;
}

static uint64_t time_in_state(enum thread_state state, uint64_t time, struct off_processor off)
{
    const uint64_t times[] = {
        [STATE_UNKNOWN] = time,
        [STATE_RUNNING] = saturating_sub(saturating_sub(time, off.runnable), off.blocked),
        [STATE_RUNNABLE] = off.runnable,
        [STATE_BLOCKED] = off.blocked,
    };
    return times[state];
}

static uint64_t own_excess(const struct slow_callee *row, enum thread_state state)
{
    return saturating_sub(time_in_state(state, row->self, row->self_off),
                          time_in_state(state, row->typical_self, row->typical_self_off));
}

// The state comes first, from the whole call: preemption can strike in a hundred callees and still
// be the cause. A call that was mostly runnable is never said to have been running.
static void find_state(struct slow_call *call, const struct slow_callee *rows, size_t count)
{
    struct slow_cause *cause = &call->cause;
    uint64_t excess = excess_of(&rows[0]), times[THREAD_STATES] = {excess};
    for (enum thread_state state = STATE_RUNNING; call->has_off && state < THREAD_STATES; state++) {
        if (cause->unseen)
            times[state] = time_in_state(state, call->duration, call->off);
        for (size_t i = 0; !cause->unseen && i < count; i++)
            accumulate(&times[state], own_excess(&rows[i], state));
        if (state == STATE_RUNNING || times[state] > times[cause->state])
            cause->state = state;
    }
    if (cause->state == STATE_RUNNING && call->off.runnable > call->duration / 2) {
        cause->state = STATE_RUNNABLE;
        times[STATE_RUNNABLE] = MAX(times[STATE_RUNNABLE], (uint64_t)1);
    }
    cause->time = MIN(times[cause->state], excess);
}

// A function's paths are added up, so that one which is called from many places can be the cause.
static void find_cause(const struct reading *r, struct slow_call *call,
                       const struct slow_callee *rows, size_t count)
{
    struct slow_cause *cause = &call->cause;
    uint64_t excess = excess_of(&rows[0]);
    cause->unseen = call->unseen > excess / 2;
    find_state(call, rows, count);
    if (cause->unseen) {
        // The innermost call that was open for most of it.
        for (size_t i = 0; i < r->unseen.count && r->unseen.items[i].time > excess / 2; i++) {
            cause->function = i ? rows[r->unseen.items[i].node].function : TRACE_NONE;
            cause->function_time = MIN(r->unseen.items[i].time, excess);
        }
        return;
    }
    SCOPED(call_tree_free) struct call_tree flat = {0}; // `total` is the excess in that state
    uint32_t worst = 0;
    for (size_t i = 0; i < count; i++) {
        const struct profile_node sums = {.function = rows[rows[i].owner].function,
                                          .total = own_excess(&rows[i], cause->state),
                                          .self = own_excess(&rows[i], STATE_UNKNOWN)};
        uint32_t node = call_tree_merge(&flat, TRACE_NONE, &sums);
        worst = flat.nodes.items[node].total > flat.nodes.items[worst].total ? node : worst;
    }
    const struct profile_node *node = &flat.nodes.items[worst];
    cause->function_time = MIN(node->self, excess);
    cause->function = MIN(node->total, excess) >= excess / 4 ? node->function : TRACE_NONE;
}

struct excess_order {
    const struct profile_node *nodes;
    const struct slow_callee *rows;
};

static int by_excess(const struct profile_node *a, const struct profile_node *b,
                     const void *context)
{
    const struct excess_order *order = context;
    uint64_t left = excess_of(&order->rows[a - order->nodes]);
    uint64_t right = excess_of(&order->rows[b - order->nodes]);
    return left != right ? COMPARE(right, left) : COMPARE(a, b);
}

// Turns the tree of one slow call into its notable callees, and empties the tree.
static void conclude(struct reading *r, struct slow_call *call)
{
    assert(r->own.nodes.count && r->own.nodes.items[0].function == call->function);
    settle(&r->own);
    sampled_callees_divide(&r->own, r->counted, LEAST_SAMPLES);
    add_unseen(r, &r->own);
    size_t count = r->own.nodes.count;
    SCOPED(free_pointer) struct slow_callee *rows = compare_with_typical(r, call);
    find_cause(r, call, rows, count);
    r->unseen.count = 0;
    for (size_t i = 0; i < count; i++)
        accumulate(&rows[rows[i].owner].owned_excess, own_excess(&rows[i], STATE_UNKNOWN));
    const struct excess_order context = {r->own.nodes.items, rows};
    SCOPED(free_pointer)
    uint32_t *places = nodes_preorder(r->own.nodes.items, count, by_excess, &context);
    SCOPED(free_pointer) uint32_t *order = xcalloc(count, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[places[i]] = i;

    // From here on, `places` says where a row went among the callees, if it is notable.
    uint64_t excess = excess_of(&rows[0]), least = MAX(excess / NOTABLE_FRACTION, (uint64_t)1);
    call->first_callee = r->result->callees.count;
    for (size_t i = 0; i < count; i++) {
        struct slow_callee row = rows[order[i]];
        row.parent = i ? places[row.parent] : TRACE_NONE;
        bool notable = !i || (excess && row.parent != TRACE_NONE && excess_of(&row) >= least);
        places[order[i]] = notable ? (uint32_t)call->callee_count++ : TRACE_NONE;
        if (notable)
            vector_push(&r->result->callees, row);
    }
    call_tree_free(&r->own);
}

static uint32_t add_root(struct reading *r, const struct slow_call *call)
{
    uint32_t node = call_tree_child(r->tree, TRACE_NONE, call->function);
    r->tree->nodes.items[node].calls++;
    note_unseen(r, node, call->unseen);
    return node;
}

// A call's `node` is TRACE_NONE outside the chosen calls. The callees that are resumed along with
// a chosen call take their share of its unseen time, which `earlier` then holds.
static void open_call(struct call_cursor *cursor, struct call *call)
{
    struct reading *r = (struct reading *)cursor;
    struct slow_call *chosen = r->calls.items[r->next];
    call->node = TRACE_NONE;
    if (call[-1].node != TRACE_NONE) {
        sampled_callees_advance(&r->sampled, r->tree, call[-1].node, call->start);
        call->node = call_tree_child(r->tree, call[-1].node, call->function);
        bool along = call->resumed && call[-1].node == r->reopened;
        r->reopened = along ? call->node : TRACE_NONE;
        call->earlier = along ? MIN(call->earlier, call[-1].earlier) : 0;
        r->tree->nodes.items[call->node].calls++;
        note_unseen(r, call->node, call->earlier);
    } else if (call->position.step == chosen->position.step &&
               call->position.event == chosen->position.event) {
        for (const struct call *at = cursor->stack.items + 1; at < call && r->tree == &r->own; at++)
            chosen->caller = call_tree_child(&r->result->callers, chosen->caller, at->function);
        call->node = add_root(r, chosen);
        sampled_callees_seek(&r->sampled, chosen->thread, call->start);
        call->earlier = chosen->unseen;
        r->reopened = call->resumed ? call->node : TRACE_NONE;
    }
}

static void close_call(struct call_cursor *cursor, struct call *call)
{
    struct reading *r = (struct reading *)cursor;
    if (call->node == TRACE_NONE)
        return;
    r->reopened = TRACE_NONE;
    sampled_callees_advance(&r->sampled, r->tree, call->node, call->end);
    accumulate(&r->tree->nodes.items[call->node].total, call_time(call));
    if (call[-1].node != TRACE_NONE)
        return;
    if (r->tree == &r->own) {
        struct slow_call *chosen = r->calls.items[r->next];
        if (cursor->trace->demotion_count || cursor->trace->sampling.attached)
            chosen->caller =
                sampled_callers(&r->sampled, &r->result->callers, chosen->caller, chosen->function);
        conclude(r, chosen);
    }
    if (++r->next == r->calls.count ||
        r->calls.items[r->next]->position.step > cursor->position.step)
        cursor_stop(cursor);
}

static void add_wait(struct call_cursor *cursor, struct call *call, const struct trace_wait *wait)
{
    if (call->node != TRACE_NONE)
        node_add_wait(&((struct reading *)cursor)->tree->nodes.items[call->node], wait);
}

static int compare_positions(const void *a, const void *b)
{
    const struct call_position *left = &(*(struct slow_call *const *)a)->position;
    const struct call_position *right = &(*(struct slow_call *const *)b)->position;
    return left->step != right->step ? COMPARE(left->step, right->step)
                                     : COMPARE(left->event, right->event);
}

static bool read_calls(struct reading *r, const struct slow_calls *calls, struct call_tree *tree,
                       struct error *err)
{
    r->tree = tree;
    r->calls.count = r->next = 0;
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i].has_events)
            vector_push(&r->calls, &calls->items[i]);
    vector_sort(&r->calls, compare_positions);
    while (r->next < r->calls.count) {
        size_t step = r->calls.items[r->next]->position.step;
        if (!cursor_read(&r->cursor, step, steps_thread_end(r->cursor.steps, step), err))
            return false;
        if (!r->cursor.stopped)
            return error_set(err, ERR_DATA, "%s changed while it was being read",
                             r->cursor.trace->path);
    }
    return true;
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
    accumulate(wait->runnable ? &unseen->off.runnable : &unseen->off.blocked,
               saturating_sub(MIN(wait->end, unseen->end), MAX(wait->start, unseen->start)));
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
    if (!read_calls(r, typical, &r->typical, err))
        return false;
    settle(&r->typical);
    sampled_callees_divide(&r->typical, r->counted, 1);
    add_unseen(r, &r->typical);
    r->unseen.count = 0;
    for (size_t i = 0; i < r->result->functions.count; i++) {
        struct slow_function *function = &r->result->functions.items[i];
        uint32_t root =
            call_tree_find(&r->typical, TRACE_NONE, function->durations.function, FRAME_CALL);
        function->has_typical = root != TRACE_NONE;
        if (function->has_typical)
            function->typical =
                r->typical.nodes.items[root].total / r->typical.nodes.items[root].calls;
    }

    for (size_t i = 0; i < r->result->calls.count; i++)
        if (!settle_waits(r->cursor.trace, &r->result->calls.items[i], err))
            return false;
    if (!read_calls(r, &r->result->calls, &r->own, err))
        return false;
    for (size_t i = 0; i < r->result->calls.count; i++) {
        struct slow_call *call = &r->result->calls.items[i];
        if (!call->has_events) {
            add_root(r, call);
            conclude(r, call);
        }
    }
    return true;
}

bool breakdown_calls(struct slowest *result, const struct call_cursor *scan,
                     const struct slow_calls *typical, struct error *err)
{
    static const struct cursor_hooks hooks = {open_call, close_call, .wait = add_wait};
    struct reading r = {{scan->trace, scan->filter, scan->steps, &hooks, .root_node = TRACE_NONE},
                        .result = result};
    r.counted = trace_counted_functions(scan->trace);
    bool ok = sampled_callees_read(&r.sampled, scan->trace, scan->filter, err) &&
              break_down(&r, typical, err);
    sampled_callees_free(&r.sampled);
    free(r.counted);
    call_tree_free(&r.typical);
    call_tree_free(&r.own);
    free((void *)r.calls.items);
    free(r.unseen.items);
    cursor_free(&r.cursor);
    return ok;
}
