// Each table's list of columns stands beside the function that writes them, in the same order.
#include "export/parquet/rows.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "analysis/profile/notices.h"
#include "analysis/walk/calls.h"
#include "analysis/walk/instants.h"
#include "analysis/walk/lookup.h"
#include "base/strings.h"
#include "format/histogram.h"

// Spelling out every stack takes room in the square of its depth.
enum { MOST_SPELLED_FRAMES = 512, NS_PER_US = 1000 };

struct column {
    const char *name;
    enum parquet_type type; // PARQUET_INTEGER unless given
};

static void put_number(struct parquet *file, bool known, uint64_t value)
{
    if (known)
        parquet_integer(file, (int64_t)MIN(value, (uint64_t)INT64_MAX));
    else
        parquet_null(file);
}

// Every table begins with these, and then has a column for each key of a label.
static const struct column common_columns[] = {
    {"recording", PARQUET_TEXT}, {"host", PARQUET_TEXT}, {"time", PARQUET_TIME}, {0}};

static void begin_row(struct rows *rows)
{
    const struct trace *trace = rows->profile->trace;
    if (rows->begun) {
        for (size_t i = 0; i < COUNT_OF(common_columns) - 1 + rows->keys->count; i++)
            parquet_repeat(rows->file);
        return;
    }
    rows->begun = true;
    parquet_text(rows->file, rows->id);
    parquet_text(rows->file, trace_label(trace, "host") ?: trace->host);
    put_number(rows->file, trace->started_unix_ns, trace->started_unix_ns / NS_PER_US);
    for (size_t i = 0; i < rows->keys->count; i++)
        parquet_text(rows->file, trace_label(trace, rows->keys->items[i]));
}

static const struct column recording_columns[] = {{"path", PARQUET_TEXT},
                                                  {"command", PARQUET_TEXT},
                                                  {"mode", PARQUET_TEXT},
                                                  {.name = "duration_ns"},
                                                  {.name = "runs"},
                                                  {.name = "calls"},
                                                  {.name = "running_ns"},
                                                  {.name = "waiting_ns"},
                                                  {.name = "samples"},
                                                  {.name = "lost_events"},
                                                  {"notes", PARQUET_TEXT},
                                                  {.name = "incomplete"},
                                                  {0}};

static void write_recording(struct rows *rows)
{
    const struct profile *profile = rows->profile;
    const struct trace *trace = profile->trace;
    struct parquet *file = rows->file;
    SCOPED(bytes_free) struct bytes notes = {0};
    for (size_t i = 0; i < trace->warning_count; i++) {
        bytes_append(&notes, "; ", i ? 2 : 0);
        bytes_append(&notes, trace->warnings[i], strlen(trace->warnings[i]));
    }
    bytes_append(&notes, "", 1);
    begin_row(rows);
    parquet_text(file, trace->path);
    parquet_text(file, trace->command);
    parquet_text(file, mode_name(trace->mode));
    put_number(file, true, trace->duration);
    put_number(file, true, trace->runs);
    put_number(file, !profile_is_sampled_only(profile), profile->calls);
    put_number(file, profile->has_times, saturating_sub(profile->total, profile->waiting));
    put_number(file, profile->has_waits, profile->waiting);
    put_number(file, true, trace->sampling.count);
    put_number(file, true, trace->losses.lost_events);
    parquet_text(file, trace->warning_count ? (const char *)notes.data : NULL);
    put_number(file, true, !trace_is_complete(trace));
}

#define TIME_COLUMNS                                                                           \
    {.name = "self_ns"}, {.name = "total_ns"}, {.name = "running_ns"}, {.name = "blocked_ns"}, \
        {.name = "preempted_ns"}, {.name = "total_running_ns"},                                \
    {                                                                                          \
        .name = "samples"                                                                      \
    }

static void put_times(const struct rows *rows, bool known, const struct profile_node *times)
{
    const struct profile *profile = rows->profile;
    uint64_t preempted = MIN(times->preempted, times->waiting);
    known &= profile->has_times;
    put_number(rows->file, known, times->self);
    put_number(rows->file, known, times->total);
    put_number(rows->file, known, saturating_sub(times->self, times->waiting));
    put_number(rows->file, known && profile->has_waits, times->waiting - preempted);
    put_number(rows->file, known && profile->has_waits, preempted);
    put_number(rows->file, known, saturating_sub(times->total, times->total_waiting));
    put_number(rows->file, true, times->samples);
}

static const struct column function_columns[] = {{"name", PARQUET_TEXT},
                                                 {"object", PARQUET_TEXT},
                                                 {"file", PARQUET_TEXT},
                                                 {.name = "line"},
                                                 {"tier", PARQUET_TEXT},
                                                 {.name = "calls"},
                                                 TIME_COLUMNS,
                                                 {.name = "median_ns"},
                                                 {.name = "p99_ns"},
                                                 {.name = "max_ns"},
                                                 {0}};

static void write_function(struct rows *rows, const struct profile_function *other)
{
    const struct profile *profile = rows->profile;
    const struct trace_function *function = &profile->trace->functions[other->function];
    struct parquet *file = rows->file;
    struct profile_node times = {0}, *sum = &times;
    NODE_METRICS(METRIC_ADD);
    uint64_t median = 0, p99 = 0;
    bool has_quantiles = profile_quantile(profile, other, 0.5, &median) &&
                         profile_quantile(profile, other, 0.99, &p99);
    begin_row(rows);
    parquet_text(file, function->name);
    parquet_text(file, object_path(profile->trace, function));
    parquet_text(file, function->file);
    put_number(file, function->line, function->line);
    parquet_text(file, tier_name(other->tier));
    put_number(file, !other->calls_unknown, other->calls);
    put_times(rows, !other->time_in_caller, &times);
    put_number(file, has_quantiles, median);
    put_number(file, has_quantiles, p99);
    put_number(file, other->has_max, other->max);
}

static const struct column histogram_columns[] = {
    {"name", PARQUET_TEXT}, {.name = "low_ns"}, {.name = "high_ns"}, {.name = "calls"}, {0}};

static void write_histogram(struct rows *rows, const struct profile_function *function)
{
    for (size_t i = 0; i < function->bucket_count; i++) {
        const struct trace_bucket *bucket = &function->buckets[i];
        begin_row(rows);
        if (i)
            parquet_repeat(rows->file);
        else
            parquet_text(rows->file, rows->profile->trace->functions[function->function].name);
        put_number(rows->file, true, histogram_floor(bucket->bucket));
        put_number(rows->file, true, histogram_floor(bucket->bucket + 1));
        put_number(rows->file, true, bucket->count);
    }
}

static const struct column stack_columns[] = {
    {.name = "id"},          {.name = "parent"}, {.name = "depth"}, {"name", PARQUET_TEXT},
    {"stack", PARQUET_TEXT}, {.name = "calls"},  TIME_COLUMNS,      {0}};

static void write_stacks(struct rows *rows)
{
    const struct profile *profile = rows->profile;
    SCOPED(bytes_free) struct bytes stack = {0};
    size_t ends[MOST_SPELLED_FRAMES + 1] = {0}; // by depth: where the callers' names end
    for (size_t i = 0; i < profile->node_count; i++) {
        const struct profile_node *node = &profile->nodes[i];
        const char *name = profile->trace->functions[node->function].name;
        stack.size = ends[MIN(node->depth, (uint32_t)MOST_SPELLED_FRAMES)];
        const char *joint = node->depth > MOST_SPELLED_FRAMES ? ";...;" : node->depth ? ";" : "";
        bytes_append(&stack, joint, strlen(joint));
        bytes_append(&stack, name, strlen(name) + 1);
        if (node->depth < MOST_SPELLED_FRAMES)
            ends[node->depth + 1] = stack.size - 1;
        begin_row(rows);
        put_number(rows->file, true, i);
        put_number(rows->file, node->parent != TRACE_NONE, node->parent);
        put_number(rows->file, true, node->depth);
        parquet_text(rows->file, name);
        parquet_text(rows->file, (const char *)stack.data);
        put_number(rows->file, !node->calls_unknown, node->calls);
        put_times(rows, true, node);
    }
}

static const struct column call_columns[] = {{.name = "id"},
                                             {.name = "parent"},
                                             {.name = "depth"},
                                             {"name", PARQUET_TEXT},
                                             {.name = "pid"},
                                             {.name = "tid"},
                                             {"thread", PARQUET_TEXT},
                                             {.name = "start_unix_ns"},
                                             {.name = "duration_ns"},
                                             {.name = "self_ns"},
                                             {.name = "resumed"},
                                             {"ending", PARQUET_TEXT},
                                             {.name = "argument"},
                                             {"captured", PARQUET_TEXT},
                                             {0}};

struct call_rows {
    struct rows *rows;
    const struct trace_thread *thread;
    VECTOR(uint64_t) ids; // by depth
    uint64_t next_id;
};

static bool begin_thread(void *context, uint32_t thread)
{
    struct call_rows *calls = context;
    calls->thread = &calls->rows->profile->trace->threads[thread];
    return true;
}

static bool enter_call(void *context, const struct call *call)
{
    struct call_rows *calls = context;
    vector_reserve(&calls->ids, (size_t)call->depth + 1);
    calls->ids.items[call->depth] = calls->next_id++;
    return true;
}

static void put_values(struct parquet *file, struct values values)
{
    SCOPED(free_pointer) char *text = NULL;
    size_t size = 0;
    if (values.size) {
        struct json json = {.out = string_stream(&text, &size), .compact = true};
        values_json(&json, NULL, values);
        fclose(json.out);
        text[strcspn(text, "\n")] = '\0';
    }
    parquet_text(file, text);
}

// A call has its row where it ends, so one that spans periods has one row among them.
static bool leave_call(void *context, const struct call *call)
{
    const struct call_rows *calls = context;
    const struct trace *trace = calls->rows->profile->trace;
    struct parquet *file = calls->rows->file;
    if (call->suspended)
        return true;
    begin_row(calls->rows);
    put_number(file, true, calls->ids.items[call->depth]);
    put_number(file, call->depth, calls->ids.items[call->depth - !!call->depth]);
    put_number(file, true, call->depth);
    parquet_text(file, trace->functions[call->function].name);
    put_number(file, true, process_id(trace, calls->thread->process));
    put_number(file, true, calls->thread->tid);
    parquet_text(file, calls->thread->name);
    put_number(file, true, saturating_sub(trace->started_unix_ns + call->start, call->earlier));
    put_number(file, true, call->duration);
    put_number(file, !call->resumed, saturating_sub(call_time(call), call->callees));
    put_number(file, true, call->resumed);
    parquet_text(file, ending_name(call->exit_flags, false));
    if (call->has_argument)
        parquet_integer(file, (int64_t)call->argument);
    else
        parquet_null(file);
    put_values(file, call_values(call));
    return true;
}

static bool write_calls(struct rows *rows, struct error *err)
{
    struct call_rows calls = {.rows = rows};
    const struct call_visitor visitor = {begin_thread, enter_call, leave_call, .context = &calls};
    bool ok = calls_walk(rows->profile->trace, rows->selection, &visitor, err);
    free(calls.ids.items);
    return ok;
}

static const struct {
    const char *folder;
    const struct column *columns;
} tables[TABLE_COUNT] = {
    [TABLE_RECORDINGS] = {"recordings", recording_columns},
    [TABLE_FUNCTIONS] = {"functions", function_columns},
    [TABLE_STACKS] = {"stacks", stack_columns},
    [TABLE_HISTOGRAMS] = {"histograms", histogram_columns},
    [TABLE_CALLS] = {"calls", call_columns},
};

const char *table_folder(enum table_name table)
{
    return tables[table].folder;
}

static bool has_column(const struct column *columns, const char *name)
{
    while (columns->name && strcasecmp(columns->name, name) != 0)
        columns++;
    return columns->name;
}

// SQL ignores case. A label has the same name in every table.
static bool is_taken(const char *name, const struct label_keys *earlier)
{
    bool taken = has_column(common_columns, name);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        taken |= has_column(tables[i].columns, name);
    for (size_t i = 0; i < earlier->count; i++)
        taken |= strcasecmp(earlier->items[i], name) == 0;
    return taken;
}

void rows_add_columns(struct parquet *file, enum table_name table, const struct label_keys *keys)
{
    for (const struct column *column = common_columns; column->name; column++)
        parquet_add_column(file, column->name, column->type);
    struct label_keys names = {0};
    for (size_t i = 0; i < keys->count; i++) {
        char *name = xstrdup(keys->items[i]);
        while (is_taken(name, &names)) {
            SCOPED(free_pointer) char *shorter = name;
            name = xasprintf("label_%s", shorter);
        }
        parquet_add_column(file, name, PARQUET_TEXT);
        vector_push(&names, name);
    }
    while (names.count)
        free(names.items[--names.count]);
    free((void *)names.items);
    for (const struct column *column = tables[table].columns; column->name; column++)
        parquet_add_column(file, column->name, column->type);
}

bool rows_write(struct rows *rows, enum table_name table, struct error *err)
{
    const struct profile *profile = rows->profile;
    if (table == TABLE_CALLS)
        return write_calls(rows, err);
    if (table == TABLE_RECORDINGS)
        write_recording(rows);
    else if (table == TABLE_STACKS)
        write_stacks(rows);
    else
        for (size_t i = 0; i < profile->function_count; i++)
            (table == TABLE_FUNCTIONS ? write_function : write_histogram)(rows,
                                                                          &profile->functions[i]);
    return true;
}
