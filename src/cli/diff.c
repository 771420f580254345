// fluoro diff: what changed between two recordings.
#include <math.h>
#include <signal.h>

#include "analysis/compare/diff.h"
#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/profile_text.h"
#include "cli/text/sheet.h"
#include "symbols/names.h"

enum { BEFORE, AFTER, SIDES, NUMBERS_WIDTH = 100 };
static const char *const side_names[SIDES] = {"before", "after"};
#define NOTABLE_DRIFT 0.02

struct settings {
    struct input_settings input, after_input;
    struct selection_settings selection;
    double fail_above; // negative until given
    uint64_t limit;
    int format;
    bool all, keep_drift, raw, full_names;
};

struct sides {
    struct trace *traces[SIDES];
    struct profile *profiles[SIDES];
};

static void sides_free(struct sides *sides)
{
    for (int side = 0; side < SIDES; side++) {
        profile_free(&sides->profiles[side]);
        trace_close(&sides->traces[side]);
    }
}

static const struct profile_function nothing = {.function = TRACE_NONE};

static const struct profile_function *or_nothing(const struct profile_function *function)
{
    return function ? function : &nothing;
}

// A row goes by its function's name and place after the change, unless it has vanished.
static const struct trace *trace_of(const struct diff *diff, const struct diff_row *row)
{
    return row->after ? diff->after->trace : diff->before->trace;
}

static uint32_t function_of(const struct diff_row *row)
{
    return or_nothing(row->after ? row->after : row->before)->function;
}

static int64_t to_signed(double value)
{
    int64_t size = (int64_t)MIN(saturating_round(fabs(value)), (uint64_t)INT64_MAX);
    return value < 0 ? -size : size;
}

static void write_row(struct sheet *sheet, const struct diff *diff, const struct diff_row *row)
{
    const struct profile_function *before = or_nothing(row->before);
    const struct profile_function *after = or_nothing(row->after);
    bool timed = diff->has_times;
    sheet_function(sheet, trace_of(diff, row), function_of(row));
    sheet_text(sheet, "verdict", diff_verdict_name(row->verdict));
    sheet_flag(sheet, "significant", row->significant);
    sheet_number(sheet, "before_calls", true, before->calls);
    sheet_number(sheet, "after_calls", true, after->calls);
    sheet_number(sheet, "before_self_ns", diff->before->has_times, before->self);
    sheet_number(sheet, "after_self_ns", diff->after->has_times, after->self);
    sheet_number(sheet, "before_total_ns", diff->before->has_times, before->total);
    sheet_number(sheet, "after_total_ns", diff->after->has_times, after->total);
    sheet_signed(sheet, "change_ns", timed, to_signed(row->change));
    sheet_signed(sheet, "from_calls_ns", timed, to_signed(row->from_calls));
    sheet_signed(sheet, "from_cost_ns", timed, to_signed(row->change - round(row->from_calls)));
    sheet_signed(sheet, "estimate_ns", timed, to_signed(row->estimate));
    sheet_signed(sheet, "noise_ns", timed, to_signed(row->noise));
    sheet_real(sheet, "growth", true, row->growth);
    sheet_end_row(sheet);
}

static void write_side(struct json *json, int side, const struct profile *profile)
{
    json_begin_object(json, side_names[side]);
    json_string(json, "path", profile->trace->path);
    json_uint(json, "calls", profile->calls);
    json_uint_if(json, "total_ns", profile->has_times, profile->total);
    notices_json(json, profile->trace, profile);
    json_end_object(json);
}

static void write_sheet(const struct diff *diff, const struct settings *settings, bool failed)
{
    struct sheet sheet;
    sheet_begin(&sheet, settings->format, "functions");
    write_row(&sheet, diff, &(struct diff_row){0});
    for (size_t i = 0; i < diff->row_count && (!settings->limit || i < settings->limit); i++)
        write_row(&sheet, diff, &diff->rows[i]);
    sheet_end(&sheet);
    if (sheet.format != FORMAT_JSON)
        return;
    json_string(&sheet.json, "compared", diff->has_times ? "time" : "calls");
    json_double(&sheet.json, "drift", diff->has_times ? diff->drift : NAN);
    json_double(&sheet.json, "growth", diff->growth);
    json_bool(&sheet.json, "failed", failed);
    write_side(&sheet.json, BEFORE, diff->before);
    write_side(&sheet.json, AFTER, diff->after);
    json_end_object(&sheet.json);
}

static void add_change(struct table *table, const struct diff *diff, double change)
{
    uint64_t size = saturating_round(fabs(change));
    if (size)
        table_format(table, "%c%s", change < 0 ? '-' : '+',
                     (diff->has_times ? format_duration(size) : format_count(size)).text);
    else
        table_text(table, "0");
}

static void add_step(struct table *table, struct number_text (*format)(uint64_t), uint64_t before,
                     uint64_t after)
{
    if (before == after)
        table_text(table, format(after).text);
    else
        table_format(table, "%s -> %s", format(before).text, format(after).text);
}

static void add_row(struct table *table, const struct diff *diff, const struct diff_row *row,
                    size_t width)
{
    const struct profile_function *before = or_nothing(row->before);
    const struct profile_function *after = or_nothing(row->after);
    table_text(table, diff_verdict_name(row->verdict));
    if (row->significant)
        table_style(table, row->estimate > 0 ? STYLE_RED : STYLE_GREEN);
    if (row->before && row->after && isfinite(row->growth))
        table_format(table, "%+.1f%%", 100 * row->growth);
    else
        table_text(table, "-");
    add_change(table, diff, row->change);
    if (diff->has_times) {
        add_change(table, diff, row->from_calls);
        add_change(table, diff, row->change - row->from_calls);
        add_step(table, format_duration, before->self, after->self);
    }
    add_step(table, format_count, before->calls, after->calls);
    table_function(table, trace_of(diff, row),
                   &(struct profile_function){.function = function_of(row)}, width);
    table_location(table, trace_of(diff, row), function_of(row));
}

static void add_columns(struct table *table, const struct diff *diff)
{
    table_column(table, "Verdict", ALIGN_LEFT);
    table_column(table, "Growth", ALIGN_RIGHT);
    table_column(table, diff->has_times ? "Measured" : "Change", ALIGN_RIGHT);
    if (diff->has_times) {
        table_column(table, "By calls", ALIGN_RIGHT);
        table_column(table, "By cost", ALIGN_RIGHT);
        table_column(table, "Self", ALIGN_RIGHT);
    }
    table_column(table, "Calls", ALIGN_RIGHT);
    table_column(table, "Function", ALIGN_LEFT);
    table_column(table, "Location", ALIGN_LEFT);
}

static void print_text(const struct diff *diff, const struct settings *settings)
{
    fputs("Before: ", stdout);
    print_headline(stdout, diff->before);
    fputs("\nAfter:  ", stdout);
    print_headline(stdout, diff->after);
    fputs("\n\n", stdout);

    SCOPED(table_free) struct table table = {0};
    add_columns(&table, diff);
    size_t width = name_width(stdout, NUMBERS_WIDTH, settings->full_names);
    size_t shown = 0;
    size_t same = 0;
    for (size_t i = 0; i < diff->row_count; i++) {
        if (diff->rows[i].verdict == DIFF_SAME && !settings->all) {
            same++;
        } else if (!settings->limit || shown < settings->limit) {
            add_row(&table, diff, &diff->rows[i], width);
            shown++;
        }
    }
    if (shown)
        table_print(&table, stdout);
    else
        puts(diff->has_times ? "No change beyond noise." : "No change in calls.");
    if (shown + same < diff->row_count)
        printf("... and %s more over the limit\n",
               format_count(diff->row_count - shown - same).text);
    if (shown && same)
        printf("... and %s unchanged; --all shows them\n", format_count(same).text);
    if (fabs(diff->drift) >= NOTABLE_DRIFT)
        printf(
            "\nMost functions moved together. %+.1f%% is put down to the machine and left out of "
            "Growth; --keep-drift counts it.\n",
            100 * diff->drift);
}

static void print_notices(const struct diff *diff, enum output_format format)
{
    const struct profile *profiles[SIDES] = {diff->before, diff->after};
    const char *gap = "\n";
    for (int side = 0; side < SIDES; side++) {
        const struct trace *trace = profiles[side]->trace;
        SCOPED(notices_free) struct notices notices = notices_collect(trace, profiles[side]);
        for (size_t i = 0; i < notices.count; i++, gap = "") {
            SCOPED(free_pointer) char *line = text_escape(notices.items[i]);
            if (format == FORMAT_TEXT)
                printf("%s%s %s\n", gap, side == BEFORE ? "Before:" : "After: ", line);
            else if (format == FORMAT_CSV)
                print_message("%s: %s", trace->path, line);
        }
        for (size_t i = 0; i < trace->warning_count; i++)
            print_warning("%s: %s", side_names[side], trace->warnings[i]);
    }
    if (diff->before->has_times != diff->after->has_times)
        print_warning("%s was recorded in count mode, so only calls are compared",
                      profiles[diff->before->has_times ? AFTER : BEFORE]->trace->path);
    if (diff->before->trace->runs != diff->after->trace->runs)
        print_warning("these are sums over different numbers of runs: %u before and %u after",
                      diff->before->trace->runs, diff->after->trace->runs);
}

// The first row that trips --fail-above, or NULL.
static const struct diff_row *find_culprit(const struct diff *diff, double percent)
{
    for (size_t i = 0; i < diff->row_count; i++)
        if (diff_row_exceeds(&diff->rows[i], percent))
            return &diff->rows[i];
    return NULL;
}

static void print_failure(const struct diff *diff, const struct diff_row *culprit, double percent)
{
    SCOPED(free_pointer)
    char *name = culprit
                     ? name_shorten(trace_of(diff, culprit)->functions[function_of(culprit)].name,
                                    NUMBERS_WIDTH)
                     : xstrdup("the whole program");
    double growth = culprit ? culprit->growth : diff->growth;
    SCOPED(free_pointer)
    char *amount =
        isfinite(growth) ? xasprintf("by %.1f%%", 100 * growth) : xstrdup("from nothing");
    print_message("the %s of %s grew %s, which is above %g%%", diff->has_times ? "time" : "calls",
                  name, amount, percent);
}

static bool open_sides(struct sides *sides, const struct settings *settings, char **paths,
                       struct error *err)
{
    struct profile_options options = {.raw = settings->raw};
    if (!selection_from_settings(&settings->selection, &options.selection, err))
        return false;
    for (int side = 0; side < SIDES; side++) {
        bool own = side == AFTER && settings->after_input.executables.count;
        sides->traces[side] =
            input_open(own ? &settings->after_input : &settings->input, 1, &paths[side], err);
        if (!sides->traces[side])
            return false;
        sides->profiles[side] = profile_build(sides->traces[side], &options, err);
        if (!sides->profiles[side])
            return false;
        if (settings->fail_above >= 0 && !sides->profiles[side]->node_count)
            return error_set(err, ERR_DATA,
                             "%s holds no calls, so --fail-above has nothing to judge",
                             paths[side]);
    }
    return true;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    if (count != SIDES) {
        error_set(err, ERR_USAGE, "diff takes two recordings: fluoro diff BEFORE AFTER");
        return STATUS_USAGE;
    }
    SCOPED(sides_free) struct sides sides = {0};
    if (!open_sides(&sides, settings, operands, err))
        return STATUS_FAILED;
    SCOPED(diff_free)
    struct diff diff = diff_build(sides.profiles[BEFORE], sides.profiles[AFTER],
                                  &(struct diff_options){settings->keep_drift});
    bool gated = settings->fail_above >= 0;
    const struct diff_row *culprit = gated ? find_culprit(&diff, settings->fail_above) : NULL;
    bool failed = culprit || (gated && diff.growth > settings->fail_above / 100);
    if (failed)
        signal(SIGPIPE, SIG_IGN); // the status must survive `| head`

    if (settings->format == FORMAT_TEXT)
        print_text(&diff, settings);
    else
        write_sheet(&diff, settings, failed);
    print_notices(&diff, settings->format);
    if (failed)
        print_failure(&diff, culprit, settings->fail_above);
    return failed ? STATUS_REGRESSED : STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"fail-above", 0, OPTION_PERCENT, AT(fail_above), "PERCENT",
     .help = "exit with status 3 if a function or the whole program grew by more than this"},
    {"all", 'a', OPTION_FLAG, AT(all), .help = "show unchanged functions in text too"},
    {"limit", 'n', OPTION_COUNT, AT(limit), "N", .help = "show the first N rows"},
    {"keep-drift", 0, OPTION_FLAG, AT(keep_drift),
     .help = "take a change that most functions share as real; for quiet machines"},
    GROUP_ROW(struct settings, selection, selection_options),
    RAW_ROW(AT(raw)),
    FULL_NAMES_ROW(AT(full_names)),
    FORMAT_ROW(AT(format)),
    GROUP_ROW(struct settings, input, input_options),
    {"exe-after", 0, OPTION_FILES, AT(after_input.executables), "PROGRAM",
     .help = "as --exe, for AFTER where that is of another build"},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "compare two recordings, and tell changes from noise",
    .usage = "[OPTIONS] BEFORE AFTER",
    .description =
        "Matches functions by name and ranks them by their change in self time. Measured is that "
        "change, split into what more or fewer calls explain and what the cost per call does. "
        "Growth is the change without the machine's noise, and is what --fail-above judges.\n\n"
        "Recordings in count mode are compared by calls, which do not vary between runs.",
    .examples = "fluoro diff before.data after.data\n"
                "# In CI: fail if anything became 10% slower\n"
                "fluoro diff --fail-above 10% main.data branch.data\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.fail_above = -1},
    .run = run,
};
