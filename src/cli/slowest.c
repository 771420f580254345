// fluoro slowest: a function's slowest calls, and why they were slow.
#include <string.h>

#include "cli/input.h"
#include "cli/text/slowest_output.h"
#include "cli/usage/terminal.h"

enum { TEXT_CALLS = 5, TEXT_GROUPS = 20 };
#define NO_LIMIT_GIVEN UINT64_MAX

struct settings {
    struct input_settings input;
    struct selection_settings selection;
    uint64_t limit;
    const char *by;
    double tail; // negative until given
    int format;
    bool triggered;
};

// The functions' rows, from a recording that has no single calls. Times are as measured, as the
// histograms' are.
static struct profile *find_in_profile(struct slowest *result, struct trace *trace,
                                       const struct selection *selection, struct error *err)
{
    SCOPED(free_pointer) bool *wanted = match_functions(trace, selection->functions, 1, err);
    const struct profile_options options = {.selection = *selection, .raw = true};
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
    struct slowest_query query = {.limit = settings->limit,
                                  .by = settings->by,
                                  .tail = MAX(settings->tail, 0.0),
                                  .triggered = settings->triggered};
    bool grouped = query.by || query.tail;
    if (!count)
        return error_set(err, ERR_USAGE,
                         "slowest needs a function, as in 'fluoro slowest handle_request'; "
                         "'fluoro report' lists them");
    if (query.by && query.tail)
        return error_set(err, ERR_USAGE,
                         "--by groups calls by a value and --tail by cause; choose one");
    if (settings->tail == 0 || settings->tail > 100)
        return error_set(err, ERR_USAGE,
                         "--tail takes a percentage above 0 and up to 100, such as 1%%");
    if (!selection_from_settings(&settings->selection, &query.selection, err))
        return STATUS_USAGE;
    query.selection.functions = (const char *const *)operands;
    query.selection.function_count = 1;
    SCOPED(trace_close)
    struct trace *trace = input_open_timeline(&settings->input, count - 1, operands + 1, err);
    if (!trace)
        return STATUS_FAILED;

    const struct profile as_measured = {.trace = trace, .has_times = true};
    SCOPED(profile_free) struct profile *profile = NULL;
    SCOPED(slowest_free) struct slowest slowest = {0};
    if (settings->limit == NO_LIMIT_GIVEN)
        query.limit = as_json ? 0 : grouped ? TEXT_GROUPS : TEXT_CALLS;
    if (trace_has_events(trace))
        slowest_find(&slowest, trace, &query, err);
    else if (grouped)
        error_set(err, ERR_DATA,
                  "%s needs single calls, and %s was recorded in %s mode; record with --mode trace "
                  "or --mode flight",
                  query.by ? "--by" : "--tail", trace->path, mode_name(trace->mode));
    else
        profile = find_in_profile(&slowest, trace, &query.selection, err);
    if (err->kind)
        return STATUS_FAILED;

    SCOPED(labels_free) struct labels labels = labels_make(trace);
    const struct slowest_findings findings = {trace,   &query, profile ? profile : &as_measured,
                                              slowest, labels, stdout};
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
     .help = "show the N slowest calls, or N groups; 0 is all (default: 5 calls or 20 groups in "
             "text, all in JSON)"},
    {"tail", 0, OPTION_PERCENT, AT(tail), "PERCENT",
     .help = "group this share of the calls, the slowest, by what made them slow"},
    {"by", 0, OPTION_TEXT, AT(by), "EXPR",
     .help = "give a count and percentiles for each value that --capture or --arg kept"},
    {"triggered", 0, OPTION_FLAG, AT(triggered),
     .help = "only calls that tripped --trigger or --trigger-if"},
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
    .usage = "FUNCTION [OPTIONS] [FILE...]",
    .description =
        "Lists the slowest calls of FUNCTION, a name or a glob, each with its thread, time, "
        "argument and callers. It shows the callees in which the call spent more than a typical "
        "call does, and how long its thread was running, runnable (preempted) and blocked. For a "
        "wait, it shows what other threads did meanwhile, and after record --waits, which of them "
        "ended it.\n\n"
        "Single calls need a recording made with --mode trace or --mode flight. For a profile, it "
        "shows how the durations are distributed.",
    .examples = "# Catch slow requests with their ids, then ask why they were slow\n"
                "fluoro record --mode flight --trigger 'handle_request>20ms' --arg handle_request "
                "./server\n"
                "fluoro slowest handle_request\n"
                "# What do the slowest requests have in common?\n"
                "fluoro slowest handle_request --tail 1%\n"
                "# Every call over a millisecond, for a script\n"
                "fluoro slowest handle_request --min-time 1ms --format json\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.limit = NO_LIMIT_GIVEN, .tail = -1},
    .run = run,
};
