// The call graph for Graphviz. A box is darker the more it ran itself, and an arrow is thicker
// the more time it carries; without times, both go by calls.
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "export/graph.h"

// Graphviz refuses a string of 16 KB.
enum { LABEL_COLUMNS = 100, TEXT_COLUMNS = 1000 };

// Within quotes, where Graphviz expands backslashes and entities.
static void write_text(FILE *out, const char *escaped, size_t columns)
{
    SCOPED(free_pointer) char *text = xstrdup(escaped);
    text_elide(text, columns);
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        if (*at == '&')
            fputs("&amp;", out);
        else
            fputc(*at, out);
    }
}

static double share(const struct profile *profile, uint64_t time, uint64_t calls)
{
    uint64_t whole = profile->has_times ? profile->total - MIN(profile->waiting, profile->total)
                                        : profile->calls;
    return whole ? (double)(profile->has_times ? time : calls) / (double)whole : 0;
}

// The exact numbers, as attributes for gvpr and scripts.
static void write_numbers(const struct export_job *job, bool has_calls, uint64_t calls,
                          uint64_t total)
{
    if (has_calls)
        fprintf(job->out, ", calls=%" PRIu64, calls);
    if (job->profile->has_times)
        fprintf(job->out, ", total_ns=%" PRIu64, total);
}

static void write_node(const struct export_job *job, const struct profile_function *row)
{
    FILE *out = job->out;
    const char *label = job->labels.items[row->function];
    fprintf(out, "  f%u [label=\"", row->function);
    write_text(out, label, LABEL_COLUMNS);
    if (!row->calls_unknown)
        fprintf(out, "\\n%s call%s%s", format_count(row->calls).text, plural(row->calls),
                row->muted ? ", then muted" : "");
    if (job->profile->has_times)
        fprintf(out, "\\ntotal %s, self %s", format_duration(row->total).text,
                format_duration(row->self).text);
    if (row->waiting)
        fprintf(out, ", of which %s waiting", format_duration(row->waiting).text);
    if (text_width(label) > LABEL_COLUMNS) {
        fputs("\", tooltip=\"", out);
        write_text(out, label, TEXT_COLUMNS);
    }
    fprintf(out, "\", fillcolor=\"0.07 %.2f 1\"",
            0.8 * sqrt(share(job->profile, SELF_RUNNING(row), row->calls)));
    write_numbers(job, !row->calls_unknown, row->calls, row->total);
    if (job->profile->has_times)
        fprintf(out, ", self_ns=%" PRIu64, row->self);
    if (job->profile->has_waits)
        fprintf(out, ", waiting_ns=%" PRIu64, row->waiting);
    fputs("];\n", out);
}

static void write_edge(const struct export_job *job, const struct edge *edge)
{
    fprintf(job->out, "  f%u -> f%u [label=\"", edge->caller, edge->callee);
    if (!edge->calls_unknown)
        fprintf(job->out, " %s call%s", format_count(edge->calls).text, plural(edge->calls));
    if (job->profile->has_times && edge->caller != edge->callee)
        fprintf(job->out, "%s %s", edge->calls_unknown ? "" : "\\n",
                format_duration(edge->total).text);
    fprintf(job->out, "\", penwidth=%.1f",
            1 + 4 * share(job->profile, TOTAL_RUNNING(edge), edge->all_calls));
    write_numbers(job, !edge->calls_unknown, edge->calls, edge->total);
    fputs("];\n", job->out);
}

static void write_dot(struct export_job *job)
{
    SCOPED(vector_free) struct edges edges = edges_build(job);
    SCOPED(free_pointer) char *title = export_title(job);
    SCOPED(vector_free_each) struct notices notes = export_notes(job);
    fputs("digraph calls {\n  graph [fontname=sans, labelloc=t, labeljust=l, label=\"", job->out);
    write_text(job->out, title, LABEL_COLUMNS);
    for (size_t i = 0; i < notes.count; i++) {
        fputs("\\l\" +\n    \"", job->out);
        write_text(job->out, notes.items[i], TEXT_COLUMNS);
    }
    fputs("\\l\"];\n"
          "  node [fontname=sans, fontsize=11, shape=box, style=\"filled,rounded\"];\n"
          "  edge [fontname=sans, fontsize=9, color=gray40];\n",
          job->out);
    for (size_t i = 0; i < job->profile->function_count; i++)
        write_node(job, &job->profile->functions[i]);
    for (size_t i = 0; i < edges.count && edges.items[i].caller != TRACE_NONE; i++)
        write_edge(job, &edges.items[i]);
    fputs("}\n", job->out);
}

const struct export_format dot_format = {"dot", .threads = THREADS_MERGED,
                                         .write_profile = write_dot};
