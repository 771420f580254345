#include "export/graph.h"

#include "base/index.h"
#include "export/stacks.h"

static uint64_t key_of(const struct edge *edge)
{
    return (uint64_t)edge->caller << 32 | edge->callee;
}

ORDERING(compare_edges, struct edge, COMPARE(key_of(a), key_of(b)));

struct edges edges_build(struct export_job *job)
{
    SCOPED(stacks_free) struct stacks stacks = stacks_build(job, 0);
    SCOPED(free_pointer) uint32_t *path = xcalloc(stacks.levels, sizeof *path);
    SCOPED(free_pointer) uint32_t *open = xcalloc(job->trace->function_count, sizeof *open);
    SCOPED(index_free) struct index places = {0};
    struct edges edges = {0};
    uint32_t depth = 0;
    for (size_t i = 0; i < stacks.count; i++) {
        const struct profile_node *stack = &stacks.items[i];
        while (depth > stack->depth)
            open[path[--depth]]--;
        struct edge empty = {depth ? path[depth - 1] : TRACE_NONE, .callee = stack->function};
        uint32_t place = vector_intern(&edges, &places, key_of(&empty), empty);
        struct edge *edge = &edges.items[place];
        edge->calls += stack->calls;
        edge->calls_unknown |= stack->calls_unknown;
        if (open[stack->function]++ == 0) {
            edge->all_calls += stacks.all_calls[i];
            edge->total += stack->total;
            edge->total_waiting += stack->total_waiting;
        }
        path[depth++] = stack->function;
    }
    vector_sort(&edges, compare_edges);
    return edges;
}
