// fluoro export: a recording in another tool's format.
#include "export/export.h"

#include <string.h>
#include <unistd.h>

#include "base/output.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/usage/options.h"
#include "cli/usage/terminal.h"
#include "export/parquet/tables.h"

enum { NO_FORMAT = -1, WRITE_SIZE = 256 << 10 };

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    const char *output;
    uint64_t slower_than;
    int format, weight;
    bool per_thread, inlined, raw;
};

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"format", 0, OPTION_CHOICE, AT(format), "FORMAT", "what to write",
     .choices = export_format_names},
    {"output", 'o', OPTION_FILE, AT(output), "FILE",
     .help = "where to write it (default: standard output)"},
    {"weight", 0, OPTION_CHOICE, AT(weight), "WEIGHT",
     "weigh folded, flamegraph and speedscope stacks by running time (the default), by waiting, by "
     "both, or by calls",
     .choices = (const char *const[]){"running", "waiting", "time", "calls", NULL}},
    {"per-thread", 0, OPTION_FLAG, AT(per_thread),
     .help = "start folded and flamegraph stacks with their thread"},
    {"inline", 0, OPTION_FLAG, AT(inlined), .help = "give inlined functions frames of their own"},
    {"raw", 0, OPTION_FLAG, AT(raw), .help = "keep the probes' cost in the times, as timelines do"},
    {"slower-than", 0, OPTION_DURATION, AT(slower_than), "DURATION",
     .help = "make otlp traces only of the calls that took this long"},
    GROUP_ROW(struct settings, selection, selection_options),
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

static bool is_tables(const struct export_format *format)
{
    return !format->write_profile && !format->write_timeline;
}

static bool check_usage(const struct settings *settings, struct error *err)
{
    if (settings->format == NO_FORMAT) {
        SCOPED(free_pointer) char *choices = options_choices(&options[0]);
        return error_set(err, ERR_USAGE, "export needs --format with %s", choices);
    }
    const struct export_format *format = export_formats[settings->format];
    if ((settings->weight == WEIGHT_CALLS || settings->weight == WEIGHT_WAITING) &&
        !format->one_weight)
        return error_set(err, ERR_USAGE,
                         "--weight is for folded, flamegraph and speedscope; %s has both calls and "
                         "times",
                         format->name);
    if (settings->per_thread && format->threads == THREADS_MERGED)
        return error_set(err, ERR_USAGE,
                         "%s cannot keep threads apart; export one at a time with --thread",
                         format->name);
    if (settings->slower_than && strcmp(format->name, "otlp") != 0)
        return error_set(err, ERR_USAGE,
                         "--slower-than is for otlp; --min-time leaves out short calls");
    if (is_tables(format) && strcmp(settings->output, "-") == 0)
        return error_set(err, ERR_USAGE, "parquet is a folder of tables; name one with -o");
    if (format->binary && strcmp(settings->output, "-") == 0 && isatty(STDOUT_FILENO))
        return error_set(err, ERR_USAGE, "%s is a binary format; name a file with -o",
                         format->name);
    return true;
}

static bool open_output(struct output *out, const struct settings *settings, const char *recording,
                        struct error *err)
{
    static char buffer[WRITE_SIZE];
    const struct text_list *programs = &settings->input.executables;
    SCOPED(free_pointer) const char **inputs = xcalloc(programs->count + 1, sizeof *inputs);
    inputs[0] = strcmp(recording, "-") == 0 ? "/dev/stdin" : recording;
    for (size_t i = 0; i < programs->count; i++)
        inputs[i + 1] = programs->items[i];
    if (!output_open(out, settings->output, inputs, programs->count + 1, err))
        return false;
    setvbuf(out->file, buffer, _IOFBF, sizeof buffer);
    if (out->file == stdout && isatty(STDOUT_FILENO))
        terminal_show_progress(false);
    return true;
}

// Each recording keeps rows of its own, so they are read twice and never merged. One alone may be a
// pipe, and is read once.
static bool write_tables(const struct settings *settings, const struct export_options *wanted,
                         int count, char **operands, struct error *err)
{
    const struct profile_options profiles = {wanted->selection, .raw = wanted->raw,
                                             .inlined = wanted->inlined};
    SCOPED(input_files_free) struct input_files files = {0};
    SCOPED(tables_free) struct tables *tables = tables_new(settings->output, &profiles);
    input_files_find(&files, &settings->input, count, operands, err);
    bool several = files.all.count > 1;
    for (struct trace *trace; several && !err->kind && (trace = input_files_next(&files, err));
         trace_close(&trace))
        tables_survey(tables, trace, err);
    input_files_rewind(&files);
    for (struct trace *trace; !err->kind && (trace = input_files_next(&files, err));
         trace_close(&trace))
        if (tables_survey(tables, trace, err))
            tables_add(tables, trace, err);
    struct tables_outcome outcome;
    if (err->kind || !tables_commit(tables, &outcome, err))
        return false;
    print_message("Added %zu recording%s to %s.", outcome.added, plural(outcome.added),
                  settings->output);
    if (outcome.repeated)
        print_message("Left out %zu that it holds already.", outcome.repeated);
    if (outcome.incomplete)
        print_warning("something is missing from %zu of them; the table `recordings` says what",
                      outcome.incomplete);
    if (files.unreadable)
        print_warning("left out %zu that cannot be read: %s", files.unreadable,
                      files.first_failure.message);
    return true;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct export_options wanted = {.weight = (enum export_weight)settings->weight,
                                    .inlined = settings->inlined,
                                    .per_thread = settings->per_thread,
                                    .raw = settings->raw,
                                    .slower_than = settings->slower_than};
    if (!check_usage(settings, err) ||
        !selection_from_settings(&settings->selection, &wanted.selection, err))
        return STATUS_USAGE;
    const struct export_format *format = export_formats[settings->format];
    if (is_tables(format))
        return write_tables(settings, &wanted, count, operands, err) ? STATUS_OK : STATUS_FAILED;
    SCOPED(trace_close)
    struct trace *trace =
        format->write_timeline
            ? input_open_timeline(&settings->input, count, operands, err)
            : input_open_for(&settings->input, &wanted.selection, count, operands, err);
    SCOPED(export_free) struct export_job job = {.trace = trace, .options = wanted};
    SCOPED(output_discard) struct output out = {0};
    if (!trace || !export_prepare(&job, format, err) ||
        !open_output(&out, settings, count ? operands[0] : DEFAULT_RECORDING, err) ||
        !export_write(&job, out.file, err) || !output_commit(&out, err))
        return STATUS_FAILED;

    for (size_t i = 0; i < job.remarks.count; i++)
        print_message("%s", job.remarks.items[i]);
    notices_print(stderr, trace, job.profile);
    if (!job.has_calls)
        print_warning("no calls were selected, so the export is empty");
    return STATUS_OK;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a recording for Perfetto, pprof, speedscope and other tools",
    .usage = "--format FORMAT [OPTIONS] [FILE...] -o FILE",
    .description =
        "perfetto, chrome and xray are timelines: they hold every call, with times as "
        "measured, and "
        "need a recording made with --mode trace or --mode flight.\n\n"
        "pprof, callgrind, folded, flamegraph (SVG) and dot hold the call tree or "
        "graph, and take a "
        "recording of any mode. speedscope is a timeline where the recording has one.\n\n"
        "parquet adds the recordings to a folder of tables for SQL. otlp makes an OpenTelemetry "
        "trace of each call of --function, or of each trigger.",
    .examples = "# A timeline for ui.perfetto.dev\n"
                "fluoro export --format perfetto -o trace.pftrace\n"
                "# A flame graph of one function and its callees\n"
                "fluoro export --format flamegraph --function handle_request -o request.svg\n"
                "# A fleet's periods, for DuckDB or Spark\n"
                "fluoro export --format parquet recordings/ -o tables/\n"
                "# A call graph\n"
                "fluoro export --format dot | dot -Tsvg -o calls.svg\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.output = "-", .format = NO_FORMAT},
    .run = run,
};
