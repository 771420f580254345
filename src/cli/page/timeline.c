#include "cli/page/timeline.h"

#include "cli/page/blocking.h"
#include "cli/page/marks.h"
#include "cli/page/spans.h"

enum {
    SLOWEST_EACH = 10,    // for a function,
    SLOWEST_ALL = 200000, // or fewer where so many functions ran that the page would swell
    CALLS_PER_BLOCK = 4,  // how `max_calls` also bounds the other things on the timeline
    CALLS_PER_MARK = 10,
    FEWEST_MARKS = 1000,
};

struct walk {
    const struct page_options *options;
    struct trace *trace;
    const struct survey *survey;
    uint64_t max_marks;
    struct spans spans;
    struct marks marks;
    struct page_blocking blocking;
    uint32_t crashed;
    struct json *json;
    uint64_t last_time;                   // when the thread was last heard of
    uint64_t spans_before, events_before; // of earlier threads
    struct error *err;
    bool failed;
};

static bool begin_thread(void *context, uint32_t index)
{
    struct walk *walk = context;
    const struct survey_thread *thread = &walk->survey->threads[index], *all = &walk->survey->all;
    spans_begin_thread(&walk->spans, survey_slot(thread, thread->stretches, all->stretches,
                                                 walk->options->max_calls / CALLS_PER_BLOCK));
    marks_begin_thread(&walk->marks,
                       survey_slot(thread, thread->events, all->events, walk->max_marks));
    walk->last_time = thread->start;
    walk->spans_before = walk->spans.count;
    walk->events_before = walk->marks.events.count;
    return true;
}

static bool enter(void *context, const struct call *call)
{
    struct walk *walk = context;
    spans_enter(&walk->spans, call);
    return true;
}

static bool leave(void *context, const struct call *call)
{
    struct walk *walk = context;
    spans_leave(&walk->spans, call);
    walk->last_time = call->end;
    return true;
}

static bool instant(void *context, const struct trace_event *event, uint32_t depth)
{
    (void)depth;
    struct walk *walk = context;
    size_t before = walk->marks.events.count;
    marks_add_event(&walk->marks, event, walk->last_time);
    if (event->kind == EVENT_GAP && walk->marks.events.count > before)
        spans_break(&walk->spans);
    walk->last_time = event->time;
    return true;
}

static bool end_thread(void *context, uint32_t index)
{
    struct walk *walk = context;
    const struct survey_thread *seen = &walk->survey->threads[index];
    if (!survey_thread_active(seen))
        return true;
    spans_break(&walk->spans);
    uint64_t waits_before = walk->marks.wait_count, blocking_before = walk->blocking.count;
    uint64_t slot = survey_slot(seen, seen->waits, walk->survey->all.waits, walk->max_marks);
    walk->failed = !marks_add_waits(&walk->marks, walk->trace, index, seen->start, seen->end, slot,
                                    walk->err) ||
                   !page_blocking_add(&walk->blocking, index, seen->start, seen->end, walk->err);

    const struct trace_thread *thread = &walk->trace->threads[index];
    const struct trace_process *process = &walk->trace->processes[thread->process];
    struct json *json = walk->json;
    json_begin_object(json, NULL);
    json_uint(json, "number", index);
    json_uint(json, "tid", thread->tid);
    json_uint(json, "pid", process->pid);
    page_text(json, "name", *thread->name ? thread->name : process->name);
    json_uint(json, "start", seen->start);
    json_uint(json, "end", seen->end);
    json_uint(json, "spans", walk->spans.count - walk->spans_before);
    json_uint(json, "events", walk->marks.events.count - walk->events_before);
    json_uint(json, "waits", walk->marks.wait_count - waits_before);
    json_uint(json, "blocking", walk->blocking.count - blocking_before);
    json_string(json, "remark", index == walk->crashed ? "crashed" : "");
    json_end_object(json);
    return !walk->failed;
}

static void write_triggers(const struct walk *walk, struct page_functions *functions)
{
    struct json *json = walk->json;
    json_begin_array(json, "triggers");
    for (size_t i = 0; i < walk->trace->trigger_count; i++) {
        const struct trace_trigger *trigger = &walk->trace->triggers[i];
        const struct survey_thread *thread = &walk->survey->threads[trigger->thread];
        if (!survey_thread_active(thread) || trigger->end < thread->start ||
            trigger->start > thread->end)
            continue;
        json_begin_object(json, NULL);
        json_uint(json, "fn", page_function_number(functions, trigger->function));
        json_uint(json, "thread", trigger->thread);
        json_uint(json, "start", trigger->start);
        json_uint(json, "end", trigger->end);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_detail(const struct walk *walk)
{
    struct json *json = walk->json;
    json_uint(json, "from", walk->survey->all.start);
    json_uint(json, "to", walk->survey->all.end);
    json_uint(json, "threshold", walk->spans.detail.threshold);
    json_uint(json, "kept_calls", walk->spans.detail.kept_calls);
    json_uint(json, "merged_calls", walk->spans.detail.merged_calls);
    json_uint(json, "merged_waits", walk->marks.merged_waits);
    json_uint(json, "merged_events", walk->marks.merged_events);
    json_uint(json, "omitted_blocking", walk->blocking.left_out);
    page_text(json, "command", walk->options->command);
}

static void write_slowest(FILE *out, const struct survey *survey, struct page_functions *functions)
{
    struct page_column table[] = {
        {.name = "slowest.function"}, {.name = "slowest.thread"},   {.name = "slowest.start"},
        {.name = "slowest.end"},      {.name = "slowest.duration"}, {.name = "slowest.at_least"},
    };
    for (uint32_t function = 0; function < survey->function_count; function++) {
        for (size_t i = 0; i < survey->slowest[function].count; i++) {
            const struct ranked_call *call = &survey->slowest[function].items[i];
            PAGE_ROW(table, page_function_number(functions, function), call->thread, call->start,
                     call->end, call->duration, call->at_least);
        }
    }
    page_columns_write(out, table, COUNT_OF(table));
}

bool page_timeline_write(FILE *out, const struct page_options *options,
                         struct page_functions *functions, const struct timeline_extras *extras,
                         struct error *err)
{
    struct trace *trace = options->profile->trace;
    size_t share = SLOWEST_ALL / (options->profile->function_count + 1) + 1;
    size_t slowest = MIN(share, (size_t)SLOWEST_EACH);
    SCOPED(survey_free) struct survey survey = {0};
    if (!survey_take(&survey, trace, &options->built_by->selection, slowest, err))
        return false;

    struct page_json part;
    struct walk walk = {
        .options = options,
        .trace = trace,
        .survey = &survey,
        .max_marks = MAX(options->max_calls / CALLS_PER_MARK, (uint64_t)FEWEST_MARKS),
        .json = page_json_open(&part),
        .crashed = extras->crashed,
        .err = err,
    };
    spans_init(&walk.spans, &survey, options, functions, extras->crashed, extras->has_values);
    marks_init(&walk.marks);
    struct call_visitor visitor = {begin_thread, enter, leave, instant, end_thread, &walk};
    json_begin_object(walk.json, NULL);
    json_begin_array(walk.json, "threads");
    bool walked = page_blocking_init(&walk.blocking, trace, survey.all.start, survey.all.end,
                                     walk.max_marks, err) &&
                  calls_walk(trace, &options->built_by->selection, &visitor, err) && !walk.failed;
    json_end_array(walk.json);
    write_triggers(&walk, functions);
    write_detail(&walk);
    json_end_object(walk.json);

    *extras->detail = walk.spans.detail;
    page_json_write(out, "timeline", &part);
    spans_finish(&walk.spans, out);
    marks_finish(&walk.marks, out);
    page_blocking_finish(&walk.blocking, out);
    write_slowest(out, &survey, functions);
    return walked;
}
