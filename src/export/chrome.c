// Chrome's trace event JSON, an event a line. Calls are pairs of B and E events: unlike X events,
// those can be written in order, and nest rightly when times are equal.
#include <inttypes.h>

#include "analysis/walk/instants.h"
#include "base/text.h"
#include "export/moments.h"
#include "export/timeline.h"

#define EXACT_IN_JAVASCRIPT (INT64_C(1) << 53)

struct chrome {
    struct export_job *job;
    FILE *out;
    char **names;    // by function, quoted when first needed
    bool *described; // by process
    bool started, deep;
    char ids[sizeof "\"pid\":4294967295,\"tid\":4294967295,"]; // of the thread
};

static void put_text(FILE *out, const char *before, const void *bytes, size_t size)
{
    SCOPED(free_pointer) char *text = text_escape_bytes(bytes, size);
    SCOPED(free_pointer) char *quoted = timeline_quote(text);
    fprintf(out, "%s%s", before, quoted);
}

static void put_value(FILE *out, const char *key, uint64_t value)
{
    int64_t number = (int64_t)value;
    if (number > -EXACT_IN_JAVASCRIPT && number < EXACT_IN_JAVASCRIPT)
        fprintf(out, "\"%s\":%" PRId64, key, number);
    else
        fprintf(out, "\"%s\":\"%#" PRIx64 "\"", key, value);
}

// Leaves the event's object open.
static void begin_event(struct chrome *c, char phase, uint64_t time)
{
    char line[128];
    char *at = c->started ? PUT_LITERAL(line, ",") : line;
    c->started = true;
    at = PUT_LITERAL(at, "\n{\"ph\":\"");
    *at++ = phase;
    at = stpcpy(PUT_LITERAL(at, "\","), c->ids);
    char *point = put_decimal(PUT_LITERAL(at, "\"ts\":"), time / 1000);
    at = put_decimal(point, 1000 + time % 1000);
    *point = '.';
    fwrite_unlocked(line, 1, (size_t)(at - line), c->out);
}

static void put_name(struct chrome *c, const char *kind, const char *name)
{
    if (!*name)
        return;
    begin_event(c, 'M', 0);
    fprintf(c->out, ",\"cat\":\"__metadata\",\"name\":\"%s\"", kind);
    put_text(c->out, ",\"args\":{\"name\":", name, strlen(name));
    fputs_unlocked("}}", c->out);
}

static bool begin_thread(void *context, uint32_t index)
{
    struct chrome *c = context;
    const struct trace_thread *thread = &c->job->trace->threads[index];
    const struct trace_process *process = &c->job->trace->processes[thread->process];
    snprintf(c->ids, sizeof c->ids, "\"pid\":%u,\"tid\":%u,", process->pid, thread->tid);
    if (!c->described[thread->process])
        put_name(c, "process_name", process->name);
    c->described[thread->process] = true;
    put_name(c, "thread_name", *thread->name ? thread->name : "thread");
    return true;
}

// Chrome's DevTools pair an end with its beginning by name and category.
static void begin_call_event(struct chrome *c, char phase, uint64_t time, uint32_t function)
{
    if (unlikely(!c->names[function])) {
        SCOPED(free_pointer) char *quoted = timeline_quote(c->job->labels.items[function]);
        c->names[function] = xasprintf(",\"cat\":\"call\",\"name\":%s", quoted);
    }
    begin_event(c, phase, time);
    fputs_unlocked(c->names[function], c->out);
}

static bool enter(void *context, const struct call *call)
{
    struct chrome *c = context;
    c->deep |= call->depth >= PERFETTO_LEVELS;
    begin_call_event(c, 'B', call->start, call->function);
    if (call->has_argument || call->resumed) {
        fputs_unlocked(",\"args\":{", c->out);
        if (call->has_argument)
            put_value(c->out, "argument", call->argument);
        if (call->resumed)
            fprintf(c->out, "%s\"resumed\":true", call->has_argument ? "," : "");
        putc_unlocked('}', c->out);
    }
    putc_unlocked('}', c->out);
    return true;
}

// JavaScript would round a long integer, so that goes as text.
static void put_captured(struct json *json, struct value *value)
{
    enum { EXACT_DIGITS = 15 };
    if (value->kind == VALUE_NUMBER && value->size > EXACT_DIGITS &&
        !memchr(value->text, '.', value->size))
        value->kind = VALUE_WORD;
    value_json(json, value->name, value);
}

static bool leave(void *context, const struct call *call)
{
    struct chrome *c = context;
    begin_call_event(c, 'E', call->end, call->function);
    const char *ending = ending_name(call->exit_flags, call->suspended);
    if (ending || call->stalled || call->has_values) {
        struct json json = {.out = c->out, .compact = true, .depth = 1, .has_items = true};
        json_begin_object(&json, "args");
        if (ending)
            json_string(&json, "ending", ending);
        if (call->stalled)
            json_uint(&json, "recorder_wait_ns", call->stalled);
        struct value value;
        for (struct values rest = call_values(call); values_next(&rest, &value);)
            put_captured(&json, &value);
        json_end_object(&json);
    }
    putc_unlocked('}', c->out);
    return true;
}

static bool instant(void *context, const struct trace_event *event, uint32_t depth)
{
    (void)depth;
    struct chrome *c = context;
    struct instant what = instant_describe(event);
    begin_event(c, 'I', event->time);
    fprintf(c->out, ",\"s\":\"t\",\"cat\":\"%s\"", what.kind);
    put_text(c->out, ",\"name\":", what.name, what.name_size);
    fputs_unlocked(",\"args\":{", c->out);
    if (what.value_key)
        put_value(c->out, what.value_key, event->value);
    if (what.has_payload)
        put_text(c->out, what.value_key ? ",\"data\":" : "\"data\":", event->data, event->size);
    fputs_unlocked("}}", c->out);
    return true;
}

// The format's own tables for a sampling profiler. A frame's id is its node's number.
static void put_samples(const struct export_job *job, const struct sample_tree *samples)
{
    fputs_unlocked("\n\"stackFrames\":{", job->out);
    for (size_t i = 0; i < samples->tree.nodes.count; i++) {
        const struct profile_node *node = &samples->tree.nodes.items[i];
        SCOPED(free_pointer) char *name = timeline_quote(job->labels.items[node->function]);
        fprintf(job->out, "%s\n\"%zu\":{\"category\":\"sample\",\"name\":%s", i ? "," : "", i,
                name);
        if (node->parent != TRACE_NONE)
            fprintf(job->out, ",\"parent\":\"%u\"", node->parent);
        putc_unlocked('}', job->out);
    }
    fputs_unlocked("},\n\"samples\":[", job->out);
    for (size_t i = 0; i < samples->moments.count; i++) {
        const struct sample_moment *moment = &samples->moments.items[i];
        fprintf(job->out,
                "%s\n{\"cpu\":0,\"tid\":%u,\"ts\":%" PRIu64 ".%03" PRIu64
                ",\"name\":\"cpu-clock\",\"sf\":\"%u\",\"weight\":%u}",
                i ? "," : "", job->trace->threads[moment->thread].tid, moment->time / 1000,
                moment->time % 1000, moment->stack, moment->period);
    }
    fputs_unlocked("],", job->out);
}

static bool write_chrome(struct export_job *job, struct error *err)
{
    size_t count = job->trace->function_count;
    SCOPED(labels_free) struct labels names = {(char **)xcalloc(count, sizeof(char *)), count};
    SCOPED(free_pointer) bool *described = xcalloc(job->trace->process_count, sizeof *described);
    struct chrome c = {job, job->out, names.items, .described = described};
    const struct call_visitor visitor = {begin_thread, enter, leave, instant, .context = &c};
    fputs_unlocked("{\"traceEvents\":[", job->out);
    SCOPED(sample_tree_free) struct sample_tree samples = {0};
    if (!export_walk(job, &visitor, err) || !export_moments(job, &samples, err))
        return false;
    if (c.deep)
        export_remark(job, xasprintf("Some stacks are over %d calls deep, which Perfetto misreads "
                                     "in this format; --format perfetto has no such limit.",
                                     PERFETTO_LEVELS));
    fputs_unlocked("\n],", job->out);
    if (samples.moments.count)
        put_samples(job, &samples);
    fputs_unlocked("\n\"displayTimeUnit\":\"ns\",\n\"otherData\":", job->out);
    struct json json = {.out = job->out, .compact = true};
    export_notes_json(job, &json, NULL);
    fputs_unlocked("}\n", job->out);
    return true;
}

const struct export_format chrome_format = {"chrome", .write_timeline = write_chrome};
