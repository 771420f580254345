// One pass over the events keeps the slowest calls, and an even sample of each function's
// calls. Those just under the sample's median stand for a typical call, so no outlier, however
// large, changes what is typical.
#include "analysis/calls/slowest.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/calls/breakdown.h"
#include "analysis/calls/causes.h"
#include "base/progress.h"
#include "base/strings.h"
#include "format/histogram.h"

enum {
    SAMPLE_SIZE = 255,
    TYPICAL_CALLS = 15,
    CALLS_EXPLAINED = 1000, // explaining a wait takes up to a millisecond
    TRIGGER_SLACK = 1000,   // ns between a trigger's end and that of its call
};

struct tally {
    uint64_t calls, max, sum;
    uint64_t buckets[HISTOGRAM_BUCKETS];
    struct slow_calls sample;
};

struct search {
    struct call_cursor cursor;
    struct trace *trace;
    struct filter filter;
    struct slowest *result;
    size_t limit;
    const char *by;
    bool only_triggered;
    bool has_key;           // some call had that value
    char *other_names;      // the values of a call that had not
    struct tally **tallies; // by function
    bool *triggers_seen;
    uint64_t shortest_trigger;
    uint64_t random;
};

// Of equally slow calls, the earlier ranks higher.
static int compare_slowness(const void *a, const void *b)
{
    const struct slow_call *left = a, *right = b;
    if (left->duration != right->duration)
        return COMPARE(right->duration, left->duration);
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->thread, right->thread);
}

static void sort_calls(struct slow_calls *calls)
{
    vector_sort(calls, compare_slowness);
}

static void keep_first(struct slow_calls *calls, size_t count)
{
    for (; calls->count > count; calls->count--) {
        free((void *)calls->items[calls->count - 1].values.data);
        wait_list_free(calls->items[calls->count - 1].waits);
    }
}

// Without --capture, `--by arg1` means the argument that --arg keeps.
static void group_call(struct search *s, const struct slow_call *call)
{
    struct value key;
    char digits[24];
    if (!values_find(call->values, s->by, &key)) {
        key = (struct value){.kind = VALUE_NUMBER};
        if (call->has_argument && (strcmp(s->by, "arg1") == 0 || strcmp(s->by, "arg") == 0)) {
            key.size = (size_t)snprintf(digits, sizeof digits, "%" PRIu64, call->argument);
            key.text = digits;
        }
    }
    s->has_key |= key.text != NULL;
    if (!key.text && !s->other_names && (call->values.size || call->has_argument)) {
        s->other_names = xstrdup(call->has_argument ? ", arg1" : "");
        struct value value;
        for (struct values rest = call->values; values_next(&rest, &value);) {
            string_append(&s->other_names, ", %s", value.name);
        }
    }
    groups_add(&s->result->groups, &key, call->duration, 0);
}

static bool is_whole(const struct slow_call *call)
{
    return !call->partial && !(call->exit_flags & EXIT_UNFINISHED);
}

// Keeps up to twice the limit, and then drops the faster half.
static void rank_call(struct search *s, const struct slow_call *call)
{
    struct slow_calls *calls = &s->result->calls;
    if (call->end < s->filter.from || call->start >= s->filter.to ||
        call->duration < s->filter.min_time || (s->only_triggered && !call->triggered))
        return;
    if (s->by && is_whole(call))
        group_call(s, call);
    bool was_trimmed = s->result->found++ > calls->count;
    if (was_trimmed && compare_slowness(call, &calls->items[s->limit - 1]) >= 0)
        return;
    struct bytes values = {0};
    if (call->values.size)
        bytes_append(&values, call->values.data, call->values.size);
    vector_push(calls, *call);
    calls->items[calls->count - 1].values.data = values.data;
    if (calls->count / 2 >= s->limit) {
        sort_calls(calls);
        keep_first(calls, s->limit);
    }
}

static void tally_call(struct search *s, const struct slow_call *call)
{
    if (!s->tallies[call->function])
        s->tallies[call->function] = xcalloc(1, sizeof(struct tally));
    struct tally *tally = s->tallies[call->function];
    tally->calls++;
    tally->max = MAX(tally->max, call->duration);
    accumulate(&tally->sum, call->duration);
    tally->buckets[histogram_bucket(call->duration)]++;
    if (!call->has_events)
        return;
    s->random = s->random * 6364136223846793005U + 1442695040888963407U;
    uint64_t place = (uint64_t)((unsigned __int128)s->random * tally->calls >> 64);
    if (tally->sample.count < SAMPLE_SIZE)
        vector_push(&tally->sample, *call);
    else if (place < SAMPLE_SIZE)
        tally->sample.items[place] = *call;
}

// A trigger knows when its call began, even if the events do not.
static void match_triggers(struct search *s, struct slow_call *call)
{
    for (size_t i = 0; i < s->trace->trigger_count; i++) {
        const struct trace_trigger *trigger = &s->trace->triggers[i];
        if (trigger->thread != call->thread || !s->filter.functions[trigger->function] ||
            trigger->end < call->start ||
            (trigger->start >= call->end && trigger->end > call->end) ||
            saturating_sub(trigger->end, call->end) > TRIGGER_SLACK)
            continue;
        bool same = trigger->function == call->function &&
                    saturating_sub(call->end, trigger->end) <= TRIGGER_SLACK;
        s->triggers_seen[i] |= same || trigger->end > call->start;
        call->triggered |= same;
        if (same && call->partial) {
            call->unseen = saturating_sub(call->start, trigger->start);
            call->partial = false;
            call->knows_start = true;
        }
    }
}

static void take_call(struct search *s, const struct call *closed)
{
    struct slow_call call = {
        .function = closed->function,
        .thread = s->cursor.thread,
        .start = closed->start,
        .end = closed->end,
        .unseen = closed->earlier,
        .argument = closed->argument,
        .values = call_values(closed),
        .has_argument = closed->has_argument,
        .knows_start = !closed->resumed || (closed->earlier && closed->after_gap),
        .partial = closed->resumed && !closed->earlier,
        .has_events = true,
        .exit_flags = closed->exit_flags,
        .caller = TRACE_NONE,
        .position = closed->position,
    };
    if (closed->resumed || call.end - call.start >= s->shortest_trigger)
        match_triggers(s, &call);
    call.duration = saturating_add(call.unseen, call_time(closed));
    if (call.knows_start)
        call.start = saturating_sub(call.start, call.unseen);
    if (is_whole(&call))
        tally_call(s, &call);
    rank_call(s, &call);
}

static inline void open_call(struct call_cursor *cursor, struct call *call)
{
    if (cursor->filter->functions[call->function])
        ((struct search *)cursor)->result->nested += call->depth && !call->resumed;
}

static inline void close_call(struct call_cursor *cursor, struct call *call)
{
    if (call->depth == 0 && !call->suspended)
        take_call((struct search *)cursor, call);
}

CURSOR_FAST_PATH(fast_path, open_call, close_call)

static bool scan(struct call_cursor *cursor, struct error *err)
{
    bool ok = true;
    progress_begin("Reading", cursor->steps->count);
    for (size_t first = 0, end; ok && first < cursor->steps->count; first = end) {
        end = steps_thread_end(cursor->steps, first);
        ok = cursor_read(cursor, first, end, err);
    }
    progress_end();
    return ok;
}

static void add_lone_triggers(struct search *s)
{
    for (size_t i = 0; i < s->trace->trigger_count; i++) {
        const struct trace_trigger *trigger = &s->trace->triggers[i];
        if (s->triggers_seen[i] || !s->filter.functions[trigger->function] ||
            (s->filter.threads && !s->filter.threads[trigger->thread]))
            continue;
        uint64_t duration = saturating_sub(trigger->end, trigger->start);
        const struct slow_call call = {
            .function = trigger->function,
            .thread = trigger->thread,
            .start = trigger->start,
            .end = trigger->end,
            .duration = duration,
            .unseen = duration,
            .knows_start = true,
            .triggered = true,
            .caller = TRACE_NONE,
        };
        tally_call(s, &call);
        rank_call(s, &call);
    }
}

static struct slow_function summarise(uint32_t function, const struct tally *tally)
{
    VECTOR(struct trace_bucket) buckets = {0};
    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (tally->buckets[i])
            vector_push(&buckets, (struct trace_bucket){function, i, tally->buckets[i]});
    return (struct slow_function){.durations = {.function = function,
                                                .calls = tally->calls,
                                                .max = tally->max,
                                                .raw_max = tally->max,
                                                .sum = tally->sum,
                                                .raw_sum = tally->sum,
                                                .has_max = true,
                                                .buckets = buckets.items,
                                                .bucket_count = buckets.count}};
}

static void pick_typical(struct slow_calls *typical, struct slow_calls *sample)
{
    sort_calls(sample);
    size_t median = sample->count / 2;
    size_t count = MIN((sample->count + 3) / 4, (size_t)TYPICAL_CALLS);
    for (size_t i = 0; sample->count > 1 && i < count; i++)
        vector_push(typical, sample->items[median + i]);
}

static bool search(struct search *s, struct error *err)
{
    static const struct cursor_hooks hooks = {open_call, close_call, .fast_path = fast_path};
    const struct filter whole = {s->filter.threads, s->filter.functions, .to = UINT64_MAX};
    SCOPED(steps_free) struct segment_steps steps = filter_segments(&whole, s->trace);
    s->cursor = (struct call_cursor){s->trace, &whole, &steps, .hooks = &hooks};
    bool ok = scan(&s->cursor, err);
    add_lone_triggers(s);
    sort_calls(&s->result->calls);
    keep_first(&s->result->calls, s->limit);

    struct slow_calls typical = {0};
    for (uint32_t i = 0; i < s->trace->function_count; i++) {
        if (!s->tallies[i])
            continue;
        vector_push(&s->result->functions, summarise(i, s->tallies[i]));
        pick_typical(&typical, &s->tallies[i]->sample);
        free(s->tallies[i]->sample.items);
        free(s->tallies[i]);
    }
    ok = ok && breakdown_calls(s->result, &s->cursor, &typical, err);
    cursor_free(&s->cursor);
    free(typical.items);
    return ok;
}

static bool refuse_key(const struct search *s, struct error *err)
{
    if (s->other_names && *s->other_names)
        return error_set(err, ERR_DATA, "none of these calls has a value '%s'; they have %s", s->by,
                         s->other_names + strlen(", "));
    return error_set(err, ERR_DATA,
                     "%s has no values for these calls; record with --capture 'FUNCTION@%s'",
                     s->trace->path, s->by);
}

static bool find(struct slowest *result, struct trace *trace, const struct slowest_query *query,
                 size_t limit, struct error *err)
{
    SCOPED(free_pointer) void *tallies = xcalloc(trace->function_count, sizeof(struct tally *));
    SCOPED(free_pointer) bool *seen = xcalloc(trace->trigger_count, sizeof *seen);
    struct search s = {
        .trace = trace,
        .result = result,
        .limit = limit ? limit : SIZE_MAX,
        .by = query->by,
        .only_triggered = query->triggered,
        .tallies = tallies,
        .triggers_seen = seen,
        .shortest_trigger = UINT64_MAX,
    };
    for (size_t i = 0; i < trace->trigger_count; i++)
        s.shortest_trigger =
            MIN(s.shortest_trigger,
                saturating_sub(trace->triggers[i].end, trace->triggers[i].start) / 2);
    *result = (struct slowest){0};
    bool ok = filter_init(&s.filter, trace, &query->selection, err) && search(&s, err) &&
              (s.has_key || !result->groups.list.count || refuse_key(&s, err));
    filter_free(&s.filter);
    free(s.other_names);
    return ok;
}

// A tail takes two searches, since the first has to count the calls.
bool slowest_find(struct slowest *result, struct trace *trace, const struct slowest_query *query,
                  struct error *err)
{
    if (!find(result, trace, query, query->tail ? 1 : query->limit, err))
        return false;
    size_t tail = (size_t)ceil((double)result->found * query->tail / 100);
    if (tail > 1) {
        slowest_free(result);
        if (!find(result, trace, query, tail, err))
            return false;
    }
    if (!causes_explain_waits(result, trace, MAX(tail, (size_t)CALLS_EXPLAINED), err))
        return false;
    for (size_t i = 0; tail && i < result->calls.count; i++) {
        SCOPED(free_pointer) char *cause = cause_name(trace, &result->calls.items[i]);
        const struct value key = {.kind = VALUE_WORD, .text = cause, .size = strlen(cause)};
        groups_add(&result->groups, &key, result->calls.items[i].duration, i);
    }
    groups_sort(&result->groups, tail);
    return true;
}

void slowest_free(struct slowest *result)
{
    for (size_t i = 0; i < result->functions.count; i++)
        free(result->functions.items[i].durations.buckets);
    free(result->functions.items);
    keep_first(&result->calls, 0);
    free(result->calls.items);
    free(result->callees.items);
    call_tree_free(&result->callers);
    groups_free(&result->groups);
    pool_free(&result->strings);
    *result = (struct slowest){0};
}
