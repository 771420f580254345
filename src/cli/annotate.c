// fluoro annotate: a function's source, with the time of each line.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/profile/annotation.h"
#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/profile_text.h"
#include "cli/text/sources.h"
#include "symbols/names.h"

enum { CONTEXT_LINES = 3, LONGEST_QUIET_STRETCH = 20, INLINED_NAME_WIDTH = 48 };

struct settings {
    struct input_settings input;
    struct text_list folders, threads;
    uint64_t from, to;
    int format;
};

struct listing {
    const struct profile *profile;
    const struct annotation *annotation;
    struct sources sources;
    struct marks marks;
    struct table table;
    uint64_t whole; // the self time of the function at hand
};

static void add_quiet_row(struct listing *listing, const char *number, const char *text)
{
    for (size_t i = 0; i + 2 < listing->table.columns.count; i++)
        table_text(&listing->table, "");
    table_text(&listing->table, number);
    table_style(&listing->table, STYLE_DIM);
    table_text(&listing->table, text);
}

// Adds the lines from `first` up to but not including `end`, which have no samples.
static void add_quiet_lines(struct listing *listing, const struct source *source, size_t first,
                            size_t end)
{
    end = MIN(end, source->lines.count + 1);
    for (size_t number = first; number < end; number++) {
        if (end - first > LONGEST_QUIET_STRETCH && number == first + CONTEXT_LINES) {
            add_quiet_row(listing, "...", "");
            number = end - CONTEXT_LINES;
        }
        add_quiet_row(listing, format_digits(number).text, source_line(source, number));
    }
}

static void add_line(struct listing *listing, const struct annotated_line *line, bool in_place)
{
    struct table *table = &listing->table;
    if (line->all_samples) {
        table_text(table, format_share((double)line->all_self, (double)listing->whole).text);
        table_self_time(table, line->all_self, line->all_samples < FEW_SAMPLES, &listing->marks);
    } else {
        table_text(table, "");
        table_text(table, "");
    }
    table_text(table, line->all_callees ? format_duration(line->all_callees).text : "");
    table_text(table, in_place ? format_digits(line->line).text : "");
    const char *text =
        line->file ? source_line(sources_get(&listing->sources, line->file), line->line) : "";
    if (in_place) {
        table_text(table, text);
        return;
    }
    SCOPED(free_pointer)
    char *name = name_bare(listing->profile->trace->functions[line->function].name);
    SCOPED(free_pointer) char *brief = name_shorten(name, INLINED_NAME_WIDTH);
    SCOPED(free_pointer)
    char *place = line->file && line->line ? xasprintf("%s:%u", path_base(line->file), line->line)
                                           : xstrdup("no line");
    table_format(table, "%*s> %s (%s)%s%s", 2 * (int)line->depth + 2, "", brief, place,
                 *text ? "  " : "", text + strspn(text, " "));
    table_style(table, STYLE_DIM);
}

// Where the function's text ends: at a closing brace that is indented as its first line is.
static size_t find_end(const struct source *source, size_t first, size_t last_sampled)
{
    size_t indent = strspn(source_line(source, first), " ");
    for (size_t number = last_sampled; number <= source->lines.count; number++) {
        const char *text = source_line(source, number);
        size_t spaces = strspn(text, " ");
        if ((spaces <= indent && text[spaces] == '}') || (number == first && strchr(text, '}')))
            return number + 1;
    }
    return last_sampled + 1 + CONTEXT_LINES;
}

static void print_heading(const struct listing *listing, const struct trace_function *function,
                          uint64_t samples)
{
    SCOPED(free_pointer) char *name = text_escape(function->name);
    SCOPED(free_pointer) char *file = text_escape(function->file ? function->file : "no source");
    printf("\n%s%s%s%s, %s\n%s self, %s of the running time, from %s sample%s\n",
           terminal_style(stdout, STYLE_BOLD), name, terminal_style(stdout, STYLE_PLAIN),
           function_is_inlined(function) ? " [inlined]" : "", file,
           format_duration(listing->whole).text,
           format_share((double)listing->whole, (double)profile_weight(listing->profile)).text,
           format_count(samples).text, plural(samples));
}

// Prints the function whose lines begin at `first`, and returns where the next one's do.
static size_t print_function(struct listing *listing, size_t first)
{
    const struct annotated_line *lines = listing->annotation->lines.items;
    const struct trace_function *function =
        &listing->profile->trace->functions[lines[first].function];
    size_t end = first;
    uint64_t samples = listing->whole = 0;
    for (; end < listing->annotation->lines.count &&
           (lines[end].depth || lines[end].function == lines[first].function);
         end++) {
        accumulate(&listing->whole, lines[end].self);
        accumulate(&samples, lines[end].samples);
    }
    static const char *const titles[] = {"Share", "Self", "Callees", "Line"};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_column(&listing->table, titles[i], ALIGN_RIGHT);
    table_column(&listing->table, "Source", ALIGN_LEFT);

    const struct source *source =
        function->file ? sources_get(&listing->sources, function->file) : NULL;
    size_t next = MAX(function->line, 1U);
    for (size_t i = first; i < end; i++) {
        const struct annotated_line *line = &lines[i];
        bool in_place = !line->depth && source && line->file && line->line &&
                        strcmp(line->file, function->file) == 0;
        if (in_place) {
            add_quiet_lines(listing, source, next, line->line);
            next = MAX(next, (size_t)line->line + 1);
        }
        add_line(listing, line, in_place);
    }
    if (source)
        add_quiet_lines(listing, source, next, find_end(source, function->line, next - 1));
    print_heading(listing, function, samples);
    table_print(&listing->table, stdout);
    table_free(&listing->table);
    return end;
}

static void warn_of_sources(const struct listing *listing)
{
    const struct sources *sources = &listing->sources;
    time_t recorded = (time_t)(listing->profile->trace->started_unix_ns / 1000000000);
    if (!sources->all.count)
        print_warning("the recording has no lines for it; build with -g");
    for (size_t i = 0; i < sources->all.count; i++) {
        const struct source *source = sources->all.items[i];
        if (!source->path)
            print_warning("cannot read %s; --source-dir names the folder that it has moved to",
                          source->recorded);
        else if (recorded && source->changed > recorded)
            print_warning("%s is newer than the recording, so its lines may have moved",
                          source->path);
    }
}

static void print_text(const struct settings *settings, const struct profile *profile,
                       const struct annotation *annotation)
{
    struct listing listing = {
        profile, annotation,
        .sources = {.folders = settings->folders.items, .folder_count = settings->folders.count}};
    print_headline(stdout, profile);
    putchar('\n');
    for (size_t at = 0; at < annotation->lines.count;)
        at = print_function(&listing, at);
    print_marks_key(stdout, &listing.marks);
    if (annotation->lines.count)
        warn_of_sources(&listing);
    else
        puts("\nNo sample was taken in it. Record for longer, or with a higher --sample-rate.");
    sources_free(&listing.sources);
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
    for (size_t i = 0; i < settings->folders.count; i++) {
        struct stat status;
        if (stat(settings->folders.items[i], &status) != 0 || !S_ISDIR(status.st_mode))
            return error_set(err, ERR_USAGE, "--source-dir %s is not a folder",
                             settings->folders.items[i]);
    }
    return true;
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
        return error_set(err, ERR_DATA,
                         "lines come from samples, and %s has none; record in profile mode with "
                         "no --sample-rate, where `fluoro doctor` finds perf events allowed",
                         trace->path);
    SCOPED(free_pointer)
    bool *wanted = match_functions(trace, (const char *const *)operands, 1, err);
    SCOPED(profile_free)
    struct profile *profile = wanted ? profile_build(trace, &options, err) : NULL;
    SCOPED(annotation_free) struct annotation annotation = {0};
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
    {0},
};

const struct command annotate_command = {
    .name = "annotate",
    .summary = "show a function's source, with the time of each line",
    .usage = "[OPTIONS] FUNCTION [FILE]",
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
