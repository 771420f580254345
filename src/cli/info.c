// fluoro info: what a recording is of, and what it holds.
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#include "analysis/profile/overhead.h"
#include "analysis/walk/lookup.h"
#include "analysis/walk/saturate.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/table.h"

struct settings {
    struct input_settings input;
    int format;
};

static uint64_t event_count(const struct trace *trace)
{
    uint64_t events = 0;
    for (size_t i = 0; i < trace->segment_count; i++)
        accumulate(&events, trace->segments[i].events);
    return events;
}

// In ISO 8601, or empty.
static struct number_text start_time(const struct trace *trace)
{
    struct number_text out = {""};
    time_t seconds = (time_t)(trace->started_unix_ns / 1000000000);
    struct tm parts;
    if (seconds && gmtime_r(&seconds, &parts))
        strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return out;
}

static bool exited(const struct trace_process *process)
{
    return process->wait_status != -1 && WIFEXITED(process->wait_status);
}

static bool was_killed(const struct trace_process *process)
{
    return process->wait_status != -1 && WIFSIGNALED(process->wait_status);
}

static void add_fact(struct table *table, const char *label, const char *text)
{
    if (*text) {
        table_text(table, label);
        table_style(table, STYLE_BOLD);
        table_text(table, text);
    }
}

static void print_facts(const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    SCOPED(table_free) struct table table = {0};
    table_columns(&table, "<", "<");
    char text[256];
    add_fact(&table, "File", trace->path);
    snprintf(text, sizeof text, "%s, version %u", trace->format, trace->version);
    add_fact(&table, "Format", trace->version ? text : trace->format);
    add_fact(&table, "Size", format_size(trace->given_size).text);
    add_fact(&table, "Command", trace->command);
    add_fact(&table, "Mode", mode_name(trace->mode));
    add_fact(&table, "Options", trace->options);
    add_fact(&table, "Runs", trace->runs > 1 ? format_count(trace->runs).text : "");
    add_fact(&table, "Host", trace->host);
    for (size_t i = 0; i < trace->label_count; i++)
        add_fact(&table, "Label", trace->labels[i]);
    add_fact(&table, "Architecture", trace->architecture);
    add_fact(&table, "Started", start_time(trace).text);
    add_fact(&table, "Duration", trace->duration ? format_duration(trace->duration).text : "");
    snprintf(text, sizeof text, "%.64s%s%s ticks a second", trace->clock, *trace->clock ? ", " : "",
             format_count(trace->ticks_per_second).text);
    add_fact(&table, "Clock", trace->ticks_per_second ? text : trace->clock);
    add_fact(&table, "Functions", format_count(profile->function_count).text);
    add_fact(&table, "Stacks", format_count(profile->node_count).text);
    add_fact(&table, "Calls", format_count(profile->calls).text);
    if (trace_has_events(trace)) {
        add_fact(&table, "Events", format_count(event_count(trace)).text);
        add_fact(&table, "Context switches", trace->has_waits ? "recorded" : "not recorded");
    }
    add_fact(&table, "Lost events", format_count(trace->losses.lost_events).text);
    table_print(&table, stdout);
}

// Frees the table.
static void print_list(const char *title, struct table *table)
{
    if (table->cells.count) {
        printf("\n%s%s%s\n", terminal_style(stdout, STYLE_BOLD), title,
               terminal_style(stdout, STYLE_PLAIN));
        table->indent = "  ";
        table_print(table, stdout);
    }
    table_free(table);
}

static void print_processes(const struct trace *trace)
{
    struct table table = {0};
    table_columns(&table, "Pid", "Parent", "<Name", "<End");
    for (size_t i = 0; i < trace->process_count; i++) {
        const struct trace_process *process = &trace->processes[i];
        table_format(&table, "%u", process->pid);
        table_text(&table, process->parent_pid ? format_digits(process->parent_pid).text : "-");
        table_text(&table, process->name);
        if (was_killed(process) && process->crashed_tid)
            table_format(&table, "signal %d (%s) in thread %u", WTERMSIG(process->wait_status),
                         strsignal(WTERMSIG(process->wait_status)), process->crashed_tid);
        else if (was_killed(process))
            table_format(&table, "signal %d (%s)", WTERMSIG(process->wait_status),
                         strsignal(WTERMSIG(process->wait_status)));
        else if (exited(process))
            table_format(&table, "exit %d", WEXITSTATUS(process->wait_status));
        else
            table_text(&table, process->vanished ? "a signal or _exit" : "-");
    }
    print_list("Processes", &table);

    table_columns(&table, "Tid", "Pid", "Start", "End", "<Name");
    for (size_t i = 0; i < trace->thread_count; i++) {
        const struct trace_thread *thread = &trace->threads[i];
        table_format(&table, "%u", thread->tid);
        table_format(&table, "%u", process_id(trace, thread->process));
        table_text(&table, thread->end ? format_duration(thread->start).text : "-");
        table_text(&table, thread->end ? format_duration(thread->end).text : "-");
        table_text(&table, thread->name);
    }
    print_list("Threads", &table);
}

static void print_objects(const struct trace *trace)
{
    struct table table = {0};
    table_columns(&table, "<Build id", "<Path");
    for (size_t i = 0; i < trace->object_count; i++) {
        table_text(&table, *trace->objects[i].build_id ? trace->objects[i].build_id : "-");
        table_text(&table, trace->objects[i].path);
    }
    print_list("Objects", &table);
}

static void print_probes(const struct trace *trace)
{
    struct table table = {0};
    table_columns(&table, "From", "Pid", "<Function");
    for (size_t i = 0; i < trace->demotion_count; i++) {
        table_duration(&table, trace->demotions[i].time);
        table_format(&table, "%u", process_id(trace, trace->demotions[i].process));
        table_text(&table, trace->functions[trace->demotions[i].function].name);
    }
    print_list("Counted functions", &table);

    table_columns(&table, "At", "Pid", "<Function");
    for (size_t i = 0; i < trace->mute_count; i++) {
        table_duration(&table, trace->mutes[i].time);
        table_format(&table, "%u", process_id(trace, trace->mutes[i].process));
        table_text(&table, trace->functions[trace->mutes[i].function].name);
    }
    print_list("Muted functions", &table);

    table_columns(&table, "At", "Duration", "Tid", "<Function");
    for (size_t i = 0; i < trace->trigger_count; i++) {
        const struct trace_trigger *trigger = &trace->triggers[i];
        table_duration(&table, trigger->start);
        table_duration(&table, saturating_sub(trigger->end, trigger->start));
        table_format(&table, "%u", trace->threads[trigger->thread].tid);
        table_text(&table, trace->functions[trigger->function].name);
    }
    print_list("Triggers", &table);

    struct trace_cost cost = probe_cost(trace);
    table_columns(&table, "Inside a call", "In its caller");
    if (cost.inside_ns || cost.outside_ns) {
        table_format(&table, "%.1f ns", cost.inside_ns);
        table_format(&table, "%.1f ns", cost.outside_ns);
    }
    print_list("Probe cost", &table);
}

static void write_known(struct json *json, const char *key, const char *text)
{
    json_string(json, key, *text ? text : NULL);
}

static void write_facts(struct json *json, const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    json_string(json, "path", trace->path);
    json_string(json, "format", trace->format);
    json_uint(json, "version", trace->version);
    json_uint(json, "size_bytes", trace->given_size);
    write_known(json, "command", trace->command);
    json_uint(json, "runs", trace->runs);
    write_known(json, "host", trace->host);
    json_begin_object(json, "labels");
    for (size_t i = 0; i < trace->label_count; i++) {
        SCOPED(free_pointer) char *key = xstrdup(trace->labels[i]);
        *strchrnul(key, '=') = '\0';
        json_string(json, key, trace_label(trace, key));
    }
    json_end_object(json);
    json_uint_if(json, "period_ns", trace->period, trace->period);
    json_uint_if(json, "started_unix_ns", trace->started_unix_ns, trace->started_unix_ns);
    write_known(json, "architecture", trace->architecture);
    write_known(json, "started", start_time(trace).text);
    json_uint(json, "duration_ns", trace->duration);
    write_known(json, "clock", trace->clock);
    json_uint_if(json, "ticks_per_second", trace->ticks_per_second, trace->ticks_per_second);
    json_uint(json, "functions", profile->function_count);
    json_uint(json, "stacks", profile->node_count);
    json_uint(json, "calls", profile->calls);
    json_uint_if(json, "events", trace_has_events(trace), event_count(trace));
    json_bool(json, "context_switches", trace->has_waits);
}

static void write_processes(struct json *json, const struct trace *trace)
{
    json_begin_array(json, "processes");
    for (size_t i = 0; i < trace->process_count; i++) {
        const struct trace_process *process = &trace->processes[i];
        json_begin_object(json, NULL);
        json_uint(json, "pid", process->pid);
        json_uint_if(json, "parent_pid", process->parent_pid, process->parent_pid);
        write_known(json, "name", process->name);
        json_uint_if(json, "exit_status", exited(process), WEXITSTATUS(process->wait_status));
        json_uint_if(json, "signal", was_killed(process), WTERMSIG(process->wait_status));
        json_uint_if(json, "crashed_tid", process->crashed_tid, process->crashed_tid);
        json_end_object(json);
    }
    json_end_array(json);

    json_begin_array(json, "threads");
    for (size_t i = 0; i < trace->thread_count; i++) {
        const struct trace_thread *thread = &trace->threads[i];
        json_begin_object(json, NULL);
        json_uint(json, "tid", thread->tid);
        json_uint(json, "pid", process_id(trace, thread->process));
        write_known(json, "name", thread->name);
        json_uint_if(json, "start_ns", thread->end, thread->start);
        json_uint_if(json, "end_ns", thread->end, thread->end);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_objects(struct json *json, const struct trace *trace)
{
    json_begin_array(json, "objects");
    for (size_t i = 0; i < trace->object_count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "path", trace->objects[i].path);
        write_known(json, "build_id", trace->objects[i].build_id);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_probes(struct json *json, const struct trace *trace)
{
    json_begin_array(json, "triggers");
    for (size_t i = 0; i < trace->trigger_count; i++) {
        const struct trace_trigger *trigger = &trace->triggers[i];
        json_begin_object(json, NULL);
        json_string(json, "name", trace->functions[trigger->function].name);
        json_uint(json, "tid", trace->threads[trigger->thread].tid);
        json_uint(json, "start_ns", trigger->start);
        json_uint(json, "duration_ns", saturating_sub(trigger->end, trigger->start));
        json_end_object(json);
    }
    json_end_array(json);

    json_begin_array(json, "calibration");
    for (uint32_t i = 0; i < trace->calibration.count; i++) {
        json_begin_object(json, NULL);
        json_double(json, "measured_ns", trace->calibration.points[i].measured_ns);
        json_double(json, "inside_ns", trace->calibration.points[i].inside_ns);
        json_double(json, "outside_ns", trace->calibration.points[i].outside_ns);
        json_end_object(json);
    }
    json_end_array(json);
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    SCOPED(trace_close) struct trace *trace = input_open(&settings->input, count, operands, err);
    SCOPED(profile_free) struct profile *profile = trace ? profile_build(trace, NULL, err) : NULL;
    if (!profile)
        return STATUS_FAILED;
    if (settings->format == FORMAT_JSON) {
        struct json json = {.out = stdout};
        json_begin_object(&json, NULL);
        write_facts(&json, profile);
        write_processes(&json, trace);
        write_objects(&json, trace);
        write_probes(&json, trace);
        notices_json(&json, trace, profile);
        json_end_object(&json);
    } else {
        print_facts(profile);
        print_processes(trace);
        print_objects(trace);
        print_probes(trace);
    }
    notices_print(notices_stream(settings->format), trace, NULL);
    return STATUS_OK;
}

static const struct option options[] = {
    {"format", 0, OPTION_CHOICE, offsetof(struct settings, format), "FORMAT",
     "text (the default) or json", .choices = formats_text_json},
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command info_command = {
    .name = "info",
    .summary = "describe a recording: its program, threads, clock and losses",
    .usage = "[OPTIONS] [FILE...]",
    .description = "Tells what a recording (default: fluoro.data) is of, how it was made, and what "
                   "is missing from it. It reads the whole file, so it also finds any damage.",
    .examples = "fluoro info\n"
                "# Did the recording lose anything?\n"
                "fluoro info --format json | jq .lost_events\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
