// A call and its return run beside the probes, so the samples that they would have had fall in the
// probes, and a function of a few instructions has none outside them. The probes' cost is measured
// against an empty call. So each call gets that much back, out of the samples in its own probes.
#include <stdlib.h>

#include "analysis/profile/attribution.h"
#include "analysis/profile/overhead.h"
#include "analysis/walk/saturate.h"

struct probe_use {
    double timed_calls, probed; // within the selection
    double counted_calls;       // in the whole recording, since a counter knows no time
};

static uint32_t function_with_probes(const struct profile_node *stacks, uint32_t stack)
{
    while (stacks[stack].kind == FRAME_INLINED && stacks[stack].parent != TRACE_NONE)
        stack = stacks[stack].parent;
    return stacks[stack].function;
}

void empty_calls_restore(struct attribution *a)
{
    const struct trace *trace = a->trace;
    struct profile_node *stacks = a->samples.tree.nodes.items;
    SCOPED(free_pointer) struct probe_use *uses = xcalloc(trace->function_count, sizeof *uses);
    for (size_t i = 0; i < a->measured->tree.nodes.count; i++) {
        const struct profile_node *node = &a->measured->tree.nodes.items[i];
        uses[node->function].timed_calls += (double)node->calls;
    }
    for (size_t i = 0; i < trace->count_count; i++)
        uses[trace->counts[i].function].counted_calls += (double)trace->counts[i].calls;
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++)
        uses[function_with_probes(stacks, i)].probed +=
            (double)(stacks[i].raw_self - stacks[i].self);

    double empty_call = empty_call_ns(trace);
    for (uint32_t i = 0; i < a->samples.tree.nodes.count; i++) {
        uint64_t probed = stacks[i].raw_self - stacks[i].self;
        if (!probed)
            continue;
        uint32_t function = function_with_probes(stacks, i);
        const struct probe_use *use = &uses[function];
        double calls_per_ns =
            use->timed_calls / use->probed +
            use->counted_calls / fmax((double)map_get(&a->samples.all_probed, function), 1);
        stacks[i].self += MIN(saturating_round((double)probed * calls_per_ns * empty_call), probed);
    }
}
