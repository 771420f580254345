#include "xray/statistics/walk.h"

#include <stdlib.h>

#include "xray/convert/recording.h"

struct walker {
    const struct xray_walk *walk;
    const struct xray_visitor *visitor;
    struct error *err;
    VECTOR(struct xray_thread) threads;
    struct map numbers; // tid -> 1 + number
    enum xray_order order;
    bool order_is_settled, start_over;
};

static struct xray_thread *thread_of(struct walker *walker, uint32_t tid)
{
    uint64_t number = map_get(&walker->numbers, tid);
    if (!number) {
        struct xray_thread thread = {.tid = tid, .number = (uint32_t)walker->threads.count};
        vector_push(&walker->threads, thread);
        number = walker->threads.count;
        map_put(&walker->numbers, tid, number);
    }
    return &walker->threads.items[number - 1];
}

static inline void push(const struct xray_visitor *visitor, struct xray_thread *thread,
                        const struct xray_record *record)
{
    vector_reserve(&thread->frames, thread->frames.count + 1);
    struct xray_frame *frame = &thread->frames.items[thread->frames.count];
    struct xray_frame *caller = thread->frames.count ? frame - 1 : NULL;
    if (caller)
        caller->has_callees = true;
    struct xray_call call = {thread, caller, record->function, record};
    *frame = (struct xray_frame){
        .start = record->time,
        .function = record->function,
        .token = visitor->enter(visitor->context, &call),
        .whole = true,
    };
    if (unlikely(record->flags & XRAY_RESUMED)) {
        uint64_t earlier = xray_argument(record, 0);
        frame->start -= MIN(earlier, frame->start);
        frame->whole = earlier > 0;
    }
    thread->frames.count++;
}

static inline void pop(const struct xray_visitor *visitor, struct xray_thread *thread,
                       const struct xray_record *record)
{
    struct xray_frame *frame = &thread->frames.items[--thread->frames.count];
    if (unlikely(record->flags))
        frame->whole = false;
    visitor->leave(visitor->context, frame, xray_elapsed(frame->start, record->time), record);
}

// Costs another pass over the log, which only a log with mismatches pays.
static bool keeps_order(struct walker *walker)
{
    if (walker->order_is_settled)
        return true;
    walker->order_is_settled = true;
    if (!xray_log_best_order(walker->walk->log, &walker->order, walker->err))
        return false;
    walker->start_over = walker->order != XRAY_AS_LOGGED;
    return !walker->start_over;
}

static COLD bool take_odd_exit(struct walker *walker, struct xray_thread *thread,
                               const struct xray_record *record)
{
    const struct xray_walk *walk = walker->walk;
    if (!keeps_order(walker))
        return false;
    size_t depth = walk->matching == MATCH_INNERMOST ? 0 : thread->frames.count;
    while (depth && thread->frames.items[depth - 1].function != record->function)
        depth--;
    if (!depth && walk->mismatch && !walk->mismatch(walk->context, thread, record, walker->err))
        return false;
    if (depth || walk->matching == MATCH_OR_UNWIND)
        while (thread->frames.count >= MAX(depth, (size_t)1))
            pop(walker->visitor, thread, record);
    return true;
}

static bool take_records(void *context, const struct xray_record *records, size_t count)
{
    struct walker *walker = context;
    const struct xray_visitor visitor = *walker->visitor;
    struct xray_thread *thread = thread_of(walker, records->tid);
    for (const struct xray_record *record = records; record < records + count; record++) {
        size_t left = count - (size_t)(record - records);
        if (visitor.run && thread->frames.count) {
            size_t taken = visitor.run(visitor.context, thread, record, left);
            if (taken == left)
                break;
            record += taken;
        }
        if (unlikely(record->tid != thread->tid))
            thread = thread_of(walker, record->tid);
        size_t depth = thread->frames.count;
        if (xray_is_entry(record))
            push(&visitor, thread, record);
        else if (unlikely(xray_is_event(record)))
            continue;
        else if (likely(depth && thread->frames.items[depth - 1].function == record->function))
            pop(&visitor, thread, record);
        else if (!take_odd_exit(walker, thread, record))
            return false;
    }
    return true;
}

static bool take_tree(void *context, const struct trace_tree *tree)
{
    struct walker *walker = context;
    const struct xray_visitor *visitor = walker->visitor;
    const struct xray_log *log = walker->walk->log;
    const struct xray_thread *thread = thread_of(walker, log->trace->threads[tree->thread].tid);
    if (visitor->tree)
        visitor->tree(visitor->context, tree);
    SCOPED(free_pointer) struct xray_frame *frames = xcalloc(tree->node_count + 1, sizeof *frames);
    for (size_t i = 0; i < tree->node_count; i++)
        if (tree->nodes[i].parent != TRACE_NONE)
            frames[tree->nodes[i].parent].has_callees = true;
    for (size_t i = 0; i < tree->node_count; i++) {
        const struct trace_node *node = &tree->nodes[i];
        frames[i].function = xray_recording_id(log, node->function);
        struct xray_call call = {
            .thread = thread,
            .caller = node->parent == TRACE_NONE ? NULL : &frames[node->parent],
            .function = frames[i].function,
        };
        frames[i].token = visitor->enter(visitor->context, &call);
        visitor->node(visitor->context, &frames[i], node);
    }
    return true;
}

static void forget_threads(struct walker *walker)
{
    for (size_t i = 0; i < walker->threads.count; i++)
        free(walker->threads.items[i].frames.items);
    free(walker->threads.items);
    walker->threads = (__typeof__(walker->threads)){0};
    map_free(&walker->numbers);
    walker->numbers = (struct map){0};
}

static void walk_records(struct walker *walker)
{
    const struct xray_carry *carry = walker->walk->carry;
    for (size_t i = 0; carry && i < carry->count; i++) {
        const struct xray_frame *frame = &carry->items[i].frame;
        struct xray_thread *thread = thread_of(walker, carry->items[i].tid);
        push(walker->visitor, thread,
             &(struct xray_record){.time = frame->start, .function = frame->function});
        thread->frames.items[thread->frames.count - 1].has_callees = frame->has_callees;
    }
    xray_log_read(walker->walk->log, walker->order, take_records, walker, walker->err);
}

static void keep_open_frames(const struct walker *walker, struct xray_carry *carry)
{
    carry->count = 0;
    for (size_t i = 0; i < walker->threads.count; i++) {
        const struct xray_thread *thread = &walker->threads.items[i];
        for (size_t depth = 0; depth < thread->frames.count; depth++)
            vector_push(carry, (struct xray_carried){thread->tid, thread->frames.items[depth]});
    }
}

bool xray_walk(const struct xray_walk *walk, const struct xray_visitor *visitor, struct error *err)
{
    SCOPED(forget_threads)
    struct walker walker = {
        .walk = walk,
        .visitor = visitor,
        .err = err,
        .order = walk->order,
        .order_is_settled = !visitor->reset || walk->log->format == XRAY_FORMAT_NONE,
    };
    if (xray_is_profile(walk->log))
        return trace_read_trees(walk->log->trace, take_tree, &walker, err);
    walk_records(&walker);
    if (walker.start_over && visitor->reset) {
        forget_threads(&walker);
        visitor->reset(visitor->context);
        walk_records(&walker);
    }
    if (walk->carry && !err->kind)
        keep_open_frames(&walker, walk->carry);
    return !err->kind;
}
