// Each thread's open functions, for the passes that match exits with entries. Zero is empty.
#pragma once

#include "xray/files/log.h"

struct xray_stack {
    uint32_t tid, pid;
    uint64_t last_time;
    VECTOR(int32_t) functions;
};

struct xray_stacks {
    VECTOR(struct xray_stack) threads; // in order of appearance
    bool ignore_pids;
    struct map numbers;
    size_t current; // the thread that was last asked for
};

struct xray_stack *xray_stacks_switch(struct xray_stacks *stacks, const struct xray_record *record);
void xray_stacks_free(struct xray_stacks *stacks);

// The stack of a record's thread, which becomes the current one. It moves when a thread is added.
static inline struct xray_stack *xray_stack_of(struct xray_stacks *stacks,
                                               const struct xray_record *record)
{
    if (likely(stacks->threads.count)) {
        struct xray_stack *stack = &stacks->threads.items[stacks->current];
        if (likely(stack->tid == record->tid && (stack->pid == record->pid || stacks->ignore_pids)))
            return stack;
    }
    return xray_stacks_switch(stacks, record);
}

// The depth of a function's innermost frame, from 1; 0 if it has none.
static inline size_t xray_stack_find(const struct xray_stack *stack, int32_t function)
{
    size_t depth = stack->functions.count;
    while (depth && stack->functions.items[depth - 1] != function)
        depth--;
    return depth;
}
