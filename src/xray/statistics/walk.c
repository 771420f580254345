#include "xray/statistics/walk.h"

#include "xray/files/recording.h"

struct walker {
    const struct xray_walk *walk;
    const struct xray_visitor *visitor;
    struct error *err;
    struct xray_threads threads;
    enum xray_order order;
    bool order_is_settled, start_over;
};

static void enter(const struct xray_visitor *visitor, const struct xray_thread *thread,
                  struct xray_frame *frame, struct xray_frame *caller,
                  const struct xray_record *record)
{
    if (caller)
        caller->has_callees = true;
    if (visitor->enter)
        frame->token =
            visitor->enter(visitor->context, &(struct xray_call){thread, frame, caller, record});
}

static struct xray_frame *push(const struct xray_visitor *visitor, struct xray_thread *thread,
                               const struct xray_record *record)
{
    vector_push(&thread->frames,
                (struct xray_frame){.start = record->time, .function = record->function});
    struct xray_frame *frame = &thread->frames.items[thread->frames.count - 1];
    if (unlikely(record->flags & XRAY_RESUMED)) {
        uint64_t earlier = xray_argument(record, 0);
        frame->start -= MIN(earlier, frame->start);
        frame->partial = earlier == 0;
    }
    enter(visitor, thread, frame, frame == thread->frames.items ? NULL : frame - 1, record);
    return frame;
}

static void pop(const struct xray_visitor *visitor, struct xray_thread *thread,
                const struct xray_record *record)
{
    struct xray_frame *frame = &thread->frames.items[--thread->frames.count];
    frame->partial |= record->flags != 0;
    visitor->leave(visitor->context, &(struct xray_call){thread, frame, NULL, record},
                   xray_elapsed(frame->start, record->time));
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
    size_t depth = walk->matching == MATCH_INNERMOST ? 0 : xray_depth_of(thread, record->function);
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
    struct xray_thread *thread = xray_thread_of(&walker->threads, records);
    for (const struct xray_record *record = records; record < records + count; record++) {
        size_t left = count - (size_t)(record - records);
        if (visitor.run && thread->frames.count) {
            size_t taken = visitor.run(visitor.context, thread, record, left, false);
            if (taken == left)
                break;
            record += taken;
        }
        thread = xray_thread_of(&walker->threads, record);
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

// Thread 0 is left to the decoder, which tells its records from a stretch of zeros.
static size_t take_raw(void *context, const struct xray_basic_function *records, size_t count)
{
    struct walker *walker = context;
    size_t taken = 0;
    for (size_t more = 1; more && taken < count && records[taken].tid; taken += more) {
        uint32_t number = index_get(&walker->threads.numbers, records[taken].tid);
        struct xray_thread *thread = number == NO_INDEX ? NULL : &walker->threads.items[number];
        if (!thread || !thread->frames.count)
            break;
        more = walker->visitor->run(walker->visitor->context, thread, records + taken,
                                    count - taken, true);
    }
    return taken;
}

static bool take_tree(void *context, const struct trace_tree *tree)
{
    struct walker *walker = context;
    const struct xray_visitor *visitor = walker->visitor;
    const struct xray_log *log = walker->walk->log;
    const struct xray_thread *thread =
        xray_thread_find(&walker->threads, 0, log->trace->threads[tree->thread].tid);
    SCOPED(free_pointer) struct xray_frame *frames = xcalloc(tree->node_count + 1, sizeof *frames);
    for (size_t i = 0; i < tree->node_count; i++)
        if (tree->nodes[i].parent != TRACE_NONE)
            frames[tree->nodes[i].parent].has_callees = true;
    for (size_t i = 0; i < tree->node_count; i++) {
        const struct trace_node *node = &tree->nodes[i];
        frames[i].function = xray_recording_id(log, node->function);
        enter(visitor, thread, &frames[i],
              node->parent == TRACE_NONE ? NULL : &frames[node->parent], NULL);
        visitor->node(visitor->context, &frames[i], node);
    }
    for (size_t i = 0; visitor->bucket && i < tree->bucket_count; i++)
        visitor->bucket(visitor->context, &tree->buckets[i]);
    return true;
}

static void walk_records(struct walker *walker)
{
    const struct xray_threads *carry = walker->walk->carry;
    for (size_t i = 0; carry && i < carry->count; i++) {
        const struct xray_thread *before = &carry->items[i];
        struct xray_thread *thread = xray_thread_find(&walker->threads, 0, before->tid);
        for (size_t depth = 0; depth < before->frames.count; depth++) {
            const struct xray_frame *frame = &before->frames.items[depth];
            struct xray_record entry = {.time = frame->start, .function = frame->function};
            push(walker->visitor, thread, &entry)->has_callees = frame->has_callees;
        }
    }
    if (walker->order == XRAY_AS_LOGGED && walker->visitor->run)
        xray_log_read_raw(walker->walk->log, take_raw, take_records, walker, walker->err);
    else
        xray_log_read(walker->walk->log, walker->order, take_records, walker, walker->err);
}

bool xray_walk(const struct xray_walk *walk, const struct xray_visitor *visitor, struct error *err)
{
    struct walker walker = {
        .walk = walk,
        .visitor = visitor,
        .err = err,
        .threads.ignore_pids = true,
        .order = walk->order,
        .order_is_settled = !visitor->reset || walk->log->format == XRAY_FORMAT_NONE,
    };
    bool is_profile = xray_is_profile(walk->log);
    if (is_profile)
        trace_read_trees(walk->log->trace, SIZE_MAX, take_tree, &walker, err);
    else
        walk_records(&walker);
    if (walker.start_over && visitor->reset) {
        xray_threads_free(&walker.threads);
        visitor->reset(visitor->context);
        walk_records(&walker);
    }
    bool carries = walk->carry && !is_profile && !err->kind;
    xray_threads_free(carries ? walk->carry : &walker.threads);
    if (carries)
        *walk->carry = walker.threads;
    return !err->kind;
}
