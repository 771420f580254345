// fluoro annotate: a function's source, with the time of each line.

#include "base/text.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/profile_text.h"
#include "cli/text/source_listing.h"

struct settings {
    struct input_settings input;
    struct text_list folders, threads;
    uint64_t from, to;
    int format;
};

static void add_row(struct table *table, const struct source_listing *listing,
                    const struct listing_row *row, struct marks *marks)
{
    const struct annotated_line *line = row->line;
    if (line && line->all_samples) {
        table_text(table, format_share((double)line->all_self, (double)listing->self).text);
        table_self_time(table, line->all_self, line->all_samples < FEW_SAMPLES, marks);
    } else {
        table_text(table, "");
        table_text(table, "");
    }
    table_text(table, line && line->all_callees ? format_duration(line->all_callees).text : "");
    table_text(table, row->number ? format_digits(row->number).text : line ? "" : "...");
    if (!line)
        table_style(table, STYLE_DIM);
    if (!line || !row->inlined) {
        table_text(table, row->text);
        return;
    }
    table_format(table, "%*s> %s%s%s", 2 * (int)line->depth + 2, "", row->inlined,
                 *row->text ? "  " : "", row->text);
    table_style(table, STYLE_DIM);
}

static void print_listing(const struct profile *profile, const struct source_listing *listing,
                          struct marks *marks)
{
    static const char *const titles[] = {"Share", "Self", "Callees", "Line"};
    const struct trace_function *function = &profile->trace->functions[listing->function];
    SCOPED(free_pointer) char *name = text_escape(function->name);
    SCOPED(free_pointer) char *file = text_escape(function->file ? function->file : "no source");
    printf("\n%s%s%s%s, %s\n%s self, %s of the running time, from %s sample%s\n",
           terminal_style(stdout, STYLE_BOLD), name, terminal_style(stdout, STYLE_PLAIN),
           function_is_inlined(function) ? " [inlined]" : "", file,
           format_duration(listing->self).text,
           format_share((double)listing->self, (double)profile_weight(profile)).text,
           format_count(listing->samples).text, plural(listing->samples));
    SCOPED(table_free) struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_column(&table, titles[i], ALIGN_RIGHT);
    table_column(&table, "Source", ALIGN_LEFT);
    for (size_t i = 0; i < listing->rows.count; i++)
        add_row(&table, listing, &listing->rows.items[i], marks);
    table_print(&table, stdout);
}

static void print_text(const struct settings *settings, const struct profile *profile,
                       const struct annotation *annotation)
{
    SCOPED(sources_free)
    struct sources sources = {.folders = settings->folders.items,
                              .folder_count = settings->folders.count};
    struct marks marks = {0};
    print_headline(stdout, profile);
    putchar('\n');
    for (size_t at = 0; at < annotation->lines.count;) {
        SCOPED(source_listing_free) struct source_listing listing = {0};
        at = source_listing_make(&listing, profile->trace, annotation, at, &sources);
        print_listing(profile, &listing, &marks);
    }
    print_marks_key(stdout, &marks);
    if (!annotation->lines.count)
        puts("\nNo sample was taken in it. Record for longer, or with a higher --sample-rate.");
    else if (!sources.all.count)
        print_warning("the recording has no lines for it; build with -g");
    SCOPED(vector_free_each)
    struct notices doubts = source_listing_doubts(profile->trace, &sources);
    for (size_t i = 0; i < doubts.count; i++)
        print_warning("%s", doubts.items[i]);
}

static void write_line(struct sheet *sheet, const struct trace *trace, size_t id,
                       const struct annotated_line *line)
{
    sheet_number(sheet, "id", true, id);
    sheet_number(sheet, "inlined_at", line->parent != TRACE_NONE, line->parent);
    sheet_text(sheet, "file", line->file);
    sheet_number(sheet, "line", line->line, line->line);
    sheet_text(sheet, "function",
               line->function == TRACE_NONE ? NULL : trace->functions[line->function].name);
    sheet_number(sheet, "self_ns", true, line->self);
    sheet_number(sheet, "samples", true, line->samples);
    sheet_number(sheet, "callees_ns", true, line->callees);
    sheet_end_row(sheet);
}

static void write_sheet(enum output_format format, const struct profile *profile,
                        const struct annotation *annotation)
{
    struct sheet sheet;
    sheet_begin(&sheet, format, "lines");
    write_line(&sheet, profile->trace, 0, &(struct annotated_line){.function = TRACE_NONE});
    for (size_t i = 0; i < annotation->lines.count; i++)
        write_line(&sheet, profile->trace, i, &annotation->lines.items[i]);
    sheet_end(&sheet);
    sheet_finish(&sheet, profile);
}

static bool check_usage(const struct settings *settings, int count, struct error *err)
{
    if (!count)
        return error_set(err, ERR_USAGE,
                         "annotate which function? Name one, as in `fluoro annotate main`");
    return sources_check_folders(settings->folders.items, settings->folders.count, err);
}

static const char *why_no_samples(const struct trace *trace)
{
    for (size_t i = 0; i < trace->warning_count; i++)
        if (trace->omissions[i].what &&
            strncmp(trace->omissions[i].what, "samples", strlen("samples")) == 0)
            return trace->omissions[i].why;
    return "`fluoro record` takes them, except in count mode and with --sample-rate off";
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct selection_settings part = {settings->threads, .from = settings->from,
                                      .to = settings->to};
    struct profile_options options = {0};
    if (!check_usage(settings, count, err) ||
        !selection_from_settings(&part, &options.selection, err))
        return STATUS_USAGE;
    SCOPED(trace_close)
    struct trace *trace = input_open(&settings->input, count - 1, operands + 1, err);
    if (!trace)
        return STATUS_FAILED;
    if (!trace->sampling.period)
        return error_set(err, ERR_DATA, "lines come from samples, and %s has none: %s", trace->path,
                         why_no_samples(trace));
    SCOPED(free_pointer)
    bool *wanted = match_functions(trace, (const char *const *)operands, 1, err);
    SCOPED(profile_free)
    struct profile *profile = wanted ? profile_build(trace, &options, err) : NULL;
    SCOPED(vector_free) struct annotation annotation = {0};
    if (!profile || !annotation_build(&annotation, profile, &options.selection, wanted, err))
        return STATUS_FAILED;
    if (settings->format == FORMAT_TEXT)
        print_text(settings, profile, &annotation);
    else
        write_sheet(settings->format, profile, &annotation);
    notices_print(notices_stream(settings->format), trace, profile);
    return STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"source-dir", 0, OPTION_FILES, AT(folders), "FOLDER",
     .help = "look here for sources that have moved; repeatable"},
    {"thread", 0, OPTION_LIST, AT(threads), "TID|GLOB", .help = "only these threads; repeatable"},
    {"from", 0, OPTION_DURATION, AT(from), "TIME", .help = "start this far into a timeline"},
    {"to", 0, OPTION_DURATION, AT(to), "TIME", .help = "end this far into a timeline"},
    FORMAT_ROW(AT(format)),
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command annotate_command = {
    .name = "annotate",
    .summary = "show a function's source, with the time of each line",
    .usage = "[OPTIONS] FUNCTION [FILE...]",
    .description =
        "Shows where the running time of a function went, by the samples in a recording (default: "
        "fluoro.data). The function may be one that was inlined, or one with no sleds.\n\n"
        "Self is the time of a line's own code. Code that was inlined there is part of it, and is "
        "listed beneath. Callees is the time in the calls that the line made.",
    .examples = "fluoro annotate parse\n"
                "# A recording from another machine\n"
                "fluoro annotate --source-dir ~/src/app 'Lexer::*' app.data\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.format = FORMAT_TEXT},
    .run = run,
};
