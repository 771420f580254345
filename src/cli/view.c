#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/output.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/usage/terminal.h"
#include "export/page/page.h"

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    const char *output, *before;
    struct text_list before_executables;
    uint64_t max_calls;
    bool full, raw, no_open;
};

static const struct settings defaults = {.output = "fluoro.html", .max_calls = 1000000};

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"output", 'o', OPTION_FILE, AT(output), "FILE",
     .help = "write the page here (default: fluoro.html; - is standard output)"},
    {"no-open", 0, OPTION_FLAG, AT(no_open), .help = "do not open the page in a browser"},
    {"diff", 0, OPTION_FILE, AT(before), "BEFORE",
     .help = "add a flame graph of the change since this recording"},
    {"raw", 0, OPTION_FLAG, AT(raw), .help = "show times as measured, with the probes' cost"},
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
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    bool quoted = !*word || word[strspn(word, plain)];
    size_t used = strlen(*line);
    *line = xrealloc(*line, used + strlen(word) * strlen("'\\''") + sizeof " ''", 1);
    char *end = stpcpy(stpcpy(*line + used, used ? " " : ""), quoted ? "'" : "");
    for (; *word; word++)
        end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
    stpcpy(end, quoted ? "'" : "");
}

static void add_list(char **line, const char *option, const struct text_list *values)
{
    for (size_t i = 0; i < values->count; i++) {
        add_word(line, option);
        add_word(line, values->items[i]);
    }
}

static void add_number(char **line, const char *option, uint64_t value, const char *unit)
{
    if (!value)
        return;
    SCOPED(free_pointer) char *text = xasprintf("%" PRIu64 "%s", value, unit);
    add_word(line, option);
    add_word(line, text);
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

static char *command_for_ranges(const struct settings *settings, const char *path)
{
    char *line = xstrdup("fluoro view");
    SCOPED(free_pointer)
    char *operand = xasprintf("%s%s", path[0] == '-' && path[1] ? "./" : "", path);
    add_word(&line, operand);
    add_list(&line, "--exe", &settings->input.executables);
    add_filters(&line, &settings->selection);
    if (settings->raw)
        add_word(&line, "--raw");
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

static bool open_output(struct output *out, const struct settings *settings, const char *path,
                        struct error *err)
{
    VECTOR(const char *) inputs = {0};
    vector_push(&inputs, path);
    if (settings->before)
        vector_push(&inputs, settings->before);
    for (size_t i = 0; i < settings->input.executables.count; i++)
        vector_push(&inputs, settings->input.executables.items[i]);
    for (size_t i = 0; i < settings->before_executables.count; i++)
        vector_push(&inputs, settings->before_executables.items[i]);
    bool opened = output_open(out, settings->output, inputs.items, inputs.count, err);
    free((void *)inputs.items);
    return opened;
}

static struct trace *open_before(const struct settings *settings, struct error *err)
{
    struct input_settings input = settings->input;
    if (settings->before_executables.count)
        input.executables = settings->before_executables;
    return input_open(&input, 1, (char *[]){(char *)settings->before, NULL}, err);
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

static bool write_page(const struct settings *settings, const char *path, struct page_options *page,
                       struct error *err)
{
    SCOPED(output_discard) struct output out = {0};
    if (!open_output(&out, settings, path, err))
        return false;
    SCOPED(free_pointer) char *selection_text = describe_selection(&settings->selection);
    SCOPED(free_pointer) char *command = command_for_ranges(settings, path);
    page->selection_text = selection_text;
    page->command = command;
    struct page_detail detail;
    if (!page_write(out.file, page, &detail, err))
        return false;
    bool is_file = out.target != NULL;
    off_t size = ftello(out.file);
    if (!output_commit(&out, err))
        return false;

    if (page->before)
        notices_print(NULL, page->before->trace, NULL);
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
    struct profile_options wanted = {.raw = settings->raw};
    if (!selection_from_settings(&settings->selection, &wanted.selection, err))
        return STATUS_USAGE;
    SCOPED(trace_close) struct trace *trace = input_open(&settings->input, count, operands, err);
    if (!trace)
        return STATUS_FAILED;
    SCOPED(trace_close) struct trace *earlier = NULL;
    if (settings->before && !(earlier = open_before(settings, err)))
        return STATUS_FAILED;

    SCOPED(profile_free) struct profile *profile = profile_build(trace, &wanted, err);
    if (!profile)
        return STATUS_FAILED;
    SCOPED(profile_free) struct profile *before = NULL;
    if (earlier && !(before = profile_build(earlier, &wanted, err)))
        return STATUS_FAILED;
    struct page_options page = {
        .profile = profile,
        .before = before,
        .selection = &wanted.selection,
        .max_calls = settings->full ? UINT64_MAX : settings->max_calls,
    };
    const char *path = count ? operands[0] : DEFAULT_RECORDING;
    return write_page(settings, path, &page, err) ? STATUS_OK : STATUS_FAILED;
}

const struct command view_command = {
    .name = "view",
    .summary = "look at a recording in a browser",
    .usage = "[OPTIONS] [FILE]",
    .description =
        "Writes one HTML file with a timeline, a flame graph and a table of functions, and opens "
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
