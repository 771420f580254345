#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/output.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/page/page.h"
#include "cli/text/profile_text.h"
#include "cli/usage/terminal.h"

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    const char *output, *before;
    struct text_list before_executables, folders;
    uint64_t max_calls;
    bool full, raw, inlined, with_source, no_open;
};

static const struct settings defaults = {.output = "fluoro.html", .max_calls = 1000000};

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"output", 'o', OPTION_FILE, AT(output), "FILE",
     .help = "write the page here (default: fluoro.html; - is standard output)"},
    {"no-open", 0, OPTION_FLAG, AT(no_open), .help = "do not open the page in a browser"},
    {"diff", 0, OPTION_FILE, AT(before), "BEFORE",
     .help = "add what diff finds since this recording, or folder of them"},
    RAW_ROW(AT(raw)),
    INLINE_ROW(AT(inlined)),
    {"with-source", 0, OPTION_FLAG, AT(with_source),
     .help = "put the source text of the costliest functions in the page"},
    {"source-dir", 0, OPTION_FILES, AT(folders), "FOLDER",
     .help = "look here for sources that have moved; repeatable"},
    {"max-calls", 0, OPTION_COUNT, AT(max_calls), "N",
     .help =
         "keep about N long calls whole on the timeline, and merge the rest (default: 1000000)"},
    {"full", 0, OPTION_FLAG, AT(full), .help = "merge nothing, however large the page gets"},
    GROUP_ROW(struct settings, selection, selection_options),
    GROUP_ROW(struct settings, input, input_options),
    {"exe-before", 0, OPTION_FILES, AT(before_executables), "PROGRAM",
     .help = "as --exe, for BEFORE, if another build made it"},
    {0},
};

// Adds a word to a command line, quoted for a shell where it needs to be.
static void add_word(char **line, const char *word)
{
    SCOPED(free_pointer) char *before = *line;
    SCOPED(free_pointer) char *quoted = shell_word(word);
    *line = xasprintf("%s%s%s", before, *before ? " " : "", quoted);
}

static void add_text(char **line, const char *option, const char *value)
{
    if (!value)
        return;
    add_word(line, option);
    add_word(line, value);
}

static void add_list(char **line, const char *option, const struct text_list *values)
{
    for (size_t i = 0; i < values->count; i++)
        add_text(line, option, values->items[i]);
}

static void add_number(char **line, const char *option, uint64_t value, const char *unit)
{
    SCOPED(free_pointer) char *text = xasprintf("%" PRIu64 "%s", value, unit);
    add_text(line, option, value ? text : NULL);
}

// All of a selection but its range.
static void add_filters(char **line, const struct selection_settings *selection)
{
    add_list(line, "--thread", &selection->threads);
    add_list(line, "--function", &selection->functions);
    add_number(line, "--depth", selection->depth, "");
    add_number(line, "--min-time", selection->min_time, "ns");
}

static char *describe_selection(const struct selection_settings *selection)
{
    char *line = xstrdup("");
    add_filters(&line, selection);
    add_number(&line, "--from", selection->from, "ns");
    add_number(&line, "--to", selection->to, "ns");
    return line;
}

static char *command_for_ranges(const struct settings *settings, const struct text_list *paths)
{
    char *line = xstrdup("fluoro view");
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        SCOPED(free_pointer)
        char *operand = xasprintf("%s%s", path[0] == '-' && path[1] ? "./" : "", path);
        add_word(&line, operand);
    }
    add_list(&line, "--label", &settings->input.labels);
    add_text(&line, "--since", settings->input.since);
    add_text(&line, "--until", settings->input.until);
    add_list(&line, "--exe", &settings->input.executables);
    add_filters(&line, &settings->selection);
    if (settings->raw)
        add_word(&line, "--raw");
    if (settings->inlined)
        add_word(&line, "--inline");
    return line;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

// A script has no terminal, and a server has no display.
static bool has_desktop_user(void)
{
    return (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) &&
           (isatty(STDOUT_FILENO) || isatty(STDERR_FILENO));
}

// The browser gets a session of its own and none of our streams, so nothing waits for it.
static void open_in_browser(const char *path)
{
    SCOPED(free_pointer) char *absolute = realpath(path, NULL);
    if (!absolute)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *words[] = {"xdg-open", absolute, NULL};
    int failure = posix_spawnp(NULL, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        print_message("cannot run xdg-open (%s); open %s in a browser", strerror(failure),
                      absolute);
}

static bool open_output(struct output *out, const struct settings *settings,
                        const struct text_list *paths, struct error *err)
{
    SCOPED(vector_free) VECTOR(const char *) inputs = {0};
    for (size_t i = 0; i < paths->count; i++)
        vector_push(&inputs, paths->items[i]);
    if (settings->before)
        vector_push(&inputs, settings->before);
    for (size_t i = 0; i < settings->input.executables.count; i++)
        vector_push(&inputs, settings->input.executables.items[i]);
    for (size_t i = 0; i < settings->before_executables.count; i++)
        vector_push(&inputs, settings->before_executables.items[i]);
    return output_open(out, settings->output, inputs.items, inputs.count, err);
}

static void print_outcome(const char *path, off_t size, const struct page_detail *detail)
{
    print_message("Wrote %s (%s).", path, format_size((uint64_t)size).text);
    if (detail->merged_calls)
        print_message("Its timeline merges %s calls that are shorter than %s; the page tells how "
                      "to see a range in full.",
                      format_count(detail->merged_calls).text,
                      format_duration(detail->threshold).text);
}

static bool write_page(const struct settings *settings, const struct text_list *paths,
                       struct page_options *page, struct error *err)
{
    SCOPED(output_discard) struct output out = {0};
    if (!open_output(&out, settings, paths, err))
        return false;
    SCOPED(free_pointer) char *selection_text = describe_selection(&settings->selection);
    SCOPED(free_pointer) char *command = command_for_ranges(settings, paths);
    page->selection_text = selection_text;
    page->command = command;
    struct page_detail detail;
    if (!page_write(out.file, page, &detail, err))
        return false;
    bool is_file = out.target != NULL;
    off_t size = ftello(out.file);
    if (!output_commit(&out, err))
        return false;

    if (page->diff)
        notices_print(NULL, page->diff->before->trace, NULL);
    notices_print(stderr, page->profile->trace, page->profile);
    if (!page->profile->node_count)
        print_warning("the page is empty: %s",
                      *selection_text ? "no call matches the selection" : "no call was recorded");
    if (is_file)
        print_outcome(settings->output, size, &detail);
    if (is_file && !settings->no_open && has_desktop_user())
        open_in_browser(settings->output);
    return true;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct diff_options options = {.profile = {.raw = settings->raw, .inlined = settings->inlined}};
    if (settings->folders.count && !settings->with_source)
        return error_set(
            err, ERR_USAGE,
            "--source-dir finds the text that --with-source puts in the page; add that");
    if (!selection_from_settings(&settings->selection, &options.profile.selection, err) ||
        !sources_check_folders(settings->folders.items, settings->folders.count, err))
        return STATUS_USAGE;
    const struct text_list paths = {.items = count ? (const char **)operands
                                                   : (const char *[]){DEFAULT_RECORDING},
                                    .count = (size_t)MAX(count, 1)};
    const struct input_settings earlier = {.executables = settings->before_executables.count
                                                              ? settings->before_executables
                                                              : settings->input.executables};
    SCOPED(input_side_free) struct input_side after = {0}, before = {0};
    SCOPED(diff_free) struct diff diff = {0};
    if (!input_files_find(&after.files, &settings->input, count, operands, err) ||
        !input_side_open(&after, DIFF_AFTER, true, &options, err) ||
        (settings->before && (!input_files_find(&before.files, &earlier, 1,
                                                (char *[]){(char *)settings->before, NULL}, err) ||
                              !input_side_open(&before, DIFF_BEFORE, false, &options, err) ||
                              !diff_build(&diff, before.profile, after.profile, &options, err))))
        return STATUS_FAILED;
    SCOPED(sources_free)
    struct sources sources = {.folders = settings->folders.items,
                              .folder_count = settings->folders.count};
    struct page_options page = {
        .profile = after.profile,
        .built_by = &options.profile,
        .diff = settings->before ? &diff : NULL,
        .sources = settings->with_source ? &sources : NULL,
        .max_calls = settings->full ? UINT64_MAX : settings->max_calls,
    };
    return write_page(settings, &paths, &page, err) ? STATUS_OK : STATUS_FAILED;
}

const struct command view_command = {
    .name = "view",
    .summary = "look at a recording in a browser",
    .usage = "[OPTIONS] [FILE...]",
    .description =
        "Writes one HTML file with a summary, a timeline, a flame graph, a table of functions and "
        "their time by line, and opens "
        "it when run from a terminal on a desktop. The page needs no network and no other file, so "
        "it can go with a bug report.\n\n"
        "Only recordings in trace and flight mode have a timeline. On a long one, short calls are "
        "merged into blocks; totals, long calls and each function's slowest calls stay exact.",
    .examples = "fluoro view\n"
                "# What changed between two recordings\n"
                "fluoro view after.data --diff before.data\n"
                "# Every call of ten milliseconds of a long trace\n"
                "fluoro view --from 1.5s --to 1.51s --full -o range.html",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &defaults,
    .run = run,
};
