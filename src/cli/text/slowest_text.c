#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/profile/notices.h"
#include "analysis/walk/instants.h"
#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "cli/text/call_text.h"
#include "cli/text/slowest_output.h"
#include "cli/text/table.h"
#include "format/histogram.h"

enum {
    BAR_WIDTH = 40,
    CALLERS_AT_EACH_END = 4,
    LEVELS_AT_EACH_END = 8,
    NAME_WIDTH = 100,
    TAIL_EXAMPLES = 3,
    OCTAVES = HISTOGRAM_BUCKETS >> HISTOGRAM_SUB_BITS,
};

static void print_styled(const struct slowest_findings *f, const char *text, enum style style)
{
    fprintf(f->out, "%s%s%s", terminal_style(f->out, style), text,
            terminal_style(f->out, STYLE_PLAIN));
}

static char *short_name(const struct slowest_findings *f, uint32_t function)
{
    char *name = xstrdup(f->labels.items[function]);
    text_elide(name, NAME_WIDTH);
    return name;
}

void slowest_print_name(const struct slowest_findings *f, uint32_t function, enum style style)
{
    SCOPED(free_pointer) char *name = short_name(f, function);
    print_styled(f, name, style);
}

static void print_summary(const struct slowest_findings *f, const struct slow_function *function)
{
    static const unsigned percents[] = {90, 99};
    const struct profile_function *row = &function->durations;
    slowest_print_name(f, row->function, STYLE_BOLD);
    fprintf(f->out, ": %s call%s", format_count(row->calls).text, plural(row->calls));
    if (function->has_typical)
        fprintf(f->out, ", typically %s", format_duration(function->typical).text);
    else if (f->profile->has_times && !row->has_max && row->calls)
        fprintf(f->out, ", %s on average", format_duration(row->sum / row->calls).text);
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(percents); i++)
        if (row->calls >= 100 / (100 - percents[i]) &&
            profile_quantile(f->profile, row, percents[i] / 100.0, &ns))
            fprintf(f->out, ", %u%% within %s", percents[i], format_duration(ns).text);
    if (row->has_max && row->calls > 1)
        fprintf(f->out, ", slowest %s", format_duration(row->max).text);
    if (trace_is_bounded(f->trace, row->function))
        fputs(" (upper bounds)", f->out);
    fputc('\n', f->out);
}

// A bar for each doubling of the duration.
static void print_distribution(const struct slowest_findings *f, const struct profile_function *row)
{
    if (!row->bucket_count)
        return;
    uint64_t counts[OCTAVES] = {0}, most = 0, all = 0;
    for (size_t i = 0; i < row->bucket_count; i++) {
        uint64_t *count = &counts[row->buckets[i].bucket >> HISTOGRAM_SUB_BITS];
        accumulate(count, row->buckets[i].count);
        accumulate(&all, row->buckets[i].count);
        most = MAX(most, *count);
    }
    SCOPED(table_free) struct table table = {.indent = INDENT};
    table_columns(&table, "From", "To", "Calls", "Share", "<");
    uint32_t last = row->buckets[row->bucket_count - 1].bucket >> HISTOGRAM_SUB_BITS;
    for (uint32_t i = row->buckets[0].bucket >> HISTOGRAM_SUB_BITS; i <= last; i++) {
        uint32_t first = i;
        while (!counts[first] && i < last && !counts[i + 1])
            i++;
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', counts[i] ? 1 + share_of(BAR_WIDTH - 1, counts[i], most) : 0);
        table_duration(&table, histogram_floor(first << HISTOGRAM_SUB_BITS));
        table_duration(&table, histogram_floor((i + 1) << HISTOGRAM_SUB_BITS));
        table_count(&table, counts[i]);
        table_text(&table, format_share((double)counts[i], (double)all).text);
        table_text(&table, bar);
    }
    fputc('\n', f->out);
    table_print(&table, f->out);
}

static void print_heading(const struct slowest_findings *f, const struct slow_call *call,
                          size_t rank)
{
    SCOPED(free_pointer) char *thread = thread_label(f->trace, call->thread);
    bool open_ended = call->partial || call->exit_flags & EXIT_UNFINISHED;
    fprintf(f->out, "\n%zu. %s", rank,
            open_ended                         ? "At least "
            : call->exit_flags == EXIT_BOUNDED ? "At most "
                                               : "");
    print_styled(f, format_duration(call->duration).text, STYLE_BOLD);
    fputs("  ", f->out);
    slowest_print_name(f, call->function, STYLE_PLAIN);
    if (call->has_argument)
        fprintf(f->out, "  arg=%s", format_argument(call->argument).text);
    values_write(f->out, call->values);
    fprintf(f->out, "  %s %s in %s", call->knows_start ? "at" : "until",
            format_moment(call->knows_start ? call->start : call->end).text, thread);
    const char *ending = ending_name(call->exit_flags, false);
    if (ending && call->exit_flags != EXIT_BOUNDED)
        fprintf(f->out, "  [%s]", ending);
    fprintf(f->out, "%s\n", call->triggered ? "  [trigger]" : "");
}

static void print_callers(const struct slowest_findings *f, uint32_t innermost)
{
    const struct profile_node *callers = f->slowest.callers.nodes.items;
    size_t count = 0, index = 0;
    for (uint32_t at = innermost; at != TRACE_NONE; at = callers[at].parent)
        count++;
    for (uint32_t at = innermost; at != TRACE_NONE; at = callers[at].parent, index++) {
        if (index < CALLERS_AT_EACH_END || index + CALLERS_AT_EACH_END >= count) {
            fputs(index ? " < " : INDENT "Called from ", f->out);
            slowest_print_name(f, callers[at].function, STYLE_PLAIN);
        } else if (index == CALLERS_AT_EACH_END) {
            fprintf(f->out, " < (%s more)", format_count(count - 2 * CALLERS_AT_EACH_END).text);
        }
    }
    if (count)
        fputc('\n', f->out);
}

static uint64_t running_time(uint64_t total, struct off_processor off)
{
    return saturating_sub(saturating_sub(total, off.runnable), off.blocked);
}

static void print_limits(const struct slowest_findings *f, const struct slow_call *call)
{
    if (call->exit_flags == EXIT_BOUNDED)
        fputs(INDENT "It ended in a jump to untraced code, whose return could only be bounded.\n",
              f->out);
    if (call->partial)
        fputs(INDENT "It began before the events that the recording has.\n", f->out);
    else if (!call->has_events)
        fputs(INDENT "Its events were overwritten. A larger --memory keeps more.\n", f->out);
    else if (call->unseen && call->knows_start)
        fprintf(f->out,
                INDENT "The events of its first %s are missing. A larger --memory keeps more.\n",
                format_duration(call->unseen).text);
    else if (call->unseen)
        fprintf(f->out,
                INDENT "Its first %s, before its fiber was last resumed, are not broken down.\n",
                format_duration(call->unseen).text);
}

static double percent_of(uint64_t part, uint64_t whole)
{
    return floor(100 * (double)part / (double)whole);
}

static void print_verdict(const struct slowest_findings *f, const struct slow_call *call)
{
    static const char *const states[] = {
        [STATE_RUNNING] = "running",
        [STATE_RUNNABLE] = "runnable: it was preempted and waited for a processor",
        [STATE_BLOCKED] = "blocked: it slept, or waited for a lock or I/O",
    };
    const struct slow_callee *itself = &f->slowest.callees.items[call->first_callee];
    const struct slow_cause *cause = &call->cause;
    uint64_t excess = saturating_sub(itself->total, itself->typical_total);
    const char *extra = call->has_typical ? "extra " : "";
    if (!excess || !call->has_events) {
        if (!excess && call->has_typical && !call->partial)
            fputs(INDENT "It was no slower than a typical call.\n", f->out);
        return;
    }
    if (cause->function == TRACE_NONE && cause->unseen) {
        fprintf(f->out, INDENT "%.0f%% of the %stime is in that first stretch",
                percent_of(cause->function_time, excess), extra);
    } else if (cause->function == TRACE_NONE) {
        fprintf(f->out, INDENT "The %s%s is spread over many callees", extra,
                format_duration(excess).text);
    } else {
        fprintf(f->out, INDENT "%.0f%% of the %stime is in ",
                percent_of(cause->function_time, excess), extra);
        slowest_print_name(f, cause->function, STYLE_YELLOW);
        fputs(cause->unseen                       ? " or its callees"
              : cause->function == call->function ? " itself"
                                                  : "",
              f->out);
    }
    if (cause->state == STATE_BLOCKED && call->waits && call->waits->site.in)
        fputs(", blocked.\n", f->out);
    else if (cause->state == STATE_UNKNOWN)
        fputs(".\n", f->out);
    else
        fprintf(f->out, ", %s%s.\n", cause->function == TRACE_NONE ? "mostly " : "",
                states[cause->state]);
}

static void add_callee(struct table *table, const struct slowest_findings *f,
                       const struct slow_call *call, const struct slow_callee *callee, int indent)
{
    SCOPED(free_pointer) char *name = short_name(f, callee->function);
    if (call->has_typical)
        table_format(table, "+%s", format_duration(callee->total - callee->typical_total).text);
    table_duration(table, callee->total);
    if (call->has_typical)
        table_text(table, callee->typical_calls || callee->typical_total
                              ? format_duration(callee->typical_total).text
                              : "-");
    table_text(table, callee->is_sampled ? "-" : format_count(callee->calls).text);
    uint64_t usual = saturating_round(callee->typical_calls);
    SCOPED(free_pointer) char *remark = NULL;
    if (callee->is_sampled && !callee->samples)
        remark = xstrdup("  (counted)");
    else if (callee->is_sampled)
        remark = xasprintf("  (from %s%s samples)", callee->samples < FEW_SAMPLES ? "only " : "",
                           format_count(callee->samples).text);
    else if (call->has_typical && !callee->typical_calls)
        remark = xstrdup("  (not in a typical call)");
    else if (call->has_typical && usual != callee->calls)
        remark = xasprintf("  (typically %s call%s)", format_count(usual).text, plural(usual));
    table_format(table, "%*s%s%s", 2 * indent, "", name, remark ? remark : "");
    if (callee->function == call->cause.function)
        table_style(table, STYLE_YELLOW);
}

// The middle levels of a very deep tree are left out.
static void print_callees(const struct slowest_findings *f, const struct slow_call *call)
{
    const struct slow_callee *callees = f->slowest.callees.items + call->first_callee;
    uint32_t levels = 0;
    for (size_t i = 1; i < call->callee_count; i++)
        levels = MAX(levels, callees[i].depth);
    if (!levels)
        return;
    SCOPED(table_free) struct table table = {.indent = INDENT "  "};
    if (call->has_typical)
        table_column(&table, "Extra", ALIGN_RIGHT);
    table_column(&table, "Time", ALIGN_RIGHT);
    if (call->has_typical)
        table_column(&table, "Typical", ALIGN_RIGHT);
    table_columns(&table, "Calls", "<Callee");
    uint32_t hidden = (uint32_t)saturating_sub(levels, 2 * LEVELS_AT_EACH_END);
    for (size_t i = 1; i < call->callee_count; i++) {
        uint32_t level = callees[i].depth - 1;
        if (level < LEVELS_AT_EACH_END || level >= LEVELS_AT_EACH_END + hidden) {
            level -= level < LEVELS_AT_EACH_END ? 0 : hidden;
            add_callee(&table, f, call, &callees[i], (int)level);
        } else if (level == LEVELS_AT_EACH_END) {
            for (size_t column = 1; column < table.columns.count; column++)
                table_text(&table, "");
            table_format(&table, "%*s(levels %u to %s are left out)", 2 * (int)level, "", level + 1,
                         format_count(level + hidden).text);
        }
    }
    table_print(&table, f->out);
}

void slowest_print_call(const struct slowest_findings *f, const struct slow_call *call)
{
    print_callers(f, call->caller);
    if (call->has_off)
        fprintf(f->out, INDENT "Running %s, runnable %s, blocked %s\n",
                format_duration(running_time(call->duration, call->off)).text,
                format_duration(call->off.runnable).text, format_duration(call->off.blocked).text);
    print_limits(f, call);
    print_verdict(f, call);
    slowest_print_waits(f, call);
    print_callees(f, call);
}

static void add_group(struct table *table, const struct slowest_findings *f,
                      const struct call_group *group)
{
    if (f->query->tail)
        table_format(table, "%.0f%%", 100 * (double)group->calls / (double)f->slowest.calls.count);
    table_count(table, group->calls);
    table_duration(table, group->total);
    table_duration(table, group_quantile(group, 0.5));
    table_duration(table, group_quantile(group, 0.9));
    table_duration(table, group_quantile(group, 0.99));
    table_duration(table, group->max);
    SCOPED(free_pointer) char *key = group->key.text ? value_text(&group->key) : xstrdup("(none)");
    text_elide(key, NAME_WIDTH);
    table_text(table, key);
}

static void print_groups(const struct slowest_findings *f, size_t count)
{
    static const char *const titles[] = {"Calls", "Total", "Median", "p90", "p99", "Max"};
    const struct slowest *slowest = &f->slowest;
    SCOPED(table_free) struct table table = {.indent = INDENT};
    SCOPED(free_pointer) char *key = text_escape(f->query->by ?: "Cause");
    fputc('\n', f->out);
    if (f->query->tail) {
        fprintf(f->out, "The slowest %g%%: %s call%s of %s or more.\n", f->query->tail,
                format_count(slowest->calls.count).text, plural(slowest->calls.count),
                format_duration(slowest->calls.items[slowest->calls.count - 1].duration).text);
        table_column(&table, "Share", ALIGN_RIGHT);
    }
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_column(&table, titles[i], ALIGN_RIGHT);
    table_column(&table, key, ALIGN_LEFT);
    for (size_t i = 0; i < count; i++)
        add_group(&table, f, &slowest->groups.list.items[i]);
    table_print(&table, f->out);
    if (count < slowest->groups.list.count)
        fprintf(f->out, INDENT "... and %s more; -n 0 shows all\n",
                format_count(slowest->groups.list.count - count).text);
}

// Returns whether any of them was mostly blocked.
static bool print_calls(const struct slowest_findings *f, size_t group_count)
{
    const struct slowest *slowest = &f->slowest;
    size_t count = f->query->tail ? MIN(group_count, (size_t)TAIL_EXAMPLES) : slowest->calls.count;
    bool blocked = false;
    if (f->query->tail)
        fprintf(f->out, "\nThe slowest call of %s:\n",
                count == 1 ? "that cause" : "each main cause");
    for (size_t i = 0; i < count; i++) {
        size_t rank = f->query->tail ? slowest->groups.list.items[i].slowest : i;
        print_heading(f, &slowest->calls.items[rank], rank + 1);
        slowest_print_call(f, &slowest->calls.items[rank]);
        blocked |= slowest->calls.items[rank].cause.state == STATE_BLOCKED;
    }
    return blocked;
}

static void print_closing(const struct slowest_findings *f, bool blocked)
{
    const struct slowest *slowest = &f->slowest;
    const struct slow_call *worst = slowest->calls.items;
    fputc('\n', f->out);
    if (slowest->found > slowest->calls.count && !f->query->tail)
        fprintf(f->out, "These are the slowest %s of %s calls; -n shows more.\n",
                format_count(slowest->calls.count).text, format_count(slowest->found).text);
    if (slowest->nested)
        fprintf(f->out, "%s nested call%s counted as part of the outermost.\n",
                format_count(slowest->nested).text, slowest->nested == 1 ? " is" : "s are");
    if (!f->trace->has_waits)
        fputs("The recording has no context switches, so running and blocked time are unknown.\n",
              f->out);
    if (blocked && !f->trace->has_blocking)
        fputs(
            "Record with --waits to see what a call waited for, and which thread ended the wait.\n",
            f->out);
    if (worst->has_events)
        fprintf(f->out, "To see the slowest in full: fluoro replay --thread %u --from %s --to %s\n",
                f->trace->threads[worst->thread].tid, format_moment(worst->start).text,
                format_moment(worst->end + 1).text);
}

void slowest_print_text(const struct slowest_findings *f)
{
    const struct trace *trace = f->trace;
    const struct slowest *slowest = &f->slowest;
    bool single_calls = trace_has_events(trace);
    for (size_t i = 0; i < slowest->functions.count; i++) {
        if (i && !single_calls)
            fputc('\n', f->out);
        print_summary(f, &slowest->functions.items[i]);
        if (!single_calls)
            print_distribution(f, &slowest->functions.items[i].durations);
    }
    size_t group_count = MIN(slowest->groups.list.count, f->query->limit ?: SIZE_MAX);
    if (group_count)
        print_groups(f, group_count);
    if (group_count && f->query->by)
        return;

    SCOPED(free_pointer) char *pattern = text_escape(f->query->selection.functions[0]);
    if (slowest->calls.count)
        print_closing(f, print_calls(f, group_count));
    else if (single_calls || !slowest->functions.count)
        fprintf(f->out, "No call of %s was selected.\n", pattern);
    if (!single_calls)
        fprintf(
            f->out,
            "\nThis recording's mode, %s, keeps no single calls. To see which were slow and why, "
            "record with\n--mode trace, or with --mode flight --trigger '%s>DURATION'.\n",
            mode_name(trace->mode), pattern);
}
