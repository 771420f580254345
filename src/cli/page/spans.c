#include "cli/page/spans.h"

#include <stdlib.h>

#include "base/text.h"
#include "cli/text/call_text.h"

enum {
    BLOCK_THRESHOLDS = 4, // the width of a block, at least
    WHOLE_SHARE = 4,      // callees of the slowest calls may add a quarter to `max_calls`
    WHOLE_MOST = 5000,    // and one call may bring this many
    LAST_CALLS = 1000,    // that stay before a crash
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

ORDERING(compare_pins, struct span_pin, COMPARE(b->first, a->first));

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
}

void spans_init(struct spans *spans, const struct survey *survey,
                const struct page_options *options, struct page_functions *functions,
                uint32_t crashed, bool *has_values)
{
    const struct trace *trace = options->profile->trace;
    *spans = (struct spans){
        .functions = functions,
        .detail.threshold = lengths_threshold(survey->lengths, options->max_calls),
        .range_end = options->built_by->selection.to ?: UINT64_MAX,
        .room_for_values = options->max_calls / WHOLE_SHARE,
        .table = {{.name = "spans.depth"},
                  {.name = "spans.function"},
                  {.name = "spans.end", .steps = true},
                  {.name = "spans.length"},
                  {.name = "spans.flags"}},
        .extra.name = "spans.extra",
    };
    vector_reserve(&spans->levels, 1);
    spans->has_values = has_values;
    for (size_t i = 0; i < trace->trigger_count; i++)
        map_put(&spans->triggers, trace->triggers[i].end, 1);
    pin_slowest(spans, survey, options->max_calls / WHOLE_SHARE);
    const struct survey_thread *thread = crashed == TRACE_NONE ? NULL : &survey->threads[crashed];
    if (thread && thread->stretches)
        vector_push(
            &spans->pins,
            (struct span_pin){thread->last + 1 - MIN(thread->stretches, (uint64_t)LAST_CALLS),
                              thread->last});
    vector_sort(&spans->pins, compare_pins);
}

void spans_begin_thread(struct spans *spans, uint64_t slot)
{
    spans->widest_block = MAX(slot, spans->detail.threshold * BLOCK_THRESHOLDS);
}

// Names and texts in turn, with tabs between them.
static uint32_t add_values(struct spans *spans, const struct call *call)
{
    struct page_json line;
    FILE *out = page_json_open(&line)->out;
    if (call->has_argument)
        fprintf(out, "\targ\t%s", format_argument(call->argument).text);
    struct value value;
    for (struct values rest = call_values(call); values_next(&rest, &value);) {
        SCOPED(free_pointer) char *name = text_escape(value.name);
        SCOPED(free_pointer) char *text = value_text(&value);
        fprintf(out, "\t%s\t%s", name, text);
    }
    SCOPED(free_pointer) char *text = page_json_close(&line);
    return page_strings_add(&spans->values, text + (*text != '\0'));
}

static unsigned flags_of(const struct spans *spans, const struct call *call)
{
    static const unsigned endings[] = {
        [EXIT_UNWOUND] = SPAN_UNWOUND, [EXIT_TAIL] = SPAN_TAIL, [EXIT_BOUNDED] = SPAN_BOUNDED};
    bool cut_short = call->suspended && call->end == spans->range_end;
    return (call->exit_flags & EXIT_UNFINISHED ? SPAN_UNFINISHED
                                               : endings[call->exit_flags & EXIT_BOUNDED]) |
           (call->cut || cut_short ? SPAN_CUT : 0) |
           (call->resumed && !call->cut ? SPAN_RESUMED : 0) |
           (call->suspended && !cut_short ? SPAN_SUSPENDED : 0) |
           (is_open_ended(call) ? SPAN_AT_LEAST : 0);
}

static void add_call(struct spans *spans, const struct call *call)
{
    uint64_t length = call->end - call->start;
    unsigned flags = call->unusual ? flags_of(spans, call) : 0;
    if (call->has_argument || call->has_values) {
        flags |= SPAN_VALUES;
        page_column_add(&spans->extra, add_values(spans, call));
    }
    if (shown_duration(call) != length || call->stalled) {
        flags |= SPAN_DURATION;
        page_column_add(&spans->extra, shown_duration(call));
        page_column_add(&spans->extra, call->stalled);
        page_column_add(&spans->extra, length - call->stalled - call->callees);
    }
    if (call->blocked || call->runnable) {
        flags |= SPAN_OFF;
        page_column_add(&spans->extra, call->blocked);
        page_column_add(&spans->extra, call->runnable);
    }
    PAGE_ROW(spans->table, call->depth, page_function_number(spans->functions, call->function),
             call->end, length, flags);
    spans->detail.kept_calls += !call->resumed;
    spans->count++;
}

static void end_block(struct spans *spans, struct block *block)
{
    // A single call takes less room than a block would, but the bytes of its values are gone by
    // now.
    if (block->stretches == 1 && !block->longest.has_values) {
        add_call(spans, &block->longest);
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
    while (spans->pins.count && spans->pins.items[spans->pins.count - 1].first == spans->stretches)
        spans->pinned_until = MAX(spans->pinned_until, spans->pins.items[--spans->pins.count].last);
    vector_reserve(&spans->levels, call->depth + (size_t)2);
    spans->levels.items[call->depth].stays = spans->stretches <= spans->pinned_until;
}

void spans_leave(struct spans *spans, const struct call *call)
{
    struct span_level *level = &spans->levels.items[call->depth];
    if (unlikely(call->has_argument || call->has_values)) {
        spans->has_values[call->function] = true;
        level->stays |= spans->room_for_values > 0;
        spans->room_for_values -= spans->room_for_values > 0;
    }
    if (unlikely(spans->triggers.count))
        level->stays |= map_get(&spans->triggers, call->end) != 0;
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
    page_strings_write(out, "spans.values", &spans->values);
    map_free(&spans->triggers);
    free(spans->pins.items);
    free(spans->levels.items);
}
