// fluoro report: a table with a row for each function.
#include <stdlib.h>
#include <string.h>

#include "analysis/walk/saturate.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/report_waits.h"
#include "cli/text/profile_text.h"
#include "cli/text/sheet.h"

enum sort_key {
    SORT_SHARE,
    SORT_SELF,
    SORT_TOTAL,
    SORT_CALLS,
    SORT_MEDIAN,
    SORT_P99,
    SORT_MAX,
    SORT_RUNNING,
    SORT_WAITING,
    SORT_BLOCKED,
    SORT_PREEMPTED,
    SORT_NAME
};
static const char *const sort_keys[] = {"share",     "self", "total",   "calls",   "median",
                                        "p99",       "max",  "running", "waiting", "blocked",
                                        "preempted", "name", NULL};

enum { TERMINAL_ROWS = 30, TERMINAL_WAITS = 5, LONG_WAIT_FRACTION = 10, NUMBERS_WIDTH = 84 };
#define LIMIT_UNSET UINT64_MAX

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    struct text_list only, skip;
    int format, sort;
    uint64_t limit;
    bool per_thread, inlined, raw, full_names, waits;
};

struct row {
    const struct profile_function *function;
    const char *name;
    uint64_t median, p99;
    bool has_quantiles;
    uint64_t rank; // larger comes first
};

struct report {
    const struct settings *settings;
    const struct profile *profile;
    VECTOR(struct row) rows;
    size_t over_limit;
    struct wait_columns waits;
    bool has_calls, has_durations; // so those columns are shown
};

static void report_free(struct report *report)
{
    free(report->rows.items);
}

static struct row make_row(const struct report *report, const struct profile_function *function)
{
    const struct profile *profile = report->profile;
    struct row row = {function, .name = profile->trace->functions[function->function].name};
    row.has_quantiles = profile_quantile(profile, function, 0.5, &row.median) &&
                        profile_quantile(profile, function, 0.99, &row.p99);
    const uint64_t ranks[] = {
        [SORT_SHARE] = function_weight(profile, function),
        [SORT_SELF] = function->self,
        [SORT_TOTAL] = function->total,
        [SORT_CALLS] = function->calls_unknown ? 0 : function->calls,
        [SORT_MEDIAN] = row.median,
        [SORT_P99] = row.p99,
        [SORT_MAX] = function->max,
        [SORT_RUNNING] = SELF_RUNNING(function),
        [SORT_WAITING] = function->waiting,
        [SORT_BLOCKED] = saturating_sub(function->waiting, function->preempted),
        [SORT_PREEMPTED] = function->preempted,
        [SORT_NAME] = 0,
    };
    row.rank = ranks[report->settings->sort];
    return row;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    if (a->function->thread != b->function->thread)
        return COMPARE(a->function->thread, b->function->thread);
    int order = a->rank != b->rank ? COMPARE(b->rank, a->rank) : strcmp(a->name, b->name);
    return order ? order : COMPARE(a->function->function, b->function->function);
}

static uint64_t limit_of(const struct settings *settings, uint64_t on_terminal)
{
    if (settings->limit != LIMIT_UNSET)
        return settings->limit;
    return settings->format == FORMAT_TEXT && terminal_width(stdout) ? on_terminal : 0;
}

// Shares are of running time, so the default limit alone would hide where a program mostly waits.
static bool waited_long(const struct report *report, const struct profile_function *function)
{
    return report->settings->limit == LIMIT_UNSET && report->settings->sort == SORT_SHARE &&
           function->waiting > profile_elapsed(report->profile) / LONG_WAIT_FRACTION;
}

// Keeps each thread's first rows.
static void apply_limit(struct report *report)
{
    uint64_t limit = limit_of(report->settings, TERMINAL_ROWS);
    size_t kept = 0;
    struct row *rows = report->rows.items;
    for (size_t i = 0; i < report->rows.count; i++)
        if (!limit || kept < limit || waited_long(report, rows[i].function) ||
            rows[kept - limit].function->thread != rows[i].function->thread)
            rows[kept++] = rows[i];
    report->over_limit = report->rows.count - kept;
    report->rows.count = kept;
}

static bool sorts_by_waiting(enum sort_key key)
{
    return key >= SORT_WAITING && key <= SORT_PREEMPTED;
}

static bool choose_rows(struct report *report, struct error *err)
{
    const struct settings *settings = report->settings;
    const struct profile *profile = report->profile;
    SCOPED(free_pointer)
    bool *only = match_functions(profile->trace, settings->only.items, settings->only.count, err);
    if (!only)
        return false;
    SCOPED(free_pointer)
    bool *skip = match_functions(profile->trace, settings->skip.items, settings->skip.count, err);
    if (!skip)
        return false;
    vector_reserve(&report->rows, profile->function_count + 1);
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *function = &profile->functions[i];
        if ((!settings->only.count || only[function->function]) && !skip[function->function])
            vector_push(&report->rows, make_row(report, function));
    }
    vector_sort(&report->rows, compare_rows);
    apply_limit(report);
    report->waits = wait_columns_of(profile, sorts_by_waiting(settings->sort));
    report->has_calls = !profile_is_sampled_only(profile);
    report->has_durations = report->has_calls && profile->trace->mode != MODE_COUNT;
    return true;
}

static void write_row(struct sheet *sheet, const struct report *report, const struct row *row)
{
    const struct profile *profile = report->profile;
    const struct profile_function *function = row->function;
    bool timed = profile->has_times;
    uint64_t whole = profile_weight(profile);
    sheet_function(sheet, profile->trace, function->function);
    if (report->settings->per_thread)
        sheet_thread(sheet, profile->trace, function->thread);
    sheet_number(sheet, "calls", !function->calls_unknown, function->calls);
    sheet_number(sheet, "total_ns", timed, function->total);
    sheet_number(sheet, "self_ns", timed, function->self);
    sheet_number(sheet, "waiting_ns", profile->has_waits, function->waiting);
    sheet_real(sheet, "share", true,
               whole ? (double)function_weight(profile, function) / (double)whole : 0);
    sheet_number(sheet, "median_ns", row->has_quantiles, row->median);
    sheet_number(sheet, "p99_ns", row->has_quantiles, row->p99);
    sheet_number(sheet, "max_ns", function->has_max, function->max);
    sheet_number(sheet, "unfinished", true, function->unfinished);
    sheet_flag(sheet, "uncertain", function->uncertain);
    sheet_flag(sheet, "muted", function->muted);
    sheet_number(sheet, "muted_at_ns", function->muted, function->muted_at);
    sheet_text(sheet, "tier", tier_name(function->tier));
    sheet_flag(sheet, "inlined", function->kind == FRAME_INLINED);
    sheet_number(sheet, "samples", true, function->samples);
    sheet_time_parts(sheet, profile, function->self, function->waiting, function->preempted);
    sheet_number(sheet, "total_running_ns", profile->has_waits, TOTAL_RUNNING(function));
    sheet_number(sheet, "timed_calls", timed && function->tier != TIER_SAMPLED,
                 function->timed_calls);
    sheet_flag(sheet, "time_in_caller", function->time_in_caller);
    sheet_flag(sheet, "holds_counted", function->holds_counted);
    sheet_flag(sheet, "bounded", trace_is_bounded(profile->trace, function->function));
    sheet_end_row(sheet);
}

static void write_sheet(const struct report *report)
{
    static const struct profile_function blank = {.function = TRACE_NONE, .thread = TRACE_NONE};
    const struct profile *profile = report->profile;
    struct sheet sheet;
    sheet_begin(&sheet, report->settings->format, "functions");
    write_row(&sheet, report, &(struct row){.function = &blank});
    for (size_t i = 0; i < report->rows.count; i++)
        write_row(&sheet, report, &report->rows.items[i]);
    sheet_end(&sheet);
    if (sheet.format == FORMAT_JSON) {
        json_uint(&sheet.json, "calls", profile->calls);
        json_uint_if(&sheet.json, "total_ns", profile->has_times, profile->total);
        json_uint_if(&sheet.json, "waiting_ns", profile->has_waits, profile->waiting);
    }
    sheet_finish(&sheet, profile);
}

static void add_columns(struct table *table, const struct report *report)
{
    static const char *const durations[] = {"Median", "p99", "Max"};
    table_column(table, "Share", ALIGN_RIGHT);
    if (report->profile->has_times) {
        table_wait_columns(table, report->waits);
        table_column(table, "Total", ALIGN_RIGHT);
    }
    if (report->has_calls)
        table_column(table, "Calls", ALIGN_RIGHT);
    for (size_t i = 0; report->has_durations && i < COUNT_OF(durations); i++)
        table_column(table, durations[i], ALIGN_RIGHT);
    table_columns(table, "<Function", "<Location");
}

static void add_time_if(struct table *table, bool known, uint64_t ns, bool uncertain,
                        bool jumps_out, struct marks *marks)
{
    if (known)
        table_call_time(table, ns, uncertain, jumps_out, marks);
    else
        table_text(table, "-");
}

static void add_numbers(struct table *table, const struct report *report, const struct row *row,
                        struct marks *marks)
{
    const struct profile *profile = report->profile;
    const struct profile_function *function = row->function;
    uint64_t weight = function_weight(profile, function);
    bool jumps_out = trace_is_bounded(profile->trace, function->function);
    bool has_time = !function->time_in_caller;
    table_text(table,
               has_time ? format_share((double)weight, (double)profile_weight(profile)).text : "-");
    if (profile->has_times) {
        if (has_time)
            table_running(table, weight, function->uncertain, function->holds_counted, marks);
        else
            table_text(table, "-");
        table_waits(table, report->waits, function->waiting, function->preempted);
        add_time_if(table, has_time, function->total, false, jumps_out, marks);
    }
    if (!function->calls_unknown)
        table_calls(table, function->calls, function->unfinished, marks);
    else if (report->has_calls)
        table_text(table, "-");
    if (report->has_durations) {
        bool of_some = function->tier == TIER_COUNTED;
        add_time_if(table, row->has_quantiles, row->median, of_some, jumps_out, marks);
        add_time_if(table, row->has_quantiles, row->p99, of_some, jumps_out, marks);
        add_time_if(table, function->has_max, function->max, of_some, jumps_out, marks);
    }
}

// Prints the rows of one thread, from `first`, and returns the next thread's first.
static size_t print_section(const struct report *report, size_t first, size_t width,
                            struct marks *marks)
{
    const struct profile *profile = report->profile;
    uint32_t thread = report->rows.items[first].function->thread;
    SCOPED(table_free) struct table table = {0};
    add_columns(&table, report);
    size_t at = first;
    for (; at < report->rows.count && report->rows.items[at].function->thread == thread; at++) {
        const struct row *row = &report->rows.items[at];
        add_numbers(&table, report, row, marks);
        table_function(&table, profile->trace, row->function, width);
        table_location(&table, profile->trace, row->function->function);
    }
    print_thread_heading(stdout, profile->trace, thread);
    table_print(&table, stdout);
    return at;
}

static void print_text(const struct report *report)
{
    size_t width = name_width(stdout, NUMBERS_WIDTH, report->settings->full_names);
    struct marks marks = {0};
    print_headline(stdout, report->profile);
    putchar('\n');
    for (size_t at = 0; at < report->rows.count;)
        at = print_section(report, at, width, &marks);
    if (!report->rows.count)
        print_no_calls(report->profile->trace);
    if (report->over_limit)
        printf("... and %s more; --limit 0 shows all\n", format_count(report->over_limit).text);
    print_marks_key(stdout, &marks);
}

static bool can_sort(const struct trace *trace, enum sort_key key, struct error *err)
{
    if (trace->mode == MODE_COUNT && !trace->sampling.period && key != SORT_SHARE &&
        key != SORT_CALLS && key != SORT_NAME)
        return error_set(
            err, ERR_DATA,
            "--sort %s needs times, and %s was recorded in count mode; sort by calls or name",
            sort_keys[key], trace->path);
    if (sorts_by_waiting(key) && !trace->has_waits &&
        (trace_has_events(trace) || !trace->sampling.has_waits))
        return error_set(err, ERR_DATA,
                         "--sort %s needs context switches, and %s has none; they come with "
                         "samples, and with --mode trace or --mode flight",
                         sort_keys[key], trace->path);
    return true;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct profile_options options = {
        .raw = settings->raw, .inlined = settings->inlined, .per_thread = settings->per_thread};
    if (!selection_from_settings(&settings->selection, &options.selection, err))
        return STATUS_USAGE;
    if (settings->waits &&
        (settings->sort != SORT_SHARE || settings->only.count || settings->skip.count ||
         settings->per_thread || options.selection.max_depth))
        return error_set(err, ERR_USAGE,
                         "--waits has no table of functions for --sort, --only, --skip, --depth or "
                         "--per-thread to act on; choose its waits with --function and --thread");
    SCOPED(trace_close)
    struct trace *trace =
        input_open_for(&settings->input, &options.selection, count, operands, err);
    if (trace && settings->waits)
        return report_waits(trace, &options.selection, settings->format,
                            limit_of(settings, TERMINAL_WAITS), err)
                   ? STATUS_OK
                   : STATUS_FAILED;
    if (!trace || !can_sort(trace, settings->sort, err))
        return STATUS_FAILED;
    SCOPED(profile_free) struct profile *profile = profile_build(trace, &options, err);
    SCOPED(report_free) struct report report = {.settings = settings, .profile = profile};
    if (!profile || !choose_rows(&report, err))
        return STATUS_FAILED;
    if (settings->format == FORMAT_TEXT)
        print_text(&report);
    else
        write_sheet(&report);
    notices_print(notices_stream(settings->format), trace, profile);
    crash_print(trace);
    return STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"sort", 's', OPTION_CHOICE, AT(sort), "KEY", "order the rows, by share unless told",
     .choices = sort_keys},
    {"limit", 'n', OPTION_COUNT, AT(limit), "N",
     .help = "show the first N rows, or all for 0 (default: 30 on a terminal, otherwise all)"},
    {"only", 0, OPTION_LIST, AT(only), "GLOB",
     .help = "show only the rows of these functions, or of file:GLOB or lib:GLOB; repeatable"},
    {"skip", 0, OPTION_LIST, AT(skip), "GLOB",
     .help = "hide the rows of these functions; repeatable"},
    {"per-thread", 0, OPTION_FLAG, AT(per_thread), .help = "a table for each thread"},
    {"waits", 0, OPTION_FLAG, AT(waits),
     .help = "rank locks by the time lost at them, with their waiters and holders; needs record "
             "--waits"},
    GROUP_ROW(struct settings, selection, selection_options),
    INLINE_ROW(AT(inlined)),
    RAW_ROW(AT(raw)),
    FULL_NAMES_ROW(AT(full_names)),
    FORMAT_ROW(AT(format)),
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command report_command = {
    .name = "report",
    .summary = "show each function's calls, time and latency",
    .usage = "[OPTIONS] [FILE...]",
    .description =
        "Shows a row for each function in a recording (default: fluoro.data).\n\n"
        "Self is the time in the function itself, and Total includes its callees. Where threads "
        "waited, Self is split into Running, Blocked and Preempted. Share is the share of running "
        "time. Median, p99 and Max describe single calls. The probes' own cost is subtracted.\n\n"
        "A short, frequent function is counted: its count is exact, its time comes from samples, "
        "and its Median, p99 and Max from the calls that were timed. A function with no sleds, as "
        "in a library, has its time from samples, and no count.",
    .examples = "# Where did the time go?\n"
                "fluoro report\n"
                "# The ten functions with the worst tail latency\n"
                "fluoro report --sort p99 --limit 10\n"
                "# Only what happens inside handle_request, on worker threads\n"
                "fluoro report --function handle_request --thread 'worker*'\n"
                "# Which locks cost most, and who held them?\n"
                "fluoro report --waits\n"
                "# An XRay log, for a script\n"
                "fluoro report --exe ./app --format json xray-log.app.Zx81Qa\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.limit = LIMIT_UNSET},
    .run = run,
};
