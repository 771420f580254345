// Each table is filled by the same `leave`. A frame's token is the `caller` of its row, so an
// account leaves all tokens at 0, and a graph sets them on entry.
#include "xray/statistics/account.h"

#include "format/histogram.h"
#include "xray/files/recording.h"

enum { REPEAT_SLOTS = 4096 };

// Calls of one function with one duration. Its row holds only the first of them as yet.
struct repeat {
    uint64_t duration, calls;
    int32_t function;
};

// The context of each visitor here.
struct counting {
    struct xray_latencies table;
    const struct xray_log *log;
    struct xray_latencies vertices; // of a graph
    // By thread and function: the number of open calls, and whether the latest was inside another.
    struct map depths, recursing;
    struct repeat *repeats; // a direct-mapped cache, for an account's bulk path
};

static inline void leave(void *context, const struct xray_call *call, uint64_t duration)
{
    struct counting *counting = context;
    const struct xray_frame *frame = call->frame;
    if (likely(!frame->partial))
        map_add(
            &xray_latency_of(&counting->table, (int32_t)frame->token, frame->function)->durations,
            duration, 1);
}

static void flush_repeat(struct counting *counting, struct repeat *repeat)
{
    if (repeat->calls > 1)
        map_add(&xray_latency_of(&counting->table, 0, repeat->function)->durations,
                repeat->duration, repeat->calls - 1);
}

// Most calls repeat a recent duration of their function. Counting those costs one lookup, not two.
__attribute__((always_inline)) static inline void
leave_by_cache(void *context, const struct xray_call *call, uint64_t duration)
{
    struct counting *counting = context;
    int32_t function = call->frame->function;
    struct repeat *repeat =
        &counting->repeats[((uint32_t)function * 0x9e3779b1U + duration) % REPEAT_SLOTS];
    if (unlikely(call->frame->partial))
        return;
    if (likely(repeat->duration == duration && repeat->function == function && repeat->calls)) {
        repeat->calls++;
        return;
    }
    flush_repeat(counting, repeat);
    leave(context, call, duration);
    *repeat = (struct repeat){duration, 1, function};
}

static size_t run(void *context, struct xray_thread *thread, const void *records, size_t count,
                  bool raw)
{
    return raw ? xray_walk_plainly(leave_by_cache, context, thread, records, count, true)
               : xray_walk_plainly(leave_by_cache, context, thread, records, count, false);
}

static void take_node(void *context, const struct xray_frame *frame, const struct trace_node *node)
{
    struct counting *counting = context;
    if (node->calls)
        xray_latency_merge(
            xray_latency_of(&counting->table, (int32_t)frame->token, frame->function),
            &(struct xray_latency){.profile_calls = node->calls,
                                   .profile_max = node->max,
                                   .profile_sum = (double)node->total});
}

static void take_bucket(void *context, const struct trace_bucket *bucket)
{
    struct counting *counting = context;
    uint64_t middle = (histogram_floor(bucket->bucket) + histogram_floor(bucket->bucket + 1)) / 2;
    int32_t function = xray_recording_id(counting->log, bucket->function);
    if (bucket->count)
        map_add(&xray_latency_of(&counting->table, 0, function)->durations, middle, bucket->count);
}

static void reset(void *context)
{
    struct counting *counting = context;
    if (counting->repeats)
        memset(counting->repeats, 0, REPEAT_SLOTS * sizeof *counting->repeats);
    xray_latencies_free(&counting->table);
    xray_latencies_free(&counting->vertices);
    map_free(&counting->depths);
    map_free(&counting->recursing);
}

static uint32_t enter_recursion(void *context, const struct xray_call *call)
{
    struct counting *counting = context;
    uint64_t key = xray_pair(call->thread->number, (uint32_t)call->frame->function);
    map_put(&counting->recursing, key, map_get(&counting->depths, key) > 0);
    map_add(&counting->depths, key, 1);
    return 0;
}

static void leave_recursion(void *context, const struct xray_call *call, uint64_t duration)
{
    struct counting *counting = context;
    uint64_t key = xray_pair(call->thread->number, (uint32_t)call->frame->function);
    map_put(&counting->depths, key, map_get(&counting->depths, key) - 1);
    if (map_get(&counting->recursing, key))
        leave(context, call, duration);
}

bool xray_account_build(struct xray_latencies *functions, const struct xray_walk *walk,
                        bool recursive_only, struct error *err)
{
    if (recursive_only && xray_is_profile(walk->log))
        return error_set(err, ERR_DATA,
                         "a profile does not say which calls recursed; record with --mode trace");
    SCOPED(free_pointer) struct repeat *repeats = xcalloc(REPEAT_SLOTS, sizeof *repeats);
    struct counting counting = {.log = walk->log, .repeats = repeats};
    struct xray_visitor visitor = {
        .enter = recursive_only ? enter_recursion : NULL,
        .leave = recursive_only ? leave_recursion : leave,
        .run = recursive_only ? NULL : run,
        .reset = reset,
        .node = take_node,
        .bucket = take_bucket,
        .context = &counting,
    };
    bool walked = xray_walk(walk, &visitor, err);
    for (size_t i = 0; i < REPEAT_SLOTS; i++)
        flush_repeat(&counting, &repeats[i]);
    *functions = counting.table;
    xray_latencies_finish(functions, false, walk->log->header.ticks_per_second);
    map_free(&counting.depths);
    map_free(&counting.recursing);
    return walked;
}

static uint32_t enter_edge(void *context, const struct xray_call *call)
{
    struct counting *counting = context;
    xray_latency_of(&counting->vertices, 0, call->frame->function);
    if (call->caller)
        return (uint32_t)call->caller->function;
    xray_latency_of(&counting->vertices, 0, 0);
    return 0;
}

bool xray_graph_build(struct xray_graph *graph, const struct xray_walk *walk, struct error *err)
{
    struct counting counting = {0};
    struct xray_visitor visitor = {.enter = enter_edge,
                                   .leave = leave,
                                   .reset = reset,
                                   .node = take_node,
                                   .context = &counting};
    bool walked = xray_walk(walk, &visitor, err);
    *graph = (struct xray_graph){counting.vertices, counting.table};
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct xray_latency *edge = &graph->edges.items[i];
        xray_latency_merge(xray_latency_of(&graph->vertices, 0, edge->function), edge);
    }
    xray_latencies_finish(&graph->vertices, false, walk->log->header.ticks_per_second);
    xray_latencies_finish(&graph->edges, true, walk->log->header.ticks_per_second);
    return walked;
}

void xray_graph_free(struct xray_graph *graph)
{
    xray_latencies_free(&graph->vertices);
    xray_latencies_free(&graph->edges);
}
