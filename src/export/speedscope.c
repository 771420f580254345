// speedscope's JSON, with a profile for each thread: "evented" from single calls, or "sampled" with
// a weighted sample for each stack. After a timeline's threads come their samples. A frame's index
// is its function's.
#include "export/moments.h"
#include "export/stacks.h"
#include "export/timeline.h"

struct speedscope {
    struct export_job *job;
    struct json json;
    uint64_t start, end; // of the thread's events
    bool has_events;
};

static void begin_file(struct speedscope *s)
{
    const struct trace *trace = s->job->trace;
    SCOPED(free_pointer) char *title = export_title(s->job);
    struct json *json = &s->json;
    json_begin_object(json, NULL);
    json_string(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(json, "exporter", "fluoro@" FLUORO_VERSION);
    json_string(json, "name", title);
    json_begin_object(json, "shared");
    json_begin_array(json, "frames");
    for (size_t i = 0; i < trace->function_count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", s->job->labels.items[i]);
        if (trace->functions[i].file)
            json_string(json, "file", trace->functions[i].file);
        if (trace->functions[i].line)
            json_uint(json, "line", trace->functions[i].line);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_begin_array(json, "profiles");
}

static void end_file(struct speedscope *s)
{
    json_end_array(&s->json);
    export_notes_json(s->job, &s->json, "fluoro");
    json_end_object(&s->json);
}

static void begin_profile(struct speedscope *s, const char *prefix, const char *type,
                          uint32_t thread)
{
    const struct trace *trace = s->job->trace;
    SCOPED(free_pointer) char *name = NULL;
    if (thread != TRACE_NONE) {
        SCOPED(free_pointer) char *label = thread_label(trace, thread);
        const char *process = trace->processes[trace->threads[thread].process].name;
        name = xasprintf("%s%s%s%s", prefix, label, *process ? " in " : "", process);
    }
    json_begin_object(&s->json, NULL);
    json_string(&s->json, "type", type);
    json_string(&s->json, "name", name ? name : "all threads");
    json_string(&s->json, "unit", s->job->options.weight == WEIGHT_CALLS ? "none" : "nanoseconds");
}

// Closes the profile's last array too.
static void end_profile(struct speedscope *s, uint64_t start, uint64_t end)
{
    json_end_array(&s->json);
    json_uint(&s->json, "startValue", start);
    json_uint(&s->json, "endValue", end);
    json_end_object(&s->json);
}

static bool begin_thread(void *context, uint32_t thread)
{
    struct speedscope *s = context;
    begin_profile(s, "", "evented", thread);
    json_begin_array(&s->json, "events");
    s->has_events = false;
    s->start = s->end = 0;
    return true;
}

static bool put_event(struct speedscope *s, char type, uint32_t function, uint64_t time)
{
    char line[96];
    char *at = s->has_events ? PUT_LITERAL(line, ",") : line;
    at = PUT_LITERAL(at, "\n{\"type\":\"");
    *at++ = type;
    at = put_decimal(PUT_LITERAL(at, "\",\"frame\":"), function);
    at = put_decimal(PUT_LITERAL(at, ",\"at\":"), time);
    *at++ = '}';
    fwrite_unlocked(line, 1, (size_t)(at - line), s->job->out);
    s->start = s->has_events ? s->start : time;
    s->end = time;
    s->has_events = true;
    return true;
}

static bool enter(void *context, const struct call *call)
{
    return put_event(context, 'O', call->function, call->start);
}

static bool leave(void *context, const struct call *call)
{
    return put_event(context, 'C', call->function, call->end);
}

static bool end_thread(void *context, uint32_t thread)
{
    (void)thread;
    struct speedscope *s = context;
    end_profile(s, s->start, s->end);
    return true;
}

// Writes the samples of one thread from `first`, and returns the next thread's first.
static size_t put_moments(struct speedscope *s, const struct sample_tree *samples, size_t first)
{
    const struct sample_moment *moments = samples->moments.items;
    const struct profile_node *nodes = samples->tree.nodes.items;
    SCOPED(vector_free) VECTOR(uint32_t) path = {0};
    size_t end = first;
    begin_profile(s, "samples of ", "sampled", moments[first].thread);
    json_begin_array(&s->json, "samples");
    for (; end < samples->moments.count && moments[end].thread == moments[first].thread; end++) {
        for (uint32_t at = moments[end].stack; at != TRACE_NONE; at = nodes[at].parent)
            vector_push(&path, nodes[at].function);
        json_begin_array(&s->json, NULL);
        while (path.count)
            json_uint(&s->json, NULL, path.items[--path.count]);
        json_end_array(&s->json);
    }
    json_end_array(&s->json);
    json_begin_array(&s->json, "weights");
    uint64_t sum = 0;
    for (size_t i = first; i < end; i++) {
        json_uint(&s->json, NULL, moments[i].period);
        sum += moments[i].period;
    }
    end_profile(s, 0, sum);
    return end;
}

static bool write_evented(struct export_job *job, struct error *err)
{
    struct speedscope s = {job, .json = {.out = job->out, .compact = true}};
    const struct call_visitor visitor = {begin_thread, enter, leave, NULL, end_thread, &s};
    begin_file(&s);
    SCOPED(sample_tree_free) struct sample_tree samples = {0};
    if (!export_walk(job, &visitor, err) || !export_moments(job, &samples, err))
        return false;
    for (size_t at = 0; at < samples.moments.count;)
        at = put_moments(&s, &samples, at);
    end_file(&s);
    return true;
}

// `stacks` are those of one thread.
static void put_samples(struct speedscope *s, const struct profile_node *stacks, size_t count)
{
    uint32_t path[SPELLED_MAX_DEPTH + 1] = {0};
    begin_profile(s, "", "sampled", stacks[0].thread);
    json_begin_array(&s->json, "samples");
    for (size_t i = 0; i < count; i++) {
        path[stacks[i].depth] = stacks[i].function;
        json_begin_array(&s->json, NULL);
        for (uint32_t depth = 0; depth <= stacks[i].depth; depth++)
            json_uint(&s->json, NULL, path[depth]);
        json_end_array(&s->json);
    }
    json_end_array(&s->json);
    json_begin_array(&s->json, "weights");
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        json_uint(&s->json, NULL, stack_weight(s->job, &stacks[i]));
        sum += stack_weight(s->job, &stacks[i]);
    }
    end_profile(s, 0, sum);
}

static void write_sampled(struct export_job *job)
{
    SCOPED(stacks_free) struct stacks stacks = stacks_build(job, SPELLED_MAX_DEPTH);
    struct speedscope s = {job, .json = {.out = job->out, .compact = true}};
    begin_file(&s);
    for (size_t first = 0, end = 0; first < stacks.count; first = end) {
        while (end < stacks.count && stacks.items[end].thread == stacks.items[first].thread)
            end++;
        put_samples(&s, stacks.items + first, end - first);
    }
    end_file(&s);
}

const struct export_format speedscope_format = {
    "speedscope", .one_weight = true, .threads = THREADS_APART, .write_timeline = write_evented,
    .write_profile = write_sampled};
