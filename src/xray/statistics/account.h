// Counts a log's calls into tables of latencies, for llvm-xray's `account` and `graph`.
#pragma once

#include "xray/statistics/latencies.h"
#include "xray/statistics/walk.h"

// Gives a row to each function with a finished call. With `recursive_only`, a call counts if its
// function has been on the stack twice since its outermost open call began.
bool xray_account_build(struct xray_latencies *functions, const struct xray_walk *walk,
                        bool recursive_only, struct error *err);

// Who calls whom. An edge needs a finished call, and a vertex does not. Zero is empty.
struct xray_graph {
    struct xray_latencies vertices, edges;
};

bool xray_graph_build(struct xray_graph *graph, const struct xray_walk *walk, struct error *err);
void xray_graph_free(struct xray_graph *graph);
