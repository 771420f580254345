#include "export/page/spans.h"

#include <stdlib.h>

enum {
    BLOCK_THRESHOLDS = 4, // the width of a block, at least
    WHOLE_SHARE = 4,      // callees of the slowest calls may add a quarter to `max_calls`
    WHOLE_MOST = 5000,    // and one call may bring this many
};

// Neighbours that did not stay, with their callees.
struct block {
    uint64_t stretches; // 0 while it is empty
    uint64_t calls, busy;
    uint64_t start, end;
    struct call longest;
};

struct span_level {
    bool stays; // the call that is open at this depth
    struct block block;
};

static int compare_pins(const void *left, const void *right)
{
    const struct span_pin *a = left, *b = right;
    return (a->first < b->first) - (a->first > b->first);
}

// Every function's slowest call gets its callees before any second slowest does.
static void pin_slowest(struct spans *spans, const struct survey *survey, uint64_t room)
{
    for (size_t rank = 0; rank < survey->slowest_limit; rank++) {
        for (size_t function = 0; function < survey->function_count; function++) {
            if (rank >= survey->slowest[function].count)
                continue;
            const struct ranked_call *call = &survey->slowest[function].items[rank];
            uint64_t inside = call->last - call->first;
            if (inside > MIN(room, (uint64_t)WHOLE_MOST))
                inside = 0;
            room -= inside;
            vector_push(&spans->pins, (struct span_pin){call->first, call->first + inside});
        }
    }
    if (spans->pins.count)
        qsort(spans->pins.items, spans->pins.count, sizeof *spans->pins.items, compare_pins);
}

void spans_init(struct spans *spans, const struct survey *survey, uint64_t max_calls,
                struct page_functions *functions)
{
    *spans = (struct spans){
        .functions = functions,
        .detail.threshold = survey_threshold(survey, max_calls),
        .table = {{.name = "spans.depth"},
                  {.name = "spans.function"},
                  {.name = "spans.end", .steps = true},
                  {.name = "spans.length"},
                  {.name = "spans.flags"}},
        .extra.name = "spans.extra",
    };
    vector_reserve(&spans->levels, 1);
    pin_slowest(spans, survey, max_calls / WHOLE_SHARE);
}

void spans_begin_thread(struct spans *spans, uint64_t slot)
{
    spans->widest_block = MAX(slot, spans->detail.threshold * BLOCK_THRESHOLDS);
}

static void add_call(struct spans *spans, const struct call *call)
{
    uint64_t length = call->end - call->start;
    unsigned flags = call->exit_flags * SPAN_EXIT_UNIT | (call->resumed ? SPAN_RESUMED : 0) |
                     (call->suspended ? SPAN_SUSPENDED : 0);
    if (call->has_argument) {
        flags |= SPAN_ARGUMENT;
        page_column_add(&spans->extra, call->argument >> 32);
        page_column_add(&spans->extra, (uint32_t)call->argument);
    }
    if (call->duration != length || call->stalled) {
        flags |= SPAN_DURATION;
        page_column_add(&spans->extra, call->duration);
        page_column_add(&spans->extra, call->stalled);
        page_column_add(&spans->extra, length - call->stalled - call->callees);
    }
    PAGE_ROW(spans->table, call->depth, page_function_number(spans->functions, call->function),
             call->end, length, flags);
    spans->detail.kept_calls += !call->resumed;
    spans->count++;
}

static void end_block(struct spans *spans, struct block *block)
{
    if (block->stretches == 1) {
        add_call(spans, &block->longest); // it takes less room than a block would
    } else if (block->stretches) {
        PAGE_ROW(spans->table, block->longest.depth,
                 page_function_number(spans->functions, block->longest.function), block->end,
                 block->end - block->start, SPAN_MERGED);
        page_column_add(&spans->extra, block->calls);
        page_column_add(&spans->extra, block->busy);
        spans->detail.merged_calls += block->calls;
        spans->count++;
    }
    block->stretches = 0;
}

// `callees` is the block below the call, which holds all that it called.
static void merge_call(struct spans *spans, struct block *block, const struct call *call,
                       struct block *callees)
{
    // A caller that is this wide is above the threshold, so the block has a parent on the page.
    if (block->stretches && call->end - block->start > spans->widest_block)
        end_block(spans, block);
    uint64_t length = call->end - call->start;
    if (!block->stretches) {
        block->calls = block->busy = 0;
        block->start = call->start;
    }
    if (!block->stretches || length > block->longest.end - block->longest.start)
        block->longest = *call;
    block->end = call->end;
    block->busy += length;
    block->calls += !call->resumed + (callees->stretches ? callees->calls : 0);
    block->stretches += 1 + callees->stretches;
    callees->stretches = 0;
}

void spans_enter(struct spans *spans, const struct call *call)
{
    spans->stretches++;
    if (spans->pins.count && spans->pins.items[spans->pins.count - 1].first == spans->stretches)
        spans->pinned_until = MAX(spans->pinned_until, spans->pins.items[--spans->pins.count].last);
    vector_reserve(&spans->levels, call->depth + (size_t)2);
    spans->levels.items[call->depth].stays = spans->stretches <= spans->pinned_until;
}

void spans_leave(struct spans *spans, const struct call *call)
{
    struct span_level *level = &spans->levels.items[call->depth];
    if (!level->stays && call->end - call->start < spans->detail.threshold) {
        merge_call(spans, &level->block, call, &level[1].block);
        return;
    }
    end_block(spans, &level[1].block);
    end_block(spans, &level->block);
    add_call(spans, call);
    if (call->depth)
        level[-1].stays = true;
}

void spans_break(struct spans *spans)
{
    end_block(spans, &spans->levels.items[0].block);
}

void spans_finish(struct spans *spans, FILE *out)
{
    page_columns_write(out, spans->table, COUNT_OF(spans->table));
    page_columns_write(out, &spans->extra, 1);
    free(spans->pins.items);
    free(spans->levels.items);
}
