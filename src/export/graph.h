// A job's call tree reduced to who calls whom.
#pragma once

#include "base/memory.h"
#include "export/export.h"

struct edge {
    uint32_t caller; // TRACE_NONE where the callee is a root
    uint32_t callee;
    uint64_t calls;
    // With the callee's callees. A call within another of the same function adds nothing, so the
    // edges into a function add up to its total.
    uint64_t all_calls, total, total_waiting;
    bool calls_unknown;
};

// Sorted by caller, then callee.
struct edges {
    VECTOR(struct edge);
};

struct edges edges_build(struct export_job *job);
