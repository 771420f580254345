// fluoro merge: many recordings into one profile.

#include "base/units.h"
#include "cli/input.h"
#include "cli/usage/terminal.h"
#include "trace/destination.h"

struct settings {
    struct input_settings input;
    const char *output;
    bool counts;
};

static bool open_output(struct output *out, const struct settings *settings,
                        const struct input_files *files, struct error *err)
{
    SCOPED(vector_free) struct text_list inputs = {0};
    for (size_t i = 0; i < files->all.count; i++)
        vector_push(&inputs, files->all.items[i].path);
    for (size_t i = 0; i < settings->input.executables.count; i++)
        vector_push(&inputs, settings->input.executables.items[i]);
    bool ok = destination_begin(out, settings->output, inputs.items, inputs.count, err);
    if (ok && terminal_width(out->file))
        return error_set(err, ERR_USAGE,
                         "a recording is not text; give -o a file, and not the terminal");
    return ok;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    if (!count || !settings->output)
        return error_set(err, ERR_USAGE, "merge needs %s: fluoro merge FILE... -o FILE",
                         count ? "an output file" : "recordings");
    SCOPED(input_files_free) struct input_files files = {0};
    SCOPED(output_discard) struct output out = {0};
    if (!input_files_find(&files, &settings->input, count, operands, err) ||
        !open_output(&out, settings, &files, err))
        return STATUS_FAILED;
    SCOPED(merge_free)
    struct merge *merge = merge_new(settings->counts ? MERGE_COUNTS : MERGE_PROFILE, false,
                                    fileno(out.file), out.path);
    SCOPED(free_pointer) char *news = NULL;
    if (!input_files_merge(&files, merge, err) || !destination_commit(&out, &news, err))
        return STATUS_FAILED;
    SCOPED(vector_free_each) struct notices gaps = merge_gaps(merge);
    for (size_t i = 0; i < gaps.count; i++)
        print_warning("%s", gaps.items[i]);
    if (news)
        print_message("%s", news);
    print_message("Merged %zu recording%s into %s.", files.chosen, plural(files.chosen), out.path);
    return STATUS_OK;
}

static const struct option options[] = {
    {"output", 'o', OPTION_FILE, offsetof(struct settings, output), "FILE",
     .help = "where to write the profile; - is standard output"},
    {"counts", 0, OPTION_FLAG, offsetof(struct settings, counts),
     .help = "keep calls and no times, so that count recordings merge with timed ones"},
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command merge_command = {
    .name = "merge",
    .summary = "add up recordings of many runs, builds or hosts",
    .usage = "[OPTIONS] FILE... -o FILE",
    .description = "Adds up calls, times, latency histograms and losses into one profile, with "
                   "functions matched as diff matches them. Samples and waiting times are kept, "
                   "and timelines are not. A folder stands for its recordings. Merging merged "
                   "files gives the same numbers as merging their parts.",
    .examples = "fluoro merge host-*.data -o fleet.data\n"
                "fluoro report fleet.data\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
