#include "cli/input.h"

#include "analysis/profile/ending.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/usage/terminal.h"

const char *const formats_text_json[] = {"text", "json", NULL};
const char *const formats_text_json_csv[] = {"text", "json", "csv", NULL};

#define AT(field) offsetof(struct selection_settings, field)
const struct option selection_options[] = {
    {"thread", 0, OPTION_LIST, AT(threads), "THREAD",
     .help = "only this thread, by id or by a glob on its name; repeatable"},
    {"function", 0, OPTION_LIST, AT(functions), "GLOB",
     .help = "only calls of this function, with all that they call; repeatable"},
    {"from", 0, OPTION_DURATION, AT(from), "TIME",
     .help = "start this long after the recording began, such as 1.5s"},
    {"to", 0, OPTION_DURATION, AT(to), "TIME", .help = "stop this long after the recording began"},
    {"depth", 0, OPTION_COUNT, AT(depth), "N", .help = "only the outermost N levels of calls"},
    {"min-time", 0, OPTION_DURATION, AT(min_time), "DURATION",
     .help = "leave out calls shorter than this, such as 10us"},
    {0},
};

struct trace *input_open(const struct input_settings *settings, int count, char **operands,
                         struct error *err)
{
    SCOPED(input_files_free) struct input_files files = {0};
    return input_files_find(&files, settings, count, operands, err)
               ? input_files_open(&files, false, err)
               : NULL;
}

struct trace *input_open_timeline(const struct input_settings *settings, int count, char **operands,
                                  struct error *err)
{
    SCOPED(input_files_free) struct input_files files = {0};
    return input_files_find(&files, settings, count, operands, err)
               ? input_files_open(&files, true, err)
               : NULL;
}

static struct trace *next_part(void *files, struct error *err)
{
    return input_files_next(files, err);
}

bool input_side_open(struct input_side *side, enum diff_side which, bool timeline,
                     struct diff_options *options, struct error *err)
{
    if (!(side->trace = input_files_open(&side->files, timeline, err)) ||
        !(side->profile = profile_build(side->trace, &options->profile, err)))
        return false;
    input_files_rewind(&side->files);
    if (side->files.all.count > 1)
        options->parts[which] = (struct diff_parts){next_part, &side->files};
    return true;
}

void input_side_free(struct input_side *side)
{
    profile_free(&side->profile);
    trace_close(&side->trace);
    input_files_free(&side->files);
}

struct trace *input_open_for(const struct input_settings *settings,
                             const struct selection *selection, int count, char **operands,
                             struct error *err)
{
    bool needs_calls = selection->from || selection->to || selection->min_time;
    return (needs_calls ? input_open_timeline : input_open)(settings, count, operands, err);
}

bool selection_from_settings(const struct selection_settings *settings, struct selection *selection,
                             struct error *err)
{
    if (settings->to && settings->to <= settings->from)
        return error_set(err, ERR_USAGE, "--to (%s) must come after --from (%s)",
                         format_duration(settings->to).text, format_duration(settings->from).text);
    *selection = (struct selection){
        .threads = settings->threads.items,
        .thread_count = settings->threads.count,
        .functions = settings->functions.items,
        .function_count = settings->functions.count,
        .from = settings->from,
        .to = settings->to,
        .max_depth = (uint32_t)MIN(settings->depth, (uint64_t)UINT32_MAX),
        .min_time = settings->min_time,
    };
    return true;
}

void crash_print(const struct trace *trace)
{
    uint32_t process = ending_process(trace);
    if (process == TRACE_NONE || !ending_is_abnormal(&trace->processes[process]))
        return;
    SCOPED(free_pointer) char *sentence = ending_describe(trace, process);
    print_warning("%s", sentence);
}

void notices_print(FILE *out, const struct trace *trace, const struct profile *profile)
{
    SCOPED(vector_free_each) struct notices notices = notices_collect(trace, profile);
    if (out == stdout && notices.count)
        putchar('\n');
    for (size_t i = 0; out && i < notices.count; i++) {
        if (out == stderr) {
            print_message("%s", notices.items[i]);
        } else {
            text_write(out, notices.items[i]);
            fputc('\n', out);
        }
    }
    for (size_t i = 0; i < trace->warning_count; i++)
        print_warning("%s", trace->warnings[i]);
}
