#include "xray/statistics/graph.h"

#include <stdlib.h>

#include "xray/files/listing.h"
#include "xray/statistics/numbering.h"

struct pair {
    struct durations durations;
    uint32_t caller, callee; // numbers of functions
    bool has_calls;
};

struct counting {
    struct numbering function_numbers, pair_numbers;
    VECTOR(int32_t) functions;
    VECTOR(struct pair) pairs;
    VECTOR(uint32_t) finished; // pairs, in the order of their first finished calls
};

static uint32_t number_of(struct counting *counting, int32_t function)
{
    uint32_t number = numbering_get(&counting->function_numbers, (uint32_t)function);
    if (number == counting->functions.count)
        vector_push(&counting->functions, function);
    return number;
}

static uint32_t enter(void *context, const struct xray_call *call)
{
    struct counting *counting = context;
    int32_t caller = call->caller ? call->caller->function : 0;
    uint32_t number = numbering_get(&counting->pair_numbers,
                                    numbering_pair((uint32_t)caller, (uint32_t)call->function));
    if (unlikely(number == counting->pairs.count)) {
        struct pair pair = {.callee = number_of(counting, call->function)};
        pair.caller = number_of(counting, caller);
        vector_push(&counting->pairs, pair);
    }
    return number;
}

static struct durations *durations_of(struct counting *counting, uint32_t number)
{
    struct pair *pair = &counting->pairs.items[number];
    if (unlikely(!pair->has_calls)) {
        pair->has_calls = true;
        vector_push(&counting->finished, number);
    }
    return &pair->durations;
}

static void leave(void *context, const struct xray_frame *frame, uint64_t duration,
                  const struct xray_record *record)
{
    (void)record;
    if (frame->whole)
        durations_add(durations_of(context, frame->token), duration);
}

static void take_node(void *context, const struct xray_frame *frame, const struct trace_node *node)
{
    if (node->calls)
        durations_add_node(durations_of(context, frame->token), node);
}

static void reset(void *context)
{
    struct counting *counting = context;
    for (size_t i = 0; i < counting->pairs.count; i++)
        durations_free(&counting->pairs.items[i].durations);
    numbering_free(&counting->function_numbers);
    numbering_free(&counting->pair_numbers);
    counting->functions.count = counting->pairs.count = counting->finished.count = 0;
}

static void free_counting(struct counting *counting)
{
    reset(counting);
    free(counting->functions.items);
    free(counting->pairs.items);
    free(counting->finished.items);
}

static void raise_to(struct xray_stats *max, const struct xray_stats *stats)
{
    for (int stat = 0; stat < STAT_KINDS; stat++)
        max->of[stat] = MAX(max->of[stat], stats->of[stat]);
}

// `places` receives each function's index among the vertices.
static void list_vertices(struct xray_graph *graph, const struct counting *counting,
                          uint64_t frequency, uint32_t *places)
{
    size_t count = graph->vertex_count = counting->functions.count;
    SCOPED(free_pointer) struct durations *calls = xcalloc(count + 1, sizeof *calls);
    for (size_t i = 0; i < counting->pairs.count; i++)
        durations_merge(&calls[counting->pairs.items[i].callee],
                        &counting->pairs.items[i].durations);
    SCOPED(free_pointer) uint32_t *hashes = xcalloc(count + 1, sizeof *hashes);
    for (size_t i = 0; i < count; i++)
        hashes[i] = xray_hash_id((uint32_t)counting->functions.items[i]);
    SCOPED(free_pointer) uint32_t *order = xray_listing(hashes, count);
    graph->vertices = xcalloc(count + 1, sizeof *graph->vertices);
    for (size_t i = 0; i < count; i++) {
        places[order[i]] = (uint32_t)i;
        graph->vertices[i] = (struct xray_vertex){counting->functions.items[order[i]],
                                                  durations_stats(&calls[order[i]], frequency)};
        raise_to(&graph->vertex_max, &graph->vertices[i].stats);
        durations_free(&calls[order[i]]);
    }
}

static void list_edges(struct xray_graph *graph, const struct counting *counting,
                       uint64_t frequency, const uint32_t *places)
{
    size_t count = graph->edge_count = counting->finished.count;
    SCOPED(free_pointer) uint32_t *hashes = xcalloc(count + 1, sizeof *hashes);
    for (size_t i = 0; i < count; i++) {
        const struct pair *pair = &counting->pairs.items[counting->finished.items[i]];
        hashes[i] = xray_hash_edge(counting->functions.items[pair->caller],
                                   counting->functions.items[pair->callee]);
    }
    SCOPED(free_pointer) uint32_t *order = xray_listing(hashes, count);
    graph->edges = xcalloc(count + 1, sizeof *graph->edges);
    for (size_t i = 0; i < count; i++) {
        const struct pair *pair = &counting->pairs.items[counting->finished.items[order[i]]];
        graph->edges[i] = (struct xray_edge){places[pair->caller], places[pair->callee],
                                             durations_stats(&pair->durations, frequency)};
        raise_to(&graph->edge_max, &graph->edges[i].stats);
    }
}

bool xray_graph_build(struct xray_graph *graph, const struct xray_walk *walk, struct error *err)
{
    SCOPED(free_counting) struct counting counting = {0};
    struct xray_visitor visitor = {
        .enter = enter, .leave = leave, .reset = reset, .node = take_node, .context = &counting};
    if (!xray_walk(walk, &visitor, err))
        return false;
    *graph = (struct xray_graph){0};
    SCOPED(free_pointer) uint32_t *places = xcalloc(counting.functions.count + 1, sizeof *places);
    list_vertices(graph, &counting, walk->log->header.ticks_per_second, places);
    list_edges(graph, &counting, walk->log->header.ticks_per_second, places);
    return true;
}

void xray_graph_free(struct xray_graph *graph)
{
    free(graph->vertices);
    free(graph->edges);
}
