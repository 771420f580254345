#include "export/export.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#define DECLARE(name) extern const struct export_format name##_format;
#define ADDRESS(name) &name##_format,
#define NAME(name) #name,
EXPORT_FORMATS(DECLARE)
const struct export_format *const export_formats[] = {EXPORT_FORMATS(ADDRESS)};
const char *const export_format_names[] = {EXPORT_FORMATS(NAME) NULL};

bool export_prepare(struct export_job *job, const struct export_format *format, struct error *err)
{
    struct export_options *options = &job->options;
    bool has_events = trace_has_events(job->trace);
    if (!has_events && !format->write_profile)
        return error_set(err, ERR_DATA,
                         "%s was recorded in %s mode, which keeps no single calls, and %s is a "
                         "timeline: record with --mode trace or --mode flight, or export as pprof, "
                         "speedscope or flamegraph",
                         job->trace->path, mode_name(job->trace->mode), format->name);
    job->format = format;
    job->labels = labels_make(job->trace);
    if (format->write_timeline && has_events && options->weight != WEIGHT_CALLS &&
        options->weight != WEIGHT_WAITING) {
        SCOPED(filter_free) struct filter filter = {0};
        return filter_init(&filter, job->trace, &options->selection, err);
    }

    struct profile_options wanted = {
        .selection = options->selection,
        .raw = options->raw,
        .inlined = options->inlined,
        .per_thread = options->per_thread || format->threads == THREADS_APART,
    };
    job->profile = profile_build(job->trace, &wanted, err);
    if (!job->profile)
        return false;
    if (options->weight == WEIGHT_WAITING && !job->profile->has_waits)
        return error_set(err, ERR_DATA,
                         "--weight waiting needs context switches, and %s has none; they come with "
                         "samples, and with --mode trace or --mode flight",
                         job->trace->path);
    options->weight = job->profile->has_times ? options->weight : WEIGHT_CALLS;
    job->has_calls = job->profile->node_count > 0;
    return true;
}

bool export_write(struct export_job *job, FILE *out, struct error *err)
{
    job->out = out;
    if (!job->profile)
        return job->format->write_timeline(job, err);
    job->format->write_profile(job);
    return true;
}

void export_free(struct export_job *job)
{
    profile_free(&job->profile);
    labels_free(&job->labels);
    vector_free_each(&job->remarks);
}

void export_remark(struct export_job *job, char *sentence)
{
    vector_push(&job->remarks, sentence);
}

struct notices export_notes(const struct export_job *job)
{
    SCOPED(vector_free_each) struct notices notices = notices_collect(job->trace, job->profile);
    struct notices notes = {0};
    for (size_t i = 0; i < notices.count; i++)
        vector_push(&notes, text_escape(notices.items[i]));
    for (size_t i = 0; i < job->trace->warning_count; i++)
        vector_push(&notes, text_escape(job->trace->warnings[i]));
    for (size_t i = 0; i < job->remarks.count; i++)
        vector_push(&notes, text_escape(job->remarks.items[i]));
    return notes;
}

void export_notes_json(const struct export_job *job, struct json *json, const char *key)
{
    SCOPED(vector_free_each) struct notices notes = export_notes(job);
    json_begin_object(json, key);
    json_string(json, "command", job->trace->command);
    json_begin_array(json, "notes");
    for (size_t i = 0; i < notes.count; i++)
        json_string(json, NULL, notes.items[i]);
    json_end_array(json);
    notices_json(json, job->trace, job->profile);
    json_end_object(json);
}

char *export_title(const struct export_job *job)
{
    return text_escape(*job->trace->command ? job->trace->command : path_base(job->trace->path));
}

struct walk {
    struct export_job *job;
    const struct call_visitor *format;
    uint64_t dropped_events;
};

static bool walk_begin_thread(void *context, uint32_t thread)
{
    const struct walk *walk = context;
    walk->job->has_calls = true;
    return walk->format->begin_thread(walk->format->context, thread);
}

static bool may_write(const struct walk *walk)
{
    return !ferror_unlocked(walk->job->out);
}

static bool walk_enter(void *context, const struct call *call)
{
    const struct walk *walk = context;
    return may_write(walk) && walk->format->enter(walk->format->context, call);
}

static bool walk_leave(void *context, const struct call *call)
{
    const struct walk *walk = context;
    return walk->format->leave(walk->format->context, call);
}

static bool walk_instant(void *context, const struct trace_event *event, uint32_t depth)
{
    struct walk *walk = context;
    if (event->kind == EVENT_STALL)
        return true;
    if (walk->format->instant)
        return may_write(walk) && walk->format->instant(walk->format->context, event, depth);
    walk->dropped_events += event->kind != EVENT_GAP;
    return true;
}

static bool walk_end_thread(void *context, uint32_t thread)
{
    const struct walk *walk = context;
    return !walk->format->end_thread || walk->format->end_thread(walk->format->context, thread);
}

bool export_walk(struct export_job *job, const struct call_visitor *visitor, struct error *err)
{
    struct walk walk = {job, visitor, .dropped_events = 0};
    const struct call_visitor steps = {walk_begin_thread, walk_enter,      walk_leave,
                                       walk_instant,      walk_end_thread, &walk};
    if (!calls_walk(job->trace, &job->options.selection, &steps, err))
        return false;
    if (walk.dropped_events)
        export_remark(job, xasprintf("Left out: %s event%s other than calls, which this format "
                                     "cannot hold. perfetto and chrome can.",
                                     format_count(walk.dropped_events).text,
                                     plural(walk.dropped_events)));
    return true;
}
