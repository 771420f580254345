#include "cli/summary.h"

#include <string.h>

#include "base/strings.h"
#include "base/units.h"
#include "cli/input.h"
#include "cli/text/profile_text.h"

enum { TOP_FUNCTIONS = 5, NUMBERS_WIDTH = 40, NOTICEABLE_OVERHEAD_NS = 1000000 };

// Fills `top` with the heaviest rows, and returns how many.
static size_t find_top(const struct profile *profile, const struct profile_function **top)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->function_count; i++) {
        const struct profile_function *row = &profile->functions[i];
        size_t at = count;
        for (; at && function_weight(profile, top[at - 1]) < function_weight(profile, row); at--)
            if (at < TOP_FUNCTIONS)
                top[at] = top[at - 1];
        if (at < TOP_FUNCTIONS)
            top[at] = row;
        count += count < TOP_FUNCTIONS;
    }
    return count;
}

static void print_top(const struct profile *profile)
{
    const struct profile_function *top[TOP_FUNCTIONS];
    size_t count = find_top(profile, top);
    SCOPED(table_free) struct table table = {.indent = "  "};
    table_column(&table, "Share", ALIGN_RIGHT);
    if (profile->has_times)
        table_column(&table, profile->has_waits ? "Running" : "Self", ALIGN_RIGHT);
    table_columns(&table, "Calls", "<Function");
    struct marks marks = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t weight = function_weight(profile, top[i]);
        table_text(&table, format_share((double)weight, (double)profile_weight(profile)).text);
        if (profile->has_times)
            table_running(&table, weight, top[i]->uncertain, top[i]->holds_counted, &marks);
        if (!top[i]->calls_unknown)
            table_count(&table, top[i]->calls);
        else
            table_text(&table, "-");
        table_function(&table, profile->trace, top[i], name_width(stderr, NUMBERS_WIDTH, false));
    }
    if (count)
        table_print(&table, stderr);
}

static bool was_mostly_overhead(const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    bool budgeted = trace->mode != MODE_TRACE && !strstr(trace->options, "--budget off");
    return !trace->demotion_count && !budgeted && profile->subtracted > profile_weight(profile) &&
           profile->subtracted > NOTICEABLE_OVERHEAD_NS;
}

// A text as it would be typed after a command, with its leading space. The caller frees it.
static char *as_word(const char *text)
{
    SCOPED(free_pointer) char *word = shell_word(text);
    return xasprintf("%s %s", *text == '-' ? " --" : "", word);
}

static char *as_operand(const char *path)
{
    return strcmp(path, DEFAULT_RECORDING) == 0 ? xstrdup("") : as_word(path);
}

static void print_triggers(const struct trace *trace, const char *operand)
{
    const struct trace_trigger *slowest = NULL;
    for (size_t i = 0; i < trace->trigger_count; i++) {
        const struct trace_trigger *next = &trace->triggers[i];
        if (!slowest || next->end - next->start > slowest->end - slowest->start)
            slowest = next;
    }
    uint64_t fired = MAX(trace->losses.triggers_fired, (uint64_t)trace->trigger_count);
    if (!slowest) {
        if (!fired && strstr(trace->options, "--trigger"))
            print_message("No trigger fired.");
        return;
    }
    SCOPED(free_pointer) char *name = as_word(trace->functions[slowest->function].name);
    SCOPED(free_pointer)
    char *kept = fired > trace->trigger_count ? xasprintf("; %s kept, as --keep allows",
                                                          format_count(trace->trigger_count).text)
                                              : xstrdup("");
    print_message("%s trigger%s fired%s. The slowest call took %s: fluoro slowest%s%s%s",
                  format_count(fired).text, plural(fired), kept,
                  format_duration(slowest->end - slowest->start).text,
                  strstr(trace->options, "--trigger-if") ? " --triggered" : "", name, operand);
}

static char *describe_losses(const struct trace *trace)
{
    if (trace->losses.lost_events)
        return xasprintf("%s events lost", format_count(trace->losses.lost_events).text);
    return xstrdup(trace_is_complete(trace) ? "no events lost" : "incomplete as noted above");
}

void summary_print(struct trace *trace)
{
    struct error err;
    terminal_show_progress(true);
    SCOPED(profile_free) struct profile *profile = profile_build(trace, NULL, &err);
    if (!profile) {
        print_warning("%s", err.message);
        return;
    }
    fputs("fluoro: ", stderr);
    print_headline(stderr, profile);
    fputc('\n', stderr);
    print_top(profile);
    notices_print(stderr, trace, profile);
    if (was_mostly_overhead(profile))
        print_message("Most of this run was tracing overhead. --budget 5%% counts the short, "
                      "frequent functions that cause it, and does not time them.");
    SCOPED(free_pointer) char *operand = as_operand(trace->path);
    print_triggers(trace, operand);
    SCOPED(free_pointer) char *verdict = describe_losses(trace);
    print_message("Wrote %s (%s), %s.%s%s", trace->path, format_size(trace->file_size).text,
                  verdict, profile->node_count ? " Next: fluoro report" : "",
                  profile->node_count ? operand : "");
}
