// fluoro top: records a running process in periods, and shows each as it ends.
#include <inttypes.h>
#include <unistd.h>

#include "analysis/profile/notices.h"
#include "cli/live/screen.h"
#include "cli/usage/command.h"
#include "cli/usage/terminal.h"
#include "collect/proc.h"
#include "format/counter.h"
#include "format/options.h"
#include "record/record.h"

enum { SHORTEST_INTERVAL_NS = 50000000, MOST_WARNINGS = 20 };
#define LONGEST_INTERVAL_NS (UINT64_C(3600) * NS_PER_SECOND)

struct settings {
    uint64_t pid, interval, duration;
    int sort;
    struct text_list rules[RULE_KINDS];
};

struct top {
    struct live_screen screen;
    bool quit;
    struct error failure;
};

// The recorder's warnings wait until the terminal has been given back.
static struct notices warnings;

static void keep_warning(const char *sentence)
{
    if (warnings.count < MOST_WARNINGS)
        vector_push(&warnings, xstrdup(sentence));
}

static void ignore(const char *sentence)
{
    (void)sentence;
}

static void take_period(void *context, int fd, const char *name)
{
    struct top *top = context;
    struct trace *trace = trace_open_fd(dup(fd), name, &top->failure);
    if (trace)
        live_screen_show(&top->screen, trace, &top->failure);
}

static bool take_keys(void *context)
{
    struct top *top = context;
    top->quit = top->failure.kind || !live_screen_poll(&top->screen);
    return !top->quit;
}

static bool check(const struct settings *settings, int count, struct error *err)
{
    if (count || !settings->pid)
        return error_set(err, ERR_USAGE, "top needs a running process, as in `fluoro top -p 4242`");
    if (settings->pid > INT_MAX)
        return error_set(err, ERR_USAGE, "%" PRIu64 " is not a process id", settings->pid);
    if (settings->interval < SHORTEST_INTERVAL_NS || settings->interval > LONGEST_INTERVAL_NS)
        return error_set(err, ERR_USAGE, "--interval must be from 50ms to 1h");
    return live_screen_check(err);
}

static int run(void *context, int count, char **operands, struct error *err)
{
    (void)operands;
    const struct settings *settings = context;
    if (!check(settings, count, err))
        return STATUS_USAGE;
    struct top top = {.screen = {(int)settings->pid, .sort = (enum live_sort)settings->sort}};
    struct record_request request = {
        .mode = MODE_PROFILE,
        .memory = default_memory(false),
        .budget = USUAL_BUDGET_PERCENT / 100.0,
        .sample_rate = USUAL_SAMPLE_RATE,
        .boost_rate = USUAL_BOOST_RATE,
        .options = "",
        .pid = (pid_t)settings->pid,
        .duration = settings->duration,
        .every = settings->interval,
        .viewer = &(const struct record_viewer){take_period, take_keys, &top},
        .inform = ignore,
        .warn = keep_warning,
    };
    for (size_t kind = 0; kind < COUNT_OF(settings->rules); kind++)
        for (size_t i = 0; i < settings->rules[kind].count && !err->kind; i++)
            choice_add(&request.choice, kind, settings->rules[kind].items[i], err);
    struct record_result result = {.output = DESTINATION_CLOSED};
    if (!err->kind && record_run(&request, &result, err))
        *err = top.failure;
    choice_free(&request.choice);
    live_screen_close(&top.screen);
    for (size_t i = 0; i < warnings.count; i++)
        print_warning("%s", warnings.items[i]);
    vector_free_each(&warnings);
    if (!err->kind && !top.quit && proc_status(request.pid, "VmSize") <= 0)
        print_message("process %d has ended", request.pid);
    return STATUS_OK;
}

#define AT(field) offsetof(struct settings, field)
static const struct option options[] = {
    {"pid", 'p', OPTION_COUNT, AT(pid), "PID", .help = "the process to watch"},
    {"interval", 'd', OPTION_DURATION, AT(interval), "DURATION",
     .help = "show a new table this often (default 1s)"},
    {"sort", 's', OPTION_CHOICE, AT(sort), "KEY", "the first order of the rows",
     .choices = (const char *const[]){"running", "total", "calls", "median", "p99", "name", NULL}},
    {"for", 0, OPTION_DURATION, AT(duration), "DURATION", .help = "quit after this long"},
    {"patch", 0, OPTION_LIST, AT(rules[RULE_PATCH]), "GLOB",
     .help = "trace these functions though they were not rebuilt"},
    {"only", 0, OPTION_LIST, AT(rules[RULE_ONLY]), "GLOB", .help = "trace only these functions"},
    {"skip", 0, OPTION_LIST, AT(rules[RULE_SKIP]), "GLOB",
     .help = "leave these functions untraced"},
    {0},
};

const struct command top_command = {
    .name = "top",
    .summary = "show a running program's functions live",
    .usage = "[OPTIONS] -p PID",
    .description =
        "Attaches as record does, and shows each function's running time a second, its calls a "
        "second, and the median and p99 of its calls, over the last interval. It writes no "
        "file.\n\n"
        "The keys r, t, c, m, p and n sort by running time, total, calls, median, p99 and name. / "
        "filters by name. Enter shows the chosen function's callers and callees, and Esc goes "
        "back. Space pauses, and q quits and leaves the program running.",
    .examples = "fluoro top -p 4242\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .defaults = &(const struct settings){.interval = NS_PER_SECOND},
    .run = run,
};
