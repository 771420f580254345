#include "cli/page/survey.h"

#include <stdlib.h>

enum { FEWEST_SLOTS = 16 };

struct walk {
    struct survey *survey;
    struct survey_thread *thread;
    uint64_t range_end;
    VECTOR(uint64_t) open; // by depth: the stretch's number
};

static bool begin_thread(void *context, uint32_t thread)
{
    struct walk *walk = context;
    walk->thread = &walk->survey->threads[thread];
    walk->thread->start = UINT64_MAX;
    return true;
}

static void cover(struct survey_thread *thread, uint64_t start, uint64_t end)
{
    thread->start = MIN(thread->start, start);
    thread->end = MAX(thread->end, end);
}

static bool enter(void *context, const struct call *call)
{
    struct walk *walk = context;
    vector_reserve(&walk->open, call->depth + (size_t)1);
    walk->open.items[call->depth] = ++walk->survey->all.stretches;
    walk->thread->stretches++;
    walk->thread->last = walk->survey->all.stretches;
    walk->survey->slowest[call->function].open++;
    return true;
}

COLD static void rank_call(struct walk *walk, const struct call *call)
{
    struct survey *survey = walk->survey;
    struct ranked_calls *slowest = &survey->slowest[call->function];
    if (!slowest->items)
        slowest->items = xcalloc(survey->slowest_limit, sizeof *slowest->items);
    slowest->count = MIN(slowest->count + 1, survey->slowest_limit);
    size_t at = slowest->count - 1;
    for (; at && slowest->items[at - 1].duration < shown_duration(call); at--)
        slowest->items[at] = slowest->items[at - 1];
    slowest->items[at] = (struct ranked_call){
        .duration = shown_duration(call),
        .start = call->start,
        .end = call->end,
        .first = walk->open.items[call->depth],
        .last = survey->all.stretches,
        .thread = (uint32_t)(walk->thread - survey->threads),
        .at_least = is_open_ended(call),
    };
}

static bool leave(void *context, const struct call *call)
{
    struct walk *walk = context;
    struct survey *survey = walk->survey;
    survey->lengths[histogram_bucket(call->end - call->start)]++;
    if (!call->depth)
        cover(walk->thread, call->start, call->end);
    struct ranked_calls *slowest = &survey->slowest[call->function];
    bool last_stretch = !call->suspended || call->end == walk->range_end;
    if (!--slowest->open && last_stretch &&
        (slowest->count < survey->slowest_limit ||
         shown_duration(call) > slowest->items[slowest->count - 1].duration))
        rank_call(walk, call);
    return true;
}

static bool instant(void *context, const struct trace_event *event, uint32_t depth)
{
    (void)depth;
    struct walk *walk = context;
    walk->thread->events++;
    cover(walk->thread, event->time, event->time);
    return true;
}

static bool count_wait(void *context, const struct trace_wait *wait)
{
    (void)wait;
    struct survey_thread *thread = context;
    thread->waits++;
    return true;
}

static bool sum_threads(struct survey *survey, struct trace *trace, struct error *err)
{
    struct survey_thread *all = &survey->all;
    all->start = UINT64_MAX;
    for (uint32_t i = 0; i < trace->thread_count; i++) {
        struct survey_thread *thread = &survey->threads[i];
        if (!survey_thread_active(thread))
            continue;
        if (!trace_read_waits(trace, i, thread->start, thread->end, count_wait, thread, err))
            return false;
        all->events += thread->events;
        all->waits += thread->waits;
        cover(all, thread->start, thread->end);
    }
    all->start = MIN(all->start, all->end);
    return true;
}

bool survey_take(struct survey *survey, struct trace *trace, const struct selection *selection,
                 size_t slowest_limit, struct error *err)
{
    *survey = (struct survey){
        .threads = xcalloc(trace->thread_count, sizeof *survey->threads),
        .slowest = xcalloc(trace->function_count, sizeof *survey->slowest),
        .function_count = trace->function_count,
        .slowest_limit = slowest_limit,
    };
    struct walk walk = {.survey = survey, .range_end = selection->to ?: UINT64_MAX};
    struct call_visitor visitor = {.begin_thread = begin_thread,
                                   .enter = enter,
                                   .leave = leave,
                                   .instant = instant,
                                   .context = &walk};
    bool walked = calls_walk(trace, selection, &visitor, err);
    free(walk.open.items);
    return walked && sum_threads(survey, trace, err);
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->function_count; i++)
        free(survey->slowest[i].items);
    free(survey->slowest);
    free(survey->threads);
}

uint64_t lengths_threshold(const uint64_t *lengths, uint64_t count)
{
    uint64_t longer = 0;
    for (uint32_t bucket = HISTOGRAM_BUCKETS; bucket-- > 0;) {
        longer += lengths[bucket];
        if (longer > count)
            return histogram_floor(bucket + 1);
    }
    return 0;
}

uint64_t survey_slot(const struct survey_thread *thread, uint64_t count, uint64_t total,
                     uint64_t limit)
{
    if (total <= limit || count <= FEWEST_SLOTS)
        return 0;
    uint64_t slots = (uint64_t)((double)limit * (double)count / (double)total) + FEWEST_SLOTS;
    return (thread->end - thread->start) / slots + 1;
}
