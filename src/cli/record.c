#include "record/record.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/profile/notices.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/record_runs.h"
#include "cli/summary.h"
#include "cli/usage/terminal.h"
#include "format/options.h"
#include "record/control/launch.h"

#define UNSET UINT64_MAX

enum { OWN_FAILURE = 125, NOT_EXECUTABLE = 126, NOT_FOUND = 127, SIGNALLED = 128, USUAL_KEEP = 10 };

// The kernel does not run its timer faster.
enum { MOST_SAMPLE_RATE = 100000 };
enum {
    MOST_RUNS = 10000,
    SHORTEST_PERIOD_MS = 10,
    LONGEST_PERIOD_HOURS = 8760,
    NS_PER_MS = 1000000
};

struct settings {
    const char *output, *budget, *sample_rate;
    int mode;
    uint64_t pid, duration, memory, depth, min_time, keep;
    uint64_t runs, every, keep_size;
    const char *on_close;
    struct text_list labels, rules[RULE_KINDS];
    bool quiet, lossless, no_preload, no_switches, waits;
};

static const char usual_output[] = DEFAULT_RECORDING;
static const char *const modes[] = {MODE_NAMES, NULL};

#define AT(member) offsetof(struct settings, member)
static const struct option options[] = {
    {"output", 'o', OPTION_FILE, AT(output), "FILE",
     .help = "write the recording here (default " DEFAULT_RECORDING ")"},
    {"mode", 'm', OPTION_CHOICE, AT(mode), "MODE", .help = "what to keep (default profile)",
     .choices = modes},
    {"pid", 'p', OPTION_COUNT, AT(pid), "PID", .help = "attach to a running program"},
    {"for", 0, OPTION_DURATION, AT(duration), "DURATION",
     .help = "stop recording after this long; the program runs on"},
    {"runs", 0, OPTION_COUNT, AT(runs), "N",
     .help = "run the program N times into one recording, so that diff knows the noise"},
    {"every", 0, OPTION_DURATION, AT(every), "DURATION",
     .help = "write a recording for each period of this length, into the folder that -o names"},
    {"keep-size", 0, OPTION_SIZE, AT(keep_size), "SIZE",
     .help = "remove this program's oldest periods when they take more than this"},
    {"on-close", 0, OPTION_TEXT, AT(on_close), "COMMAND",
     .help = "run this shell command for each finished period, with its path in $FLUORO_FILE"},
    {"label", 0, OPTION_LIST, AT(labels), "KEY=VALUE",
     .help = "store this with the recording, for readers to choose by; repeatable"},
    {"memory", 0, OPTION_SIZE, AT(memory), "SIZE",
     .help = "one process's buffers (default 256M, and 64M in flight mode)"},
    {"patch", 0, OPTION_LIST, AT(rules[RULE_PATCH]), "GLOB",
     .help = "trace these functions though they were not rebuilt, given as for --only"},
    {"only", 0, OPTION_LIST, AT(rules[RULE_ONLY]), "GLOB",
     .help = "trace only these functions; also file:GLOB, lib:GLOB or @FILE"},
    {"skip", 0, OPTION_LIST, AT(rules[RULE_SKIP]), "GLOB",
     .help = "leave these functions untraced, given as for --only"},
    {"depth", 0, OPTION_COUNT, AT(depth), "N", .help = "leave out calls nested deeper than this"},
    {"min-time", 0, OPTION_DURATION, AT(min_time), "DURATION", .help = "leave out shorter calls"},
    {"budget", 0, OPTION_TEXT, AT(budget), "PERCENT|off",
     .help = "what timing may cost; past that, short frequent functions are only counted "
             "(default 5% in profile and flight modes)"},
    {"sample-rate", 0, OPTION_TEXT, AT(sample_rate), "HZ|off",
     .help = "stack samples a second for each running thread (default: 4000 at first and 1000 in a "
             "long run; off in count mode)"},
    {"arg", 0, OPTION_LIST, AT(rules[RULE_ARGUMENT]), "FUNCTION",
     .help = "keep its first integer argument (trace and flight modes)"},
    {"capture", 0, OPTION_LIST, AT(rules[RULE_CAPTURE]), "'FUNCTION@VALUE,...'",
     .help = "keep these parameters, paths through them such as req->key, or return; * is all"},
    {"trigger-if", 0, OPTION_LIST, AT(rules[RULE_CONDITION]), "'FUNCTION@VALUE OP CONSTANT'",
     .help = "keep the history around each such call, as in 'open@return < 0' (flight mode)"},
    {"trigger", 0, OPTION_LIST, AT(rules[RULE_TRIGGER]), "'FUNCTION>DURATION'",
     .help = "keep the history around each such call (flight mode)"},
    {"waits", 0, OPTION_FLAG, AT(waits),
     .help = "keep what each wait was for, and who ended it (trace and flight modes)"},
    {"keep", 0, OPTION_COUNT, AT(keep), "N",
     .help = "how many of the slowest triggers to keep (default 10)"},
    {"lossless", 0, OPTION_FLAG, AT(lossless),
     .help = "an attached trace makes the program wait for buffers, as a launched one does"},
    {"no-preload", 0, OPTION_FLAG, AT(no_preload), .help = "never put the runtime in LD_PRELOAD"},
    {"no-switches", 0, OPTION_FLAG, AT(no_switches),
     .help = "do not record when threads wait; they then start faster"},
    {"quiet", 'q', OPTION_FLAG, AT(quiet), .help = "print no summary, only warnings and errors"},
    {0},
};

static bool check_target(const struct settings *settings, int count, char **operands,
                         struct error *err)
{
    if ((settings->pid == UNSET) == (count == 0))
        return error_set(
            err, ERR_USAGE,
            count ? "give a program or -p PID, not both"
                  : "record what? Give a program, as in `fluoro record ./app`, or -p PID");
    if (settings->pid != UNSET && (!settings->pid || settings->pid > INT_MAX))
        return error_set(err, ERR_USAGE, "%" PRIu64 " is not a process id", settings->pid);
    if (strcmp(settings->output, "-") == 0)
        return error_set(err, ERR_USAGE,
                         "standard output is the program's; give -o a file or a named pipe");
    SCOPED(free_pointer) char *program = count ? launch_find(operands[0]) : NULL;
    SCOPED(free_pointer) char *output = realpath(settings->output, NULL);
    return !program || !output || strcmp(program, output) != 0 ||
           error_set(err, ERR_USAGE, "-o %s is the program itself; choose another name",
                     settings->output);
}

static bool check_periods(const struct settings *settings, struct error *err)
{
    const char *problem = NULL;
    bool periodic = settings->every != UNSET;
    if (!settings->runs || settings->runs > MOST_RUNS)
        problem = "--runs must be from 1 to 10000";
    else if (settings->runs > 1 && (periodic || settings->pid != UNSET))
        problem = "--runs starts a program several times, and goes with neither -p nor --every; "
                  "diff takes the periods of --every as runs";
    else if (!periodic && (settings->keep_size != UNSET || settings->on_close))
        problem = "--keep-size and --on-close are for periods; add --every, as in --every 60s";
    else if (periodic && (settings->every / NS_PER_MS < SHORTEST_PERIOD_MS ||
                          settings->every / NS_PER_MS / 3600000 > LONGEST_PERIOD_HOURS))
        problem = "--every must be from 10ms to 8760h";
    else if (periodic && settings->output == usual_output)
        problem = "--every writes a file for each period; name their folder with -o";
    else if (!settings->keep_size)
        problem = "--keep-size must be above zero";
    return !problem || error_set(err, ERR_USAGE, "%s", problem);
}

static bool check_labels(const struct text_list *labels, struct error *err)
{
    if (labels->count > TRACE_MAX_LABELS)
        return error_set(err, ERR_USAGE, "a recording holds at most %d labels", TRACE_MAX_LABELS);
    for (size_t i = 0; i < labels->count; i++) {
        const char *label = labels->items[i];
        size_t size = 0;
        while (isalnum((unsigned char)label[size]) || (label[size] && strchr("_-./", label[size])))
            size++;
        if (!size || label[size] != '=')
            return error_set(err, ERR_USAGE,
                             "--label takes KEY=VALUE, with a key of letters, digits and _-./, as "
                             "in build=41; not '%s'",
                             label);
        for (size_t j = 0; j < i; j++)
            if (strncmp(labels->items[j], label, size + 1) == 0)
                return error_set(err, ERR_USAGE, "--label gives %.*s two values", (int)size, label);
    }
    return true;
}

static bool has_triggers(const struct settings *settings)
{
    return settings->rules[RULE_TRIGGER].count || settings->rules[RULE_CONDITION].count;
}

// The cheapest mode in which the other options work.
static enum trace_mode usual_mode(const struct settings *settings)
{
    return has_triggers(settings)                                   ? MODE_FLIGHT
           : settings->waits || settings->rules[RULE_CAPTURE].count ? MODE_TRACE
                                                                    : MODE_PROFILE;
}

static bool check_limits(const struct settings *settings, enum trace_mode mode, struct error *err)
{
    const char *problem = NULL;
    if (settings->memory != UNSET &&
        (settings->memory < LEAST_MEMORY || settings->memory > MOST_MEMORY))
        problem = "--memory must be " MEMORY_RANGE;
    else if (!settings->depth || !settings->keep || !settings->duration)
        problem = "--depth, --keep and --for must be above zero";
    else if (settings->min_time && mode == MODE_COUNT)
        problem = "--min-time needs a clock, which count mode does not read; use --mode profile";
    else if (settings->rules[RULE_ARGUMENT].count && mode < MODE_TRACE)
        problem = "--arg needs single calls; add --mode trace or --mode flight";
    else if (settings->rules[RULE_CAPTURE].count && mode < MODE_TRACE)
        problem = "--capture needs single calls; add --mode trace or --mode flight";
    else if (settings->waits && mode < MODE_TRACE)
        problem = "--waits needs single calls; add --mode trace or --mode flight";
    else if (has_triggers(settings) && mode != MODE_FLIGHT)
        problem = settings->rules[RULE_TRIGGER].count ? "--trigger needs --mode flight"
                                                      : "--trigger-if needs --mode flight";
    else if (settings->lossless && mode != MODE_TRACE)
        problem = "--lossless is for a trace; add --mode trace";
    else if (settings->keep != UNSET && !has_triggers(settings))
        problem = "--keep counts triggers; add one, as in --trigger 'handle_request>10ms'";
    return !problem || error_set(err, ERR_USAGE, "%s", problem);
}

// --depth and --min-time choose among calls, which a counter cannot do, so they time every call.
static bool parse_budget(const struct settings *settings, enum trace_mode mode, double *percent,
                         struct error *err)
{
    const char *text = settings->budget;
    bool filtered = settings->depth != UNSET || settings->min_time;
    bool usual = !text && !filtered && (mode == MODE_PROFILE || mode == MODE_FLIGHT);
    *percent = usual ? USUAL_BUDGET_PERCENT : 0;
    return !text || strcmp(text, "off") == 0 ||
           (parse_percent(text, percent, IGNORE_ERROR) && *percent > 0) ||
           error_set(err, ERR_USAGE,
                     "--budget takes a percentage above zero, such as 5%%, or off; not '%s'", text);
}

static bool parse_sample_rate(const char *text, enum trace_mode mode, uint32_t *rate,
                              struct error *err)
{
    *rate = text || mode == MODE_COUNT ? 0 : USUAL_SAMPLE_RATE;
    if (!text || strcmp(text, "off") == 0)
        return true;
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    *rate = (uint32_t)number;
    return (number && number <= MOST_SAMPLE_RATE && (!*end || strcasecmp(end, "Hz") == 0)) ||
           error_set(err, ERR_USAGE, "--sample-rate takes a number from 1 to %d, or off; not '%s'",
                     MOST_SAMPLE_RATE, text);
}

// The options that decide what is missing from the recording, for its readers to show.
static char *describe(const struct settings *settings)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = string_stream(&text, &size);
    for (size_t kind = 0; kind < COUNT_OF(settings->rules); kind++)
        for (size_t i = 0; i < settings->rules[kind].count; i++)
            fprintf(out, " --%s '%s'", rule_option(kind), settings->rules[kind].items[i]);
    if (settings->depth != UNSET)
        fprintf(out, " --depth %" PRIu64, settings->depth);
    if (settings->min_time)
        fprintf(out, " --min-time %gus", (double)settings->min_time / 1000);
    if (settings->budget)
        fprintf(out, " --budget %s", settings->budget);
    if (settings->sample_rate)
        fprintf(out, " --sample-rate %s", settings->sample_rate);
    if (settings->lossless)
        fputs(" --lossless", out);
    if (settings->waits)
        fputs(" --waits", out);
    if (settings->no_switches)
        fputs(" --no-switches", out);
    if (settings->memory != UNSET)
        fprintf(out, " --memory %" PRIu64 "K", settings->memory >> 10);
    fclose(out);
    memmove(text, text + (size != 0), size);
    return text;
}

static void inform(const char *sentence)
{
    print_message("%s", sentence);
}

static void warn(const char *sentence)
{
    print_warning("%s", sentence);
}

static void keep_quiet(const char *sentence)
{
    (void)sentence;
}

static void sum_up(const struct record_request *request, const struct record_result *result,
                   bool quiet)
{
    struct stat file;
    const struct destination *output = &result->output;
    bool readable = fstat(output->fd, &file) == 0 && S_ISREG(file.st_mode);
    SCOPED(trace_close)
    struct trace *trace =
        readable ? trace_open_fd(dup(output->fd), output->path, IGNORE_ERROR) : NULL;
    if (output->news && !quiet)
        print_message("%s", output->news);
    summary_ends(trace, result->pid, result->wait_status, quiet);
    bool sampled = trace && result->sampled && !trace->losses.skipped_functions;
    if (result->empty && sampled && !result->no_sleds)
        print_warning("no call was traced: %s", result->empty);
    if (result->lost_periods)
        print_warning("%s period%s could not be written", format_count(result->lost_periods).text,
                      plural(result->lost_periods));
    if (trace && !quiet && !request->every && (!result->empty || sampled)) {
        summary_print(trace);
        return;
    }
    for (size_t i = 0; trace && i < trace->warning_count; i++)
        print_warning("%s", trace->warnings[i]);
    if (trace && trace->losses.lost_events)
        print_warning("%s events were lost%s", format_count(trace->losses.lost_events).text,
                      losses_are_from_sandbox(trace) ? "" : "; a larger --memory may keep them");
    if (result->empty && !sampled)
        print_warning("the recording is empty: %s", result->empty);
    else if (!quiet && request->every)
        print_message("wrote %s period%s to %s; `fluoro report %s` adds them up",
                      format_count(result->periods).text, plural(result->periods), request->output,
                      request->output);
    else if (!quiet)
        print_message("wrote %s", output->path);
}

static int status_of(const struct record_result *result, bool recorded, const char *program,
                     struct error *err)
{
    if (result->exec_error) {
        bool here =
            result->exec_error == ENOENT && !strchr(program, '/') && access(program, X_OK) == 0;
        print_message(here ? "%s; did you mean ./%s?" : "%s", err->message, program);
        *err = (struct error){0};
        return result->exec_error == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
    }
    if (!recorded)
        return OWN_FAILURE;
    int status = result->wait_status;
    return WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

static uint64_t or_else(uint64_t value, uint64_t usual)
{
    return value == UNSET ? usual : value;
}

struct plan {
    const struct settings *settings;
    const struct record_request *request;
};

static bool record_once(void *context, const char *output, struct record_result *result,
                        struct error *err)
{
    const struct plan *plan = context;
    const struct settings *settings = plan->settings;
    struct record_request request = *plan->request;
    request.output = output;
    for (size_t kind = 0; kind < COUNT_OF(settings->rules); kind++)
        for (size_t i = 0; i < settings->rules[kind].count && !err->kind; i++)
            choice_add(&request.choice, kind, settings->rules[kind].items[i], err);
    bool recorded = !err->kind && record_run(&request, result, err);
    choice_free(&request.choice);
    return recorded;
}

static int run(void *argument, int count, char **operands, struct error *err)
{
    const struct settings *settings = argument;
    enum trace_mode mode = usual_mode(settings);
    mode = settings->mode < 0 ? mode : (enum trace_mode)settings->mode;
    uint32_t sample_rate;
    double budget;
    if (!parse_budget(settings, mode, &budget, err) ||
        !parse_sample_rate(settings->sample_rate, mode, &sample_rate, err) ||
        !check_periods(settings, err) || !check_labels(&settings->labels, err) ||
        !check_target(settings, count, operands, err) || !check_limits(settings, mode, err))
        return OWN_FAILURE;
    SCOPED(free_pointer) char *description = describe(settings);
    struct record_request request = {
        .mode = mode,
        .output = settings->output,
        .memory = or_else(settings->memory, default_memory(mode == MODE_FLIGHT)),
        .max_depth = (uint32_t)MIN(or_else(settings->depth, 0), (uint64_t)UINT32_MAX),
        .min_time = settings->min_time,
        .budget = budget / 100,
        .keep = or_else(settings->keep, USUAL_KEEP),
        .options = description,
        .command = count ? operands : NULL,
        .preload = !settings->no_preload,
        .lossless = settings->lossless,
        .no_switches = settings->no_switches,
        .waits = settings->waits,
        .sample_rate = sample_rate,
        .boost_rate = settings->sample_rate ? 0 : USUAL_BOOST_RATE,
        .pid = (pid_t)or_else(settings->pid, 0),
        .duration = or_else(settings->duration, 0),
        .labels = settings->labels.items,
        .label_count = settings->labels.count,
        .every = or_else(settings->every, 0),
        .keep_size = or_else(settings->keep_size, 0),
        .on_close = settings->on_close,
        .inform = settings->quiet ? keep_quiet : inform,
        .warn = warn,
    };
    struct plan plan = {settings, &request};
    struct record_result result = {.output = DESTINATION_CLOSED};
    bool recorded = settings->runs > 1 ? record_runs(settings->runs, mode, settings->output,
                                                     record_once, &plan, &result, err)
                                       : record_once(&plan, settings->output, &result, err);
    if (result.written)
        sum_up(&request, &result, settings->quiet);
    destination_close(&result.output);
    return status_of(&result, recorded, count ? operands[0] : "", err);
}

const struct command record_command = {
    .name = "record",
    .summary = "run a program, or attach to one, and record its calls",
    .usage = "[OPTIONS] [--] PROGRAM ARGS...\n[OPTIONS] -p PID [--for DURATION]",
    .description =
        "Records every call of the functions that --patch names or `fluoro cc` gave sleds, "
        "in the program and in "
        "the processes that it starts. "
        "The program's streams are left alone, and its exit status becomes ours: 128 + N after "
        "signal N, and 125 if Fluoro itself failed.\n\n"
        "profile keeps a call tree with times, and a latency histogram for each function. "
        "Functions "
        "that are too short and frequent to time within --budget are counted exactly, and get "
        "their time from samples. count "
        "keeps the tree and reads no clock. "
        "trace keeps every call. flight keeps each thread's latest calls, within --memory.",
    .examples =
        "fluoro record ./app input.txt\n"
        "# A library that was never rebuilt\n"
        "fluoro record --patch 'lib:libsqlite3*' python3 app.py\n"
        "# Every call, of the parser alone\n"
        "fluoro record --mode trace --only 'parse_*' ./app\n"
        "# Ten seconds of a live server\n"
        "fluoro record -p 4242 --for 10s\n"
        "# A file a minute, for as long as it runs\n"
        "fluoro record --every 60s --keep-size 1G --label build=41 -o recordings ./server\n"
        "# Catch the rare slow request\n"
        "fluoro record --mode flight --trigger 'handle_request>10ms' --arg handle_request ./server",
    .options = options,
    .parsing = PARSE_UNTIL_OPERAND,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.output = usual_output,
                                         .runs = 1,
                                         .every = UNSET,
                                         .keep_size = UNSET,
                                         .mode = -1,
                                         .pid = UNSET,
                                         .duration = UNSET,
                                         .memory = UNSET,
                                         .depth = UNSET,
                                         .keep = UNSET},
    .failure_status = OWN_FAILURE,
    .run = run,
};
