#include "xray/files/stacks.h"

#include <stdlib.h>

struct xray_stack *xray_stacks_switch(struct xray_stacks *stacks, const struct xray_record *record)
{
    uint32_t pid = stacks->ignore_pids ? 0 : record->pid;
    uint64_t key = (uint64_t)pid << 32 | record->tid;
    uint64_t number = map_get(&stacks->numbers, key);
    if (!number) {
        vector_push(&stacks->threads, (struct xray_stack){.tid = record->tid, .pid = pid});
        number = stacks->threads.count;
        map_put(&stacks->numbers, key, number);
    }
    stacks->current = number - 1;
    return &stacks->threads.items[stacks->current];
}

void xray_stacks_free(struct xray_stacks *stacks)
{
    for (size_t i = 0; i < stacks->threads.count; i++)
        free(stacks->threads.items[i].functions.items);
    free(stacks->threads.items);
    map_free(&stacks->numbers);
    *stacks = (struct xray_stacks){.ignore_pids = stacks->ignore_pids};
}

struct trial {
    struct xray_stacks stacks;
    uint64_t mismatches;
    bool steps_back;
};

static bool try_records(void *context, const struct xray_record *records, size_t count)
{
    struct trial *trial = context;
    for (const struct xray_record *record = records; record < records + count; record++) {
        struct xray_stack *stack = xray_stack_of(&trial->stacks, record);
        trial->steps_back |= record->time < stack->last_time;
        stack->last_time = record->time;
        if (xray_is_entry(record)) {
            vector_push(&stack->functions, record->function);
        } else if (!xray_is_event(record)) {
            size_t depth = xray_stack_find(stack, record->function);
            trial->mismatches += depth == 0 || depth < stack->functions.count;
            if (depth)
                stack->functions.count = depth - 1;
        }
    }
    return true;
}

static bool try_order(struct xray_log *log, enum xray_order order, struct trial *trial,
                      struct error *err)
{
    trial->stacks.ignore_pids = true;
    bool read = xray_log_read(log, order, try_records, trial, err);
    xray_stacks_free(&trial->stacks);
    return read;
}

bool xray_log_best_order(struct xray_log *log, enum xray_order *order, struct error *err)
{
    struct trial logged = {0};
    struct trial sorted = {0};
    *order = XRAY_AS_LOGGED;
    if (!try_order(log, XRAY_AS_LOGGED, &logged, err))
        return false;
    if (!logged.steps_back || !logged.mismatches)
        return true;
    if (!try_order(log, XRAY_BY_TIME, &sorted, err))
        return false;
    if (sorted.mismatches < logged.mismatches)
        *order = XRAY_BY_TIME;
    return true;
}
