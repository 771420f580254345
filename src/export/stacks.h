// A job's call tree in depth-first order, with siblings sorted by thread and label.
#pragma once

#include "export/export.h"

// A format that spells out every stack grows with the square of the depth.
enum { SPELLED_MAX_DEPTH = 4096 };

struct stack {
    uint32_t function; // TRACE_NONE for the root that `per_thread` gives each thread
    uint32_t thread;   // TRACE_NONE if threads are merged
    uint32_t depth;    // its caller is the nearest stack before it that is one less deep
    uint64_t calls, self;
    uint64_t all_calls, total; // with those of its callees
};

struct stacks {
    struct stack *items;
    size_t count;
    uint32_t levels; // one more than the greatest depth
};

// Functions below `max_depth` levels, unless that is 0, become callees of the frame at that level,
// with a remark. Each keeps its calls and self time.
struct stacks stacks_build(struct export_job *job, uint32_t max_depth);
void stacks_free(struct stacks *stacks);

// The label of its function or thread. The caller frees it.
char *stack_label(const struct export_job *job, const struct stack *stack);

static inline uint64_t stack_weight(const struct export_job *job, const struct stack *stack)
{
    return job->options.by_calls ? stack->calls : stack->self;
}
