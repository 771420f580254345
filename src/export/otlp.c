// OpenTelemetry traces, as the JSON lines that its collector reads from files: each line is one
// ExportTraceServiceRequest.
//
// Every outermost call of the selected functions is a trace, with its callees as child spans. With
// no function selected, the traces are the calls that tripped a trigger. A trace is held back until
// its call ends, and keeps its longest spans if it has too many.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "analysis/walk/instants.h"
#include "analysis/walk/lookup.h"
#include "base/strings.h"
#include "base/units.h"
#include "export/export.h"

enum {
    MOST_SPANS = 10000,
    LINE_SIZE = 256 << 10, // the collector reads lines of up to 1 MiB
    SLACK_NS = 1000,       // between two readings of one moment
    SPAN_KIND_INTERNAL = 1,
    DECIMAL = 10,
};

struct span {
    struct call call;    // its last stretch, with its own copy of the values
    uint64_t id, parent; // 0 for none
    uint64_t start;      // of its first stretch
    bool triggered;
};

struct otlp {
    struct export_job *job;
    bool only_triggered;
    uint32_t thread;
    uint64_t seed, next_id;
    // By depth. Beyond the calls that are open lie suspended ones, which may be resumed at once, as
    // where one period follows another.
    VECTOR(struct span) stack;
    size_t open;
    VECTOR(struct span) ended; // of the present trace
    uint64_t shortest;         // span that it still takes
    uint64_t dropped, all_dropped, traces;
    bool triggered;
    struct json line;
    char *text;
    size_t size;
};

static void begin_attribute(struct json *json, const char *key)
{
    json_begin_object(json, NULL);
    json_string(json, "key", key);
    json_begin_object(json, "value");
}

static void end_attribute(struct json *json)
{
    json_end_object(json);
    json_end_object(json);
}

static void put_attribute(struct json *json, const char *key, const char *type, const char *text)
{
    if (!text || !*text)
        return;
    begin_attribute(json, key);
    (strcmp(type, "boolValue") == 0 ? json_raw : json_string)(json, type, text);
    end_attribute(json);
}

static void put_count(struct json *json, const char *key, uint64_t count)
{
    put_attribute(json, key, "intValue", count ? format_digits(count).text : NULL);
}

// An integer that needs more than OTLP's 64 signed bits stays exact as a string.
static void put_value(struct json *json, const struct value *value)
{
    SCOPED(free_pointer) char *text = xasprintf("%.*s", (int)value->size, value->text);
    begin_attribute(json, value->name);
    if (value->kind == VALUE_NUMBER && !strpbrk(text, ".eE")) {
        errno = 0;
        long long number = strtoll(text, NULL, DECIMAL);
        json_string(json, errno && number ? "stringValue" : "intValue", text);
    } else {
        value_json(json,
                   value->kind == VALUE_NUMBER ? "doubleValue"
                   : value->kind == VALUE_BOOL ? "boolValue"
                                               : "stringValue",
                   value);
    }
    end_attribute(json);
}

static void begin_line(struct otlp *otlp)
{
    const struct trace *trace = otlp->job->trace;
    uint32_t process = trace->threads[otlp->thread].process;
    struct json *json = &otlp->line;
    *json = (struct json){.out = string_stream(&otlp->text, &otlp->size), .compact = true};
    json_begin_object(json, NULL);
    json_begin_array(json, "resourceSpans");
    json_begin_object(json, NULL);
    json_begin_object(json, "resource");
    json_begin_array(json, "attributes");
    const char *service = trace_label(trace, "service") ?: trace->processes[process].name;
    if (!trace_label(trace, "service.name"))
        put_attribute(json, "service.name", "stringValue", *service ? service : "unknown_service");
    if (!trace_label(trace, "host.name"))
        put_attribute(json, "host.name", "stringValue", trace_label(trace, "host") ?: trace->host);
    put_count(json, "process.pid", process_id(trace, process));
    for (size_t i = 0; i < trace->label_count; i++) {
        SCOPED(free_pointer)
        char *key = xasprintf("%.*s", (int)strcspn(trace->labels[i], "="), trace->labels[i]);
        put_attribute(json, key, "stringValue", trace_label(trace, key));
    }
    json_end_array(json);
    json_end_object(json);
    json_begin_array(json, "scopeSpans");
    json_begin_object(json, NULL);
    json_begin_object(json, "scope");
    json_string(json, "name", "fluoro");
    json_string(json, "version", FLUORO_VERSION);
    json_end_object(json);
    json_begin_array(json, "spans");
}

static void end_line(struct otlp *otlp)
{
    struct json *json = &otlp->line;
    if (!json->out)
        return;
    while (json->depth) {
        json_end_array(json);
        json_end_object(json);
    }
    fclose(json->out);
    json->out = NULL;
    fwrite(otlp->text, 1, otlp->size, otlp->job->out);
    free(otlp->text);
}

static void put_id(struct json *json, const char *key, uint64_t id)
{
    char text[17];
    snprintf(text, sizeof text, "%016" PRIx64, id);
    json_string(json, key, text);
}

static void put_attributes(struct otlp *otlp, const struct span *span)
{
    const struct trace *trace = otlp->job->trace;
    const struct call *call = &span->call;
    const struct trace_function *function = &trace->functions[call->function];
    struct json *json = &otlp->line;
    json_begin_array(json, "attributes");
    put_attribute(json, "code.file.path", "stringValue", function->file);
    put_count(json, "code.line.number", function->line);
    put_count(json, "thread.id", trace->threads[otlp->thread].tid);
    put_attribute(json, "thread.name", "stringValue", trace->threads[otlp->thread].name);
    put_attribute(json, "fluoro.triggered", "boolValue", span->triggered ? "true" : NULL);
    put_attribute(json, "fluoro.ending", "stringValue",
                  ending_name(call->exit_flags, call->suspended));
    put_count(json, "fluoro.dropped_spans", span->parent ? 0 : otlp->dropped);
    struct number_text argument = format_digits(call->argument);
    struct value value = {"fluoro.argument", VALUE_NUMBER, argument.text, strlen(argument.text)};
    if (call->has_argument)
        put_value(json, &value);
    for (struct values rest = call->values; values_next(&rest, &value);)
        put_value(json, &value);
    json_end_array(json);
}

static void put_span(struct otlp *otlp, const struct span *span, const char *trace_id)
{
    const struct trace *trace = otlp->job->trace;
    struct json *json = &otlp->line;
    if (!json->out)
        begin_line(otlp);
    json_begin_object(json, NULL);
    json_string(json, "traceId", trace_id);
    put_id(json, "spanId", span->id);
    if (span->parent)
        put_id(json, "parentSpanId", span->parent);
    json_string(json, "name", trace->functions[span->call.function].name);
    json_uint(json, "kind", SPAN_KIND_INTERNAL);
    json_string(json, "startTimeUnixNano",
                format_digits(trace->started_unix_ns + span->start).text);
    json_string(json, "endTimeUnixNano",
                format_digits(trace->started_unix_ns + span->call.end).text);
    put_attributes(otlp, span);
    json_end_object(json);
    if (ftello(json->out) >= LINE_SIZE)
        end_line(otlp);
}

static uint64_t length_of(const struct span *span)
{
    return span->call.end - span->start;
}

// A caller comes before its callees, so that cutting the list short leaves no orphan.
ORDERING(longest_first, struct span,
         COMPARE(length_of(b), length_of(a)) ?: COMPARE(a->call.depth, b->call.depth));

static void keep_longest(struct otlp *otlp, size_t count)
{
    if (count && otlp->ended.count > count) {
        vector_sort(&otlp->ended, longest_first);
        otlp->shortest = length_of(&otlp->ended.items[count - 1]);
    }
    for (; otlp->ended.count > count; otlp->dropped++)
        free((void *)otlp->ended.items[--otlp->ended.count].call.values.data);
}

static void end_trace(struct otlp *otlp, const struct span *root)
{
    if ((otlp->triggered || !otlp->only_triggered) &&
        root->call.duration >= otlp->job->options.slower_than) {
        keep_longest(otlp, MOST_SPANS);
        char id[33];
        snprintf(id, sizeof id, "%016" PRIx64 "%016" PRIx64,
                 (uint64_t)XXH3_64bits_withSeed(&root->id, sizeof root->id, otlp->seed), root->id);
        for (size_t i = 0; i < otlp->ended.count; i++)
            put_span(otlp, &otlp->ended.items[i], id);
        otlp->all_dropped += otlp->dropped;
        otlp->traces++;
    }
    keep_longest(otlp, 0);
    otlp->dropped = otlp->shortest = otlp->triggered = 0;
}

static void match_trigger(struct otlp *otlp, struct span *span)
{
    const struct trace *trace = otlp->job->trace;
    for (size_t i = 0; i < trace->trigger_count; i++) {
        const struct trace_trigger *trigger = &trace->triggers[i];
        if (trigger->function == span->call.function && trigger->thread == otlp->thread &&
            MAX(trigger->end, span->call.end) - MIN(trigger->end, span->call.end) <= SLACK_NS &&
            trigger->start <= span->call.end && trigger->end >= span->start + length_of(span) / 2) {
            otlp->triggered = span->triggered = true;
            span->start = span->call.after_gap ? MIN(span->start, trigger->start) : span->start;
        }
    }
}

// Ends the calls on the stack that lie deeper than `depth`.
static void end_spans(struct otlp *otlp, size_t depth)
{
    while (otlp->stack.count > depth) {
        struct span span = otlp->stack.items[--otlp->stack.count];
        match_trigger(otlp, &span);
        if (length_of(&span) >= otlp->shortest) {
            vector_push(&otlp->ended, span);
        } else {
            free((void *)span.call.values.data);
            otlp->dropped++;
        }
        if (otlp->ended.count == (size_t)2 * MOST_SPANS)
            keep_longest(otlp, MOST_SPANS);
        if (!otlp->stack.count)
            end_trace(otlp, &span);
    }
}

static bool goes_on(const struct span *suspended, const struct call *call)
{
    uint64_t before = suspended->call.duration;
    return call->resumed && call->function == suspended->call.function &&
           MAX(before, call->earlier) - MIN(before, call->earlier) <= SLACK_NS + before / SLACK_NS;
}

static bool enter(void *context, const struct call *call)
{
    struct otlp *otlp = context;
    size_t depth = otlp->open++;
    if (depth < otlp->stack.count && goes_on(&otlp->stack.items[depth], call))
        return true;
    end_spans(otlp, depth);
    const uint64_t unique[] = {otlp->next_id++, otlp->thread, call->start};
    struct span span = {.id = XXH3_64bits_withSeed(unique, sizeof unique, otlp->seed) | 1,
                        .parent = depth ? otlp->stack.items[depth - 1].id : 0,
                        .start = call->start};
    vector_push(&otlp->stack, span);
    return true;
}

static bool leave(void *context, const struct call *call)
{
    struct otlp *otlp = context;
    struct span *span = &otlp->stack.items[--otlp->open];
    struct values values = call_values(call);
    free((void *)span->call.values.data);
    span->call = *call;
    span->call.values = (struct values){
        values.size ? memcpy(xmalloc(values.size), values.data, values.size) : NULL, values.size};
    if (!call->suspended)
        end_spans(otlp, otlp->open);
    return true;
}

static bool begin_thread(void *context, uint32_t thread)
{
    ((struct otlp *)context)->thread = thread;
    return true;
}

static bool end_thread(void *context, uint32_t thread)
{
    (void)thread;
    end_spans(context, 0);
    end_line(context);
    return true;
}

static bool write_traces(struct export_job *job, struct error *err)
{
    const struct trace *trace = job->trace;
    struct selection *selection = &job->options.selection;
    struct otlp otlp = {job, .only_triggered = !selection->function_count};
    if (otlp.only_triggered && !trace->trigger_count)
        return error_set(err, ERR_USAGE,
                         "%s has no triggers, so say which calls become traces, as in --function "
                         "handle_request --slower-than 10ms",
                         trace->path);
    SCOPED(free_pointer) const char **names = xcalloc(trace->trigger_count, sizeof *names);
    for (size_t i = 0; otlp.only_triggered && i < trace->trigger_count; i++) {
        const struct trace_function *function = &trace->functions[trace->triggers[i].function];
        names[selection->function_count++] = *function->symbol ? function->symbol : function->name;
        selection->functions = names;
    }
    otlp.seed = XXH3_64bits_withSeed(trace->host, strlen(trace->host), trace->started_unix_ns);
    const struct call_visitor visitor = {begin_thread, enter, leave, .end_thread = end_thread,
                                         .context = &otlp};
    bool ok = export_walk(job, &visitor, err);
    end_thread(&otlp, otlp.thread);
    if (otlp.only_triggered)
        *selection = (struct selection){0};
    job->has_calls = otlp.traces;
    if (otlp.all_dropped)
        export_remark(job, xasprintf("Left out: the %s shortest spans of traces that have over %s.",
                                     format_count(otlp.all_dropped).text,
                                     format_count(MOST_SPANS).text));
    free(otlp.stack.items);
    free(otlp.ended.items);
    return ok;
}

const struct export_format otlp_format = {.name = "otlp", .write_timeline = write_traces};
