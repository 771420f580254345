// fluoro merge: many recordings into one profile.
#include <stdlib.h>

#include "analysis/compare/merge.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/usage/terminal.h"
#include "trace/destination.h"

struct settings {
    struct input_settings input;
    const char *output;
    bool counts;
};

static bool add_file(struct merge *merge, const struct settings *settings, char *path,
                     struct error *err)
{
    SCOPED(trace_close) struct trace *trace = input_open(&settings->input, 1, &path, err);
    if (!trace || !merge_add(merge, trace, err))
        return false;
    SCOPED(notices_free) struct notices notices = notices_collect(trace, NULL);
    for (size_t i = 0; i < notices.count; i++)
        print_message("%s: %s", trace->path, notices.items[i]);
    for (size_t i = 0; i < trace->warning_count; i++)
        print_warning("%s: %s", trace->path, trace->warnings[i]);
    return true;
}

static bool open_output(struct output *out, const struct settings *settings, int count,
                        char **operands, struct error *err)
{
    if (!count || !settings->output)
        return error_set(err, ERR_USAGE, "merge needs %s: fluoro merge FILE... -o FILE",
                         count ? "an output file" : "recordings");
    struct text_list inputs = {0};
    for (int i = 0; i < count; i++)
        vector_push(&inputs, operands[i]);
    for (size_t i = 0; i < settings->input.executables.count; i++)
        vector_push(&inputs, settings->input.executables.items[i]);
    bool ok = destination_begin(out, settings->output, inputs.items, inputs.count, err);
    free((void *)inputs.items);
    if (ok && terminal_width(out->file))
        return error_set(err, ERR_USAGE,
                         "a recording is not text; give -o a file, and not the terminal");
    return ok;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    SCOPED(output_discard) struct output out = {0};
    SCOPED(merge_free) struct merge *merge = merge_new(settings->counts);
    SCOPED(free_pointer) char *news = NULL;
    bool ok = open_output(&out, settings, count, operands, err);
    for (int i = 0; ok && i < count; i++)
        ok = add_file(merge, settings, operands[i], err);
    if (!ok || !merge_write(merge, fileno(out.file), out.path, err) ||
        !destination_commit(&out, &news, err))
        return STATUS_FAILED;
    if (news)
        print_message("%s", news);
    print_message("Merged %d recording%s into %s.", count, plural((uint64_t)count), out.path);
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
                   "functions matched as diff matches them. Timelines and waiting times are not "
                   "kept. Merging merged files gives the same numbers as merging their parts.",
    .examples = "fluoro merge host-*.data -o fleet.data\n"
                "fluoro report fleet.data\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
