// fluoro replay: the calls in order.
#include <string.h>

#include "analysis/calls/folding.h"
#include "analysis/walk/instants.h"
#include "analysis/walk/labels.h"
#include "base/text.h"
#include "cli/input.h"
#include "cli/text/call_text.h"
#include "cli/usage/terminal.h"

enum { DEEPEST_INDENT = 40, DURATION_WIDTH = 8, OUTLIER_FACTOR = 4 };
#define ALL_CALLS UINT64_MAX

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    uint64_t last;
    bool no_fold;
    int format;
};

struct replay {
    const struct trace *trace;
    struct labels labels;
    struct folding folding;
    struct json json;
    VECTOR(uint32_t) threads; // those begun so far
    uint64_t stalled;         // by the last of them
    int time_width;
    const char *dim, *bold, *yellow, *plain;
};

static bool output_is_open(void)
{
    return !ferror_unlocked(stdout);
}

static void print_event(const struct replay *r, const struct line *line)
{
    const struct trace_event event = {
        .kind = line->event_kind, .data = line->data, .size = (uint16_t)line->size};
    struct instant what = instant_describe(&event);
    printf("%s* ", r->yellow);
    text_write_bytes(stdout, what.name, what.name_size);
    if (what.value_key)
        printf(event.kind == EVENT_MARK ? " = %s" : " %s", format_argument(line->argument).text);
    if (what.has_payload) {
        fputs(": ", stdout);
        text_write_bytes(stdout, line->data, line->size);
    }
    fputs(r->plain, stdout);
}

static void print_call(const struct replay *r, const struct line *line)
{
    if (line->kind == LINE_END)
        printf("%send of%s ", r->dim, r->plain);
    fputs_unlocked(r->labels.items[line->function], stdout);
    if (line->has_argument)
        printf("  arg=%s", format_argument(line->argument).text);
    values_write(stdout, (struct values){line->data, line->size});
    if (line->calls > 1)
        printf("  %sx%s%s  %s%s each", r->bold, format_count(line->calls).text, r->plain, r->dim,
               format_duration(line->total / line->calls).text);
    if (line->calls > 1 && line->longest / OUTLIER_FACTOR > line->total / line->calls)
        printf(", longest %s", format_duration(line->longest).text);
    if (line->calls > 1)
        fputs_unlocked(r->plain, stdout);
    const char *ending = ending_name(line->exit_flags, false);
    if (line->resumed)
        printf("  %s[began earlier]%s", r->dim, r->plain);
    if (line->suspended)
        printf("  %s[goes on later]%s", r->dim, r->plain);
    if (ending)
        printf("  %s[%s]%s", r->yellow, ending, r->plain);
}

static bool print_line(void *context, const struct line *line)
{
    const struct replay *r = context;
    const char *duration = line->kind == LINE_OPEN ? "..." : "";
    struct number_text total = format_duration(line->total);
    uint64_t level = (uint64_t)line->depth + line->rounds;
    printf("%s%*s%s  %*s  %*s", r->dim, r->time_width, format_moment(line->start).text, r->plain,
           DURATION_WIDTH,
           line->kind == LINE_CALL || line->kind == LINE_END ? total.text : duration,
           2 * (int)MIN(level, (uint64_t)DEEPEST_INDENT), "");
    if (level > DEEPEST_INDENT)
        printf("%s[depth %u]%s ", r->dim, line->depth + 1, r->plain);
    if (line->kind == LINE_EVENT)
        print_event(r, line);
    else if (line->kind == LINE_ROUNDS)
        printf("%s%s rounds of:%s", r->bold, format_count(line->calls).text, r->plain);
    else
        print_call(r, line);
    putchar_unlocked('\n');
    return output_is_open();
}

static bool text_begin_thread(void *context, uint32_t thread)
{
    struct replay *r = context;
    if (r->threads.count)
        putchar('\n');
    SCOPED(free_pointer) char *label = thread_label(r->trace, thread);
    const struct trace_process *process = &r->trace->processes[r->trace->threads[thread].process];
    printf("%s%s%s", r->bold, label, r->plain);
    if (r->trace->process_count > 1) {
        printf(" in process %u ", process->pid);
        text_write(stdout, process->name);
    }
    putchar('\n');
    printf("%s%*s  %*s  Call%s\n", r->dim, r->time_width, "Time", DURATION_WIDTH, "Duration",
           r->plain);
    vector_push(&r->threads, thread);
    return output_is_open();
}

static bool text_enter(void *context, const struct call *call)
{
    return folding_enter(&((struct replay *)context)->folding, call);
}

static bool text_leave(void *context, const struct call *call)
{
    return folding_leave(&((struct replay *)context)->folding, call);
}

static bool text_instant(void *context, const struct trace_event *event, uint32_t depth)
{
    struct replay *r = context;
    if (event->kind != EVENT_STALL)
        return folding_instant(&r->folding, event, depth);
    r->stalled += event->value; // a line for each would break up the repeats
    return true;
}

static bool text_end_thread(void *context, uint32_t thread)
{
    (void)thread;
    struct replay *r = context;
    folding_flush(&r->folding);
    if (r->stalled)
        printf("%sIt also waited %s for the recorder, which is in no duration.%s\n", r->dim,
               format_duration(r->stalled).text, r->plain);
    r->stalled = 0;
    return output_is_open();
}

// Not before the walk has begun, so that a refused selection prints nothing.
static void begin_document(struct json *json)
{
    if (json->depth)
        return;
    json_begin_object(json, NULL);
    json_begin_array(json, "events");
}

static bool json_begin_thread(void *context, uint32_t thread)
{
    struct replay *r = context;
    begin_document(&r->json);
    vector_push(&r->threads, thread);
    return true;
}

static void begin_event(struct replay *r, const char *type, uint64_t time, uint32_t depth)
{
    const struct trace_thread *thread = &r->trace->threads[r->threads.items[r->threads.count - 1]];
    json_begin_object(&r->json, NULL);
    json_string(&r->json, "type", type);
    json_uint(&r->json, "pid", r->trace->processes[thread->process].pid);
    json_uint(&r->json, "tid", thread->tid);
    json_uint(&r->json, "time_ns", time);
    json_uint(&r->json, "depth", depth);
}

static bool end_event(struct replay *r)
{
    json_end_object(&r->json);
    return output_is_open();
}

static bool json_enter(void *context, const struct call *call)
{
    struct replay *r = context;
    begin_event(r, call->resumed ? "resume" : "enter", call->start, call->depth);
    json_string(&r->json, "name", r->trace->functions[call->function].name);
    json_uint(&r->json, "function", call->function);
    if (call->has_argument)
        json_uint(&r->json, "argument", call->argument);
    return end_event(r);
}

static bool json_leave(void *context, const struct call *call)
{
    struct replay *r = context;
    begin_event(r, call->suspended ? "suspend" : "exit", call->end, call->depth);
    json_string(&r->json, "name", r->trace->functions[call->function].name);
    json_uint(&r->json, "function", call->function);
    json_uint(&r->json, "duration_ns", call->duration);
    const char *ending = ending_name(call->exit_flags, false);
    if (ending)
        json_string(&r->json, "ending", ending);
    if (call->has_values)
        values_json(&r->json, "values", call->values);
    return end_event(r);
}

static bool json_instant(void *context, const struct trace_event *event, uint32_t depth)
{
    struct replay *r = context;
    struct instant what = instant_describe(event);
    begin_event(r, what.kind, event->time, depth);
    json_bytes(&r->json, "name", what.name, what.name_size);
    if (what.value_key)
        json_uint(&r->json, what.value_key, event->value);
    if (what.has_payload) {
        SCOPED(free_pointer) char *hex = xcalloc(2 * (size_t)event->size + 1, 1);
        for (size_t i = 0; i < event->size; i++)
            snprintf(hex + 2 * i, sizeof "00", "%02x", event->data[i]);
        json_bytes(&r->json, "data", event->data, event->size);
        json_string(&r->json, "data_hex", hex);
    }
    return end_event(r);
}

static void end_document(struct replay *r)
{
    begin_document(&r->json);
    json_end_array(&r->json);
    json_begin_array(&r->json, "threads");
    for (size_t i = 0; i < r->threads.count; i++) {
        json_begin_object(&r->json, NULL);
        thread_json(&r->json, r->trace, r->threads.items[i]);
        json_end_object(&r->json);
    }
    json_end_array(&r->json);
    notices_json(&r->json, r->trace, NULL);
    json_end_object(&r->json);
}

static bool replay(struct trace *trace, const struct settings *settings,
                   const struct selection *selection, struct error *err)
{
    bool as_json = settings->format == FORMAT_JSON;
    struct replay r = {
        .trace = trace,
        .labels = labels_make(trace),
        .folding = {print_line, &r, .keep_repeats = settings->no_fold},
        .json = {.out = stdout},
        .time_width = (int)strlen(format_moment(trace->duration).text),
        .dim = terminal_style(stdout, STYLE_DIM),
        .bold = terminal_style(stdout, STYLE_BOLD),
        .yellow = terminal_style(stdout, STYLE_YELLOW),
        .plain = terminal_style(stdout, STYLE_PLAIN),
    };
    const struct call_visitor text = {text_begin_thread, text_enter,      text_leave,
                                      text_instant,      text_end_thread, &r};
    const struct call_visitor json = {json_begin_thread, json_enter, json_leave, json_instant,
                                      .context = &r};
    bool ok = calls_walk(trace, selection, as_json ? &json : &text, err);
    if (ok && as_json)
        end_document(&r);
    else if (ok && !r.threads.count)
        printf("No calls were selected. The recording lasts %s.\n",
               format_duration(trace->duration).text);
    folding_free(&r.folding);
    labels_free(&r.labels);
    free_pointer(&r.threads.items);
    return ok;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct selection selection;
    if (!settings->last)
        return error_set(err, ERR_USAGE, "--last takes a number of calls, from 1");
    if (!selection_from_settings(&settings->selection, &selection, err))
        return STATUS_USAGE;
    selection.last_calls = settings->last == ALL_CALLS ? 0 : settings->last;
    SCOPED(trace_close)
    struct trace *trace = input_open_timeline(&settings->input, count, operands, err);
    terminal_show_progress(false);
    if (!trace || !replay(trace, settings, &selection, err))
        return STATUS_FAILED;
    notices_print(notices_stream(settings->format), trace, NULL);
    return STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"last", 0, OPTION_COUNT, AT(last), "N",
     .help = "only each thread's last N calls, under their callers"},
    {"no-fold", 0, OPTION_FLAG, AT(no_fold), .help = "give every call a line, repeats too"},
    {"format", 0, OPTION_CHOICE, AT(format), "FORMAT", "text, or json with every entry and exit",
     .choices = formats_text_json},
    GROUP_ROW(struct settings, selection, selection_options),
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command replay_command = {
    .name = "replay",
    .summary = "show the calls in order, with durations, arguments and events",
    .usage = "[OPTIONS] [FILE...]",
    .description =
        "Prints each thread's calls in order, indented under their callers, from a recording made "
        "with --mode trace or --mode flight. Times are as measured.\n\n"
        "Repeats fold into one line, such as 'step x1,000', which has the start of the first and "
        "the duration of them all. A call with more callees than can be held back shows '...', and "
        "gets its duration on a line of its own where it ends.",
    .examples = "# What each thread did just before the end\n"
                "fluoro replay --last 20\n"
                "# The outline of a run\n"
                "fluoro replay --min-time 1ms\n"
                "# One thread, for ten milliseconds\n"
                "fluoro replay --thread worker-1 --from 1.5s --to 1.51s\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.last = ALL_CALLS},
    .run = run,
};
