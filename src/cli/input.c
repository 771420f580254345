#include "cli/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/usage/terminal.h"
#include "collect/dump.h"
#include "xray/convert/convert.h"

const char *const formats_text_json[] = {"text", "json", NULL};
const char *const formats_text_json_csv[] = {"text", "json", "csv", NULL};

const struct option input_options[] = {
    {"exe", 0, OPTION_FILES, offsetof(struct input_settings, executables), "PROGRAM",
     .help = "name the functions of an XRay file; repeat it for libraries, in load order"},
    {0},
};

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
    if (count > 1) {
        error_set(err, ERR_USAGE,
                  "one recording at a time: '%s' is one too many ('fluoro merge' joins several)",
                  operands[1]);
        return NULL;
    }
    if (!count && access(DEFAULT_RECORDING, F_OK) != 0 && errno == ENOENT) {
        error_set(err, ERR_IO,
                  "there is no " DEFAULT_RECORDING " here; name a recording, or make one with "
                  "'fluoro record PROGRAM'");
        return NULL;
    }
    const char *path = count ? operands[0] : DEFAULT_RECORDING;
    terminal_show_progress(true);
    int fd = trace_open_file(&path, xray_is_file, err);
    if (fd < 0)
        return NULL;
    if (xray_format_of(fd) == XRAY_FORMAT_NONE)
        return dump_open(fd, path, err);
    return xray_convert(fd, path, settings->executables.items, settings->executables.count, true,
                        err);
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

void notices_print(FILE *out, const struct trace *trace, const struct profile *profile)
{
    SCOPED(notices_free) struct notices notices = notices_collect(trace, profile);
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
