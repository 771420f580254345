// fluoro slowest: a function's slowest calls, and why they were slow.
#include <string.h>

#include "cli/input.h"
#include "cli/slowest_output.h"
#include "cli/usage/terminal.h"

enum { TEXT_LIMIT = 5 };
#define NO_LIMIT_GIVEN UINT64_MAX

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    uint64_t limit;
    int format;
};

// The functions' rows, from a recording that has no single calls.
static struct profile *find_in_profile(struct slowest *result, struct trace *trace,
                                       const struct selection *selection, struct error *err)
{
    SCOPED(free_pointer) bool *wanted = match_functions(trace, selection->functions, 1, err);
    const struct profile_options options = {.selection = *selection};
    struct profile *profile = wanted ? profile_build(trace, &options, err) : NULL;
    for (size_t i = 0; profile && i < profile->function_count; i++) {
        struct slow_function function = {.durations = profile->functions[i]};
        struct profile_function *row = &function.durations;
        if (!wanted[row->function])
            continue;
        struct trace_bucket *buckets = xcalloc(row->bucket_count, sizeof *buckets);
        if (row->bucket_count)
            memcpy(buckets, row->buckets, row->bucket_count * sizeof *buckets);
        row->buckets = buckets;
        function.has_typical = profile_quantile(profile, row, 0.5, &function.typical);
        vector_push(&result->functions, function);
    }
    return profile;
}

static int run(void *context, int count, char **operands, struct error *err)
{
    const struct settings *settings = context;
    bool as_json = settings->format == FORMAT_JSON;
    struct selection selection;
    if (!count)
        return error_set(err, ERR_USAGE,
                         "slowest needs a function, as in 'fluoro slowest handle_request'; "
                         "'fluoro report' lists them");
    if (!selection_from_settings(&settings->selection, &selection, err))
        return STATUS_USAGE;
    selection.functions = (const char *const *)operands;
    selection.function_count = 1;
    SCOPED(trace_close)
    struct trace *trace = input_open(&settings->input, count - 1, operands + 1, err);
    if (!trace)
        return STATUS_FAILED;

    const struct profile as_measured = {.trace = trace, .has_times = true};
    SCOPED(profile_free) struct profile *profile = NULL;
    SCOPED(slowest_free) struct slowest slowest = {0};
    uint64_t limit = as_json ? 0 : TEXT_LIMIT;
    limit = settings->limit == NO_LIMIT_GIVEN ? limit : settings->limit;
    if (!trace_has_events(trace))
        profile = find_in_profile(&slowest, trace, &selection, err);
    else
        slowest_find(&slowest, trace, &selection, limit, err);
    if (err->kind)
        return STATUS_FAILED;

    SCOPED(labels_free) struct labels labels = labels_make(trace);
    const struct slowest_findings findings = {operands[0], profile ? profile : &as_measured,
                                              slowest, labels};
    (as_json ? slowest_print_json : slowest_print_text)(&findings);
    if (profile && as_json)
        print_message("%s mode keeps no single calls; record with --mode trace or --mode flight",
                      mode_name(trace->mode));
    notices_print(notices_stream(settings->format), trace, profile);
    return STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"limit", 'n', OPTION_COUNT, AT(limit), "N",
     .help = "show the N slowest calls; 0 is all (default: 5 in text, all in JSON)"},
    {"format", 0, OPTION_CHOICE, AT(format), "FORMAT", "text or json",
     .choices = formats_text_json},
    {"thread", 0, OPTION_LIST, AT(selection.threads), "THREAD",
     .help = "only this thread, by id or by a glob on its name; repeatable"},
    {"from", 0, OPTION_DURATION, AT(selection.from), "TIME",
     .help = "only calls that end this long after the recording began, or later"},
    {"to", 0, OPTION_DURATION, AT(selection.to), "TIME",
     .help = "only calls that start before this time"},
    {"min-time", 0, OPTION_DURATION, AT(selection.min_time), "DURATION",
     .help = "only calls that take this long or longer"},
    GROUP_ROW(struct settings, input, input_options),
    {0},
};

const struct command slowest_command = {
    .name = "slowest",
    .summary = "show a function's slowest calls, and where their time went",
    .usage = "FUNCTION [OPTIONS] [FILE]",
    .description =
        "Lists the slowest calls of FUNCTION, a name or a glob, each with its thread, time, "
        "argument and callers. It shows the callees in which the call spent more than a typical "
        "call does, and how long its thread was running, runnable (preempted) and blocked.\n\n"
        "Single calls need a recording made with --mode trace or --mode flight. For a profile, it "
        "shows how the durations are distributed.",
    .examples = "# Catch slow requests with their ids, then ask why they were slow\n"
                "fluoro record --mode flight --trigger 'handle_request>20ms' --arg handle_request "
                "./server\n"
                "fluoro slowest handle_request\n"
                "# Every call over a millisecond, for a script\n"
                "fluoro slowest handle_request --min-time 1ms --format json\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.limit = NO_LIMIT_GIVEN},
    .run = run,
};
