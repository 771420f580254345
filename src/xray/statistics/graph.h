// Who calls whom, with statistics for each function and each pair: llvm-xray's `graph`.
#pragma once

#include "xray/statistics/durations.h"
#include "xray/statistics/walk.h"

struct xray_vertex {
    int32_t function; // 0 is the caller of all roots
    struct xray_stats stats;
};

struct xray_edge {
    uint32_t caller, callee; // indexes of vertices
    struct xray_stats stats;
};

// Both lists are in llvm-xray's order. An edge needs a finished call, and a vertex does not.
struct xray_graph {
    struct xray_vertex *vertices;
    struct xray_edge *edges;
    size_t vertex_count, edge_count;
    struct xray_stats vertex_max, edge_max;
};

bool xray_graph_build(struct xray_graph *graph, const struct xray_walk *walk, struct error *err);
void xray_graph_free(struct xray_graph *graph);
