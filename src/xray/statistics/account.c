#include "xray/statistics/account.h"

#include <stdlib.h>

#include "xray/convert/recording.h"
#include "xray/files/listing.h"
#include "xray/statistics/numbering.h"

struct function {
    struct durations durations;
    int32_t id;
    bool has_calls;
};

// One function on one thread.
struct recursion {
    uint32_t function;
    uint64_t depth;
    bool recursing;
};

struct counting {
    const struct xray_log *log;
    struct numbering numbers, recursion_numbers;
    VECTOR(struct function) functions;
    VECTOR(struct recursion) recursions;
    VECTOR(uint32_t) finished; // functions, in the order of their first finished calls
};

static inline uint32_t number_of(struct counting *counting, int32_t id)
{
    uint32_t number = numbering_get(&counting->numbers, (uint32_t)id);
    if (unlikely(number == counting->functions.count))
        vector_push(&counting->functions, (struct function){.id = id});
    return number;
}

static inline struct durations *durations_of(struct counting *counting, uint32_t number)
{
    struct function *function = &counting->functions.items[number];
    if (unlikely(!function->has_calls)) {
        function->has_calls = true;
        vector_push(&counting->finished, number);
    }
    return &function->durations;
}

static inline uint32_t enter(void *context, const struct xray_call *call)
{
    return number_of(context, call->function);
}

static inline void leave(void *context, const struct xray_frame *frame, uint64_t duration,
                         const struct xray_record *record)
{
    (void)record;
    struct counting *counting = context;
    if (likely(frame->whole) &&
        !durations_add_again(&counting->functions.items[frame->token].durations, duration))
        durations_add_many(durations_of(counting, frame->token), duration, 1);
}

static size_t run(void *context, struct xray_thread *thread, const struct xray_record *records,
                  size_t count)
{
    static const struct xray_visitor visitor = {.enter = enter, .leave = leave};
    return xray_walk_plainly(&visitor, context, thread, records, count);
}

static uint32_t enter_recursion(void *context, const struct xray_call *call)
{
    struct counting *counting = context;
    uint32_t function = number_of(counting, call->function);
    uint32_t number =
        numbering_get(&counting->recursion_numbers, numbering_pair(call->thread->number, function));
    if (number == counting->recursions.count)
        vector_push(&counting->recursions, (struct recursion){.function = function});
    struct recursion *recursion = &counting->recursions.items[number];
    recursion->recursing = ++recursion->depth > 1;
    return number;
}

static void leave_recursion(void *context, const struct xray_frame *frame, uint64_t duration,
                            const struct xray_record *record)
{
    (void)record;
    struct counting *counting = context;
    struct recursion *recursion = &counting->recursions.items[frame->token];
    recursion->depth--;
    if (recursion->recursing && frame->whole)
        durations_add(durations_of(counting, recursion->function), duration);
}

static void take_buckets(void *context, const struct trace_tree *tree)
{
    struct counting *counting = context;
    for (size_t i = 0; i < tree->bucket_count; i++) {
        const struct trace_bucket *bucket = &tree->buckets[i];
        uint32_t number = number_of(counting, xray_recording_id(counting->log, bucket->function));
        durations_add_bucket(&counting->functions.items[number].durations, bucket);
    }
}

static void take_node(void *context, const struct xray_frame *frame, const struct trace_node *node)
{
    if (node->calls)
        durations_add_node(durations_of(context, frame->token), node);
}

static void reset(void *context)
{
    struct counting *counting = context;
    for (size_t i = 0; i < counting->functions.count; i++)
        durations_free(&counting->functions.items[i].durations);
    numbering_free(&counting->numbers);
    numbering_free(&counting->recursion_numbers);
    counting->functions.count = counting->recursions.count = counting->finished.count = 0;
}

static void free_counting(struct counting *counting)
{
    reset(counting);
    free(counting->functions.items);
    free(counting->recursions.items);
    free(counting->finished.items);
}

bool xray_account_build(struct xray_account *account, const struct xray_walk *walk,
                        bool recursive_only, struct error *err)
{
    SCOPED(free_counting) struct counting counting = {.log = walk->log};
    struct xray_visitor visitor = {
        .enter = recursive_only ? enter_recursion : enter,
        .leave = recursive_only ? leave_recursion : leave,
        .run = recursive_only ? NULL : run,
        .reset = reset,
        .tree = take_buckets,
        .node = take_node,
        .context = &counting,
    };
    if (recursive_only && xray_is_profile(walk->log))
        return error_set(err, ERR_DATA,
                         "a profile does not say which calls recursed; record with --mode trace");
    if (!xray_walk(walk, &visitor, err))
        return false;

    size_t count = counting.finished.count;
    SCOPED(free_pointer) uint32_t *hashes = xcalloc(count + 1, sizeof *hashes);
    for (size_t i = 0; i < count; i++)
        hashes[i] = xray_hash_id((uint32_t)counting.functions.items[counting.finished.items[i]].id);
    SCOPED(free_pointer) uint32_t *order = xray_listing(hashes, count);
    *account = (struct xray_account){xcalloc(count + 1, sizeof *account->rows), count};
    for (size_t i = 0; i < count; i++) {
        const struct function *function =
            &counting.functions.items[counting.finished.items[order[i]]];
        account->rows[i] = (struct xray_account_row){
            function->id,
            durations_stats(&function->durations, walk->log->header.ticks_per_second)};
    }
    return true;
}

void xray_account_free(struct xray_account *account)
{
    free(account->rows);
}
