// fluoro diff: what changed between two recordings, or two sets of them.
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/compare/diff.h"
#include "base/text.h"
#include "cli/input.h"
#include "cli/text/diff_output.h"
#include "cli/text/profile_text.h"

struct settings {
    struct input_settings input;
    struct text_list after_executables, choices[DIFF_SIDES];
    struct selection_settings selection;
    struct diff_layout layout;
    const char *per;
    double fail_above; // negative until given
    int format;
    bool keep_drift, raw;
};

struct side {
    struct input_settings settings;
    struct pool strings;
    struct input_side input;
};

static void side_free(struct side *side)
{
    input_side_free(&side->input);
    free((void *)side->settings.labels.items);
    pool_free(&side->strings);
}

// Narrows the choice of recordings by what --before or --after says.
static bool choose(struct side *side, const char *choice, struct error *err)
{
    const char *dots = strstr(choice, "..");
    if (strchr(choice, '=')) {
        vector_push(&side->settings.labels, choice);
        return true;
    }
    if (!dots)
        return error_set(err, ERR_USAGE,
                         "--before and --after take a label or a span of time, such as build=41 or "
                         "13:00..14:00, and '%s' is neither",
                         choice);
    if (dots > choice)
        side->settings.since = pool_text(&side->strings, choice, (size_t)(dots - choice));
    if (dots[2])
        side->settings.until = dots + 2;
    return true;
}

static bool side_open(struct side *side, enum diff_side which, const struct settings *settings,
                      int count, char **operands, struct diff_options *options, struct error *err)
{
    side->settings = settings->input;
    side->settings.labels = (struct text_list){0};
    for (size_t i = 0; i < settings->input.labels.count; i++)
        vector_push(&side->settings.labels, settings->input.labels.items[i]);
    for (size_t i = 0; i < settings->choices[which].count; i++)
        if (!choose(side, settings->choices[which].items[i], err))
            return false;
    if (which == DIFF_AFTER && settings->after_executables.count)
        side->settings.executables = settings->after_executables;
    if (!input_files_find(&side->input.files, &side->settings, count, operands, err) ||
        !input_side_open(&side->input, which, false, options, err))
        return false;
    return settings->fail_above < 0 || side->input.profile->node_count ||
           error_set(err, ERR_DATA, "%s holds no calls, so --fail-above has nothing to judge",
                     side->input.trace->path);
}

static void print_notices(const struct diff *diff, enum output_format format)
{
    const struct profile *profiles[DIFF_SIDES] = {diff->before, diff->after};
    const char *gap = "\n";
    for (int side = 0; side < DIFF_SIDES; side++) {
        const struct trace *trace = profiles[side]->trace;
        SCOPED(vector_free_each) struct notices notices = notices_collect(trace, profiles[side]);
        for (size_t i = 0; i < notices.count; i++, gap = "") {
            SCOPED(free_pointer) char *line = text_escape(notices.items[i]);
            if (format == FORMAT_TEXT)
                printf("%s%s %s\n", gap, side == DIFF_BEFORE ? "Before:" : "After: ", line);
            else if (format == FORMAT_CSV)
                print_message("%s: %s", trace->path, line);
        }
        for (size_t i = 0; i < trace->warning_count; i++)
            print_warning("%s: %s", diff_side_name(side), trace->warnings[i]);
    }
}

static void warn_of_differences(const struct diff *diff, enum trace_mode before_mode,
                                enum trace_mode after_mode)
{
    const struct trace *before = diff->before->trace, *after = diff->after->trace;
    if (diff->before->has_times != diff->after->has_times)
        print_warning("%s was recorded in count mode, so only calls are compared",
                      (diff->before->has_times ? after : before)->path);
    else if (before_mode != after_mode)
        print_warning("the modes differ, %s before and %s after, and so does what the probes cost; "
                      "record both alike",
                      mode_name(before_mode), mode_name(after_mode));
    else if (diff->has_times && strcmp(before->options, after->options) != 0)
        print_warning("the options of record differ, '%s' before and '%s' after, which can change "
                      "times; record both alike",
                      before->options, after->options);
    if (diff->has_times && diff->before->has_waits != diff->after->has_waits)
        print_warning("%s has no context switches, so the times of both include waiting",
                      (diff->before->has_waits ? after : before)->path);
}

// The sentence that says what trips --fail-above, or NULL. The caller frees it.
static char *find_failure(const struct diff *diff, double percent)
{
    const struct diff_row *row = diff->rows, *end = row + diff->row_count;
    while (row < end && !(row->before && diff_exceeds(&row->amount, percent)))
        row++;
    if (percent < 0 || (row == end && !diff_exceeds(&diff->whole, percent)))
        return NULL;
    SCOPED(free_pointer)
    char *name = row < end ? diff_row_name(diff, row) : xstrdup("the whole program");
    const struct diff_change *amount = row < end ? &row->amount : &diff->whole;
    SCOPED(free_pointer)
    char *growth = isfinite(amount->growth) ? xasprintf("by %.1f%%", 100 * amount->growth)
                                            : xstrdup("from nothing");
    return xasprintf("the %s of %s grew %s, which is above %g%%",
                     diff->has_times ? "time" : "calls", name, growth, percent);
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    bool chosen = settings->choices[DIFF_BEFORE].count || settings->choices[DIFF_AFTER].count;
    if (chosen ? !settings->choices[DIFF_BEFORE].count || !settings->choices[DIFF_AFTER].count
               : count != DIFF_SIDES)
        return error_set(err, ERR_USAGE,
                         "diff takes two recordings or folders, as in 'fluoro diff BEFORE AFTER', "
                         "or else both --before and --after to choose among many");
    struct diff_options options = {.profile.raw = settings->raw,
                                   .per = settings->per,
                                   .threshold = fmax(settings->fail_above, 0)};
    SCOPED(side_free) struct side before = {0}, after = {0};
    SCOPED(diff_free) struct diff diff = {0};
    if (!selection_from_settings(&settings->selection, &options.profile.selection, err) ||
        !side_open(&before, DIFF_BEFORE, settings, chosen ? count : 1, operands, &options, err) ||
        !side_open(&after, DIFF_AFTER, settings, chosen ? count : 1, operands + !chosen, &options,
                   err) ||
        !diff_build(&diff, before.input.profile, after.input.profile, &options, err))
        return STATUS_FAILED;
    SCOPED(free_pointer) char *failure = find_failure(&diff, settings->fail_above);
    if (failure)
        signal(SIGPIPE, SIG_IGN); // the status must survive `| head`

    if (settings->format == FORMAT_TEXT)
        diff_print_text(&diff, &settings->layout);
    else
        diff_write_sheet(&diff, settings->format, &settings->layout, failure);
    print_notices(&diff, settings->format);
    warn_of_differences(&diff, before.input.files.mode, after.input.files.mode);
    if (failure)
        print_message("%s", failure);
    return failure ? STATUS_REGRESSED : STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"fail-above", 0, OPTION_PERCENT, AT(fail_above), "PERCENT",
     .help = "exit with status 3 if a function or the whole program grew by more than this"},
    {"before", 0, OPTION_LIST, AT(choices[DIFF_BEFORE]), "CHOICE",
     .help = "the first side is the recordings with this KEY=VALUE, or in this SINCE..UNTIL; "
             "repeatable"},
    {"after", 0, OPTION_LIST, AT(choices[DIFF_AFTER]), "CHOICE",
     .help = "the same for the second side"},
    {"per", 0, OPTION_TEXT, AT(per), "FUNCTION",
     .help = "compare for equal numbers of calls of this function"},
    {"all", 'a', OPTION_FLAG, AT(layout.all), .help = "show unchanged functions in text too"},
    {"limit", 'n', OPTION_COUNT, AT(layout.limit), "N", .help = "show the first N rows"},
    {"keep-drift", 0, OPTION_FLAG, AT(keep_drift),
     .help = "has no effect: a change that most functions share always counts"},
    GROUP_ROW(struct settings, selection, selection_options),
    RAW_ROW(AT(raw)),
    FULL_NAMES_ROW(AT(layout.full_names)),
    FORMAT_ROW(AT(format)),
    GROUP_ROW(struct settings, input, input_options),
    {"exe-after", 0, OPTION_FILES, AT(after_executables), "PROGRAM",
     .help = "as --exe, for AFTER where that is of another build"},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "compare two recordings, and tell changes from noise",
    .usage = "[OPTIONS] BEFORE AFTER\n"
             "[OPTIONS] --before CHOICE --after CHOICE FILE...",
    .description =
        "Gives a verdict on the whole program's running time, then on each function's own. With "
        "several runs of a side (record --runs, or a folder), a change is judged against the "
        "spread "
        "between runs. With one of each, it must pass 10%, or a lower --fail-above. Periods of "
        "record --every count as runs, and are compared for equal work.\n\n"
        "Recordings in count mode are compared by calls.",
    .examples = "fluoro diff before.data after.data\n"
                "# In CI, with five runs in each: fail if anything became 10% slower\n"
                "fluoro diff --fail-above 10% main.data branch.data\n"
                "# This release against the last, from a fleet's periods\n"
                "fluoro diff --before build=41 --after build=42 recordings/\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.fail_above = -1},
    .run = run,
};
