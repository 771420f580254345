#include "cli/text/profile_text.h"

#include "analysis/profile/notices.h"
#include "analysis/walk/lookup.h"
#include "analysis/walk/saturate.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/names.h"

enum { COMMAND_WIDTH = 48, NAME_WIDTH_LEAST = 32, NAME_WIDTH_MOST = 80 };

void print_headline(FILE *out, const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    SCOPED(free_pointer) char *title = text_escape(*trace->command ? trace->command : trace->path);
    text_elide(title, COMMAND_WIDTH);
    fprintf(out, "%s%s%s: %s mode", terminal_style(out, STYLE_BOLD), title,
            terminal_style(out, STYLE_PLAIN), mode_name(trace->mode));
    if (trace->runs > 1)
        fprintf(out, ", %s %s", format_count(trace->runs).text, trace->period ? "periods" : "runs");
    if (trace->duration)
        fprintf(out, ", %s", format_duration(trace->duration).text);
    if (profile_is_sampled_only(profile))
        fprintf(out, ", %s sample%s", format_count(trace->sampling.count).text,
                plural(trace->sampling.count));
    else
        fprintf(out, ", %s call%s", format_count(profile->calls).text, plural(profile->calls));
    if (trace->process_count > 1)
        fprintf(out, ", %s processes", format_count(trace->process_count).text);
    if (trace->thread_count > 1)
        fprintf(out, ", %s threads", format_count(trace->thread_count).text);
}

void print_marks_key(FILE *out, const struct marks *marks)
{
    if (marks->uncertain || marks->unfinished || marks->holds_counted || marks->bounded ||
        marks->jumps_out)
        fputc('\n', out);
    if (marks->uncertain)
        fputs("~ uncertain: it rests on few samples, or on only the calls that were timed\n", out);
    if (marks->holds_counted)
        fputs("+ includes the time of counted callees\n", out);
    if (marks->jumps_out)
        fputs("< perhaps less: some calls ended in a jump to untraced code, whose return could "
              "only be bounded\n",
              out);
    if (marks->bounded)
        fputs("<= some of these calls may have come through other counted or inlined functions\n",
              out);
    if (marks->unfinished)
        fputs("* some calls were unfinished when the recording ended\n", out);
}

void print_thread_heading(FILE *out, const struct trace *trace, uint32_t thread)
{
    fputc('\n', out);
    if (thread == TRACE_NONE)
        return;
    const struct trace_thread *row = &trace->threads[thread];
    SCOPED(free_pointer) char *name = text_escape(row->name);
    fprintf(out, "%sThread %u%s%s%s", terminal_style(out, STYLE_BOLD), row->tid, *name ? " " : "",
            name, terminal_style(out, STYLE_PLAIN));
    if (trace->process_count > 1)
        fprintf(out, ", process %u", process_id(trace, row->process));
    fputc('\n', out);
}

void print_no_calls(const struct trace *trace)
{
    puts(trace->function_count ? "\nNo calls to show."
                               : "\nThe recording holds no calls. 'fluoro doctor PROGRAM' tells "
                                 "whether a program can be traced.");
}

size_t name_width(FILE *out, size_t taken, bool full)
{
    if (full)
        return SIZE_MAX;
    size_t columns = terminal_width(out);
    return columns ? MAX(saturating_sub(columns, taken), (size_t)NAME_WIDTH_LEAST)
                   : NAME_WIDTH_MOST;
}

void table_self_time(struct table *table, uint64_t ns, bool uncertain, struct marks *marks)
{
    marks->uncertain |= uncertain;
    if (uncertain)
        table_format(table, "~%s", format_duration(ns).text);
    else
        table_duration(table, ns);
}

void table_call_time(struct table *table, uint64_t ns, bool uncertain, bool jumps_out,
                     struct marks *marks)
{
    marks->jumps_out |= jumps_out && !uncertain;
    if (jumps_out && !uncertain)
        table_format(table, "<%s", format_duration(ns).text);
    else
        table_self_time(table, ns, uncertain, marks);
}

void table_running(struct table *table, uint64_t ns, bool uncertain, bool holds_counted,
                   struct marks *marks)
{
    marks->holds_counted |= holds_counted;
    if (holds_counted)
        table_format(table, "+%s", format_duration(ns).text);
    else
        table_self_time(table, ns, uncertain, marks);
}

struct wait_columns wait_columns_of(const struct profile *profile, bool forced)
{
    uint64_t least = forced ? 0 : profile->total / 100;
    return (struct wait_columns){saturating_sub(profile->waiting, profile->preempted) > least,
                                 profile->preempted > least};
}

void table_wait_columns(struct table *table, struct wait_columns columns)
{
    table_column(table, columns.blocked || columns.preempted ? "Running" : "Self", ALIGN_RIGHT);
    if (columns.blocked)
        table_column(table, "Blocked", ALIGN_RIGHT);
    if (columns.preempted)
        table_column(table, "Preempted", ALIGN_RIGHT);
}

void table_waits(struct table *table, struct wait_columns columns, uint64_t waiting,
                 uint64_t preempted)
{
    if (columns.blocked)
        table_duration(table, saturating_sub(waiting, preempted));
    if (columns.preempted)
        table_duration(table, MIN(preempted, waiting));
}

const char *kind_suffix(enum frame_kind kind)
{
    return kind == FRAME_INLINED ? " [inlined]" : "";
}

void table_calls(struct table *table, uint64_t calls, bool unfinished, struct marks *marks)
{
    marks->unfinished |= unfinished;
    if (unfinished)
        table_format(table, "*%s", format_count(calls).text);
    else
        table_count(table, calls);
}

void table_function(struct table *table, const struct trace *trace,
                    const struct profile_function *row, size_t width)
{
    SCOPED(free_pointer) char *name = name_shorten(trace->functions[row->function].name, width);
    if (row->muted) {
        table_format(table, "%s [muted at %s]", name, format_duration(row->muted_at).text);
        table_style(table, STYLE_YELLOW);
    } else {
        table_format(table, "%s%s", name,
                     row->time_in_caller ? " [time in callers]" : kind_suffix(row->kind));
    }
}

void table_location(struct table *table, const struct trace *trace, uint32_t function)
{
    const struct trace_function *row = &trace->functions[function];
    const char *place = row->file ? row->file : row->unit;
    place = place ? place : object_path(trace, row);
    if (row->file && row->line)
        table_format(table, "%s:%u", source_short_path(row->file), row->line);
    else
        table_text(table, place ? source_short_path(place) : "");
    table_style(table, STYLE_DIM);
}

uint64_t profile_weight(const struct profile *profile)
{
    return profile->has_times ? saturating_sub(profile->total, profile->waiting) : profile->calls;
}

uint64_t profile_elapsed(const struct profile *profile)
{
    return MIN(profile->total, profile->trace->duration ?: UINT64_MAX);
}

uint64_t function_weight(const struct profile *profile, const struct profile_function *row)
{
    return profile->has_times ? saturating_sub(row->self, row->waiting) : row->calls;
}
