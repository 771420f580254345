// Rearranges a job's call tree into depth-first order, with siblings sorted by thread and label.
#pragma once

#include "export/export.h"

// A format that spells out every stack grows with the square of the depth.
enum { SPELLED_MAX_DEPTH = 4096 };

struct stacks {
    const struct profile_node *items; // the profile's own; `per_thread` adds FRAME_THREAD roots
    uint64_t *all_calls;              // by item: its calls, with those of its callees
    size_t count;
    uint32_t levels; // one more than the greatest depth
};

// Functions below `max_depth` levels, unless that is 0, become callees of the frame at that level,
// with a remark. Each keeps its calls and self time.
//
// A stack whose calls are unknown has none. Where the format shows calls, those of each function
// that are on no known path are at the top level, so that its count is whole.
struct stacks stacks_build(struct export_job *job, uint32_t max_depth);
void stacks_free(struct stacks *stacks);

// The label of its function or thread. The caller frees it.
char *stack_label(const struct export_job *job, const struct profile_node *stack);

static inline uint64_t stack_weight(const struct export_job *job, const struct profile_node *stack)
{
    const uint64_t weights[] = {[WEIGHT_RUNNING] = SELF_RUNNING(stack),
                                [WEIGHT_WAITING] = stack->waiting,
                                [WEIGHT_TIME] = stack->self,
                                [WEIGHT_CALLS] = stack->calls};
    return weights[job->options.weight];
}
