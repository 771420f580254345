// Callgrind's profile format, with running time, calls and waiting time as events. Every name is
// given a number on first use, which also keeps one that starts with a parenthesis from being taken
// for a number.
#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "export/graph.h"

struct callgrind {
    struct export_job *job;
    FILE *out;
    bool *named; // by function
};

static void write_name(FILE *out, const char *key, uint32_t function, const char *name)
{
    fprintf(out, "%s=(%" PRIu64 ")%s", key, (uint64_t)function + 1, name ? " " : "");
    if (name)
        text_write(out, *name ? name : "???");
    fputc('\n', out);
}

static void write_function(const struct callgrind *c, uint32_t index, bool as_callee)
{
    const struct trace *trace = c->job->trace;
    const struct trace_function *function = &trace->functions[index];
    const char *object =
        function->object == TRACE_NONE ? "" : trace->objects[function->object].path;
    const char *file = function->file ? function->file : "";
    bool first = !c->named[index];
    c->named[index] = true;
    write_name(c->out, as_callee ? "cob" : "ob", index, first ? object : NULL);
    write_name(c->out, as_callee ? "cfi" : "fl", index, first ? file : NULL);
    write_name(c->out, as_callee ? "cfn" : "fn", index, first ? c->job->labels.items[index] : NULL);
}

// Ends a line.
static void write_costs(const struct callgrind *c, uint64_t time, uint64_t waiting, uint64_t calls)
{
    if (c->job->profile->has_times)
        fprintf(c->out, " %" PRIu64, time - MIN(waiting, time));
    fprintf(c->out, " %" PRIu64, calls);
    if (c->job->profile->has_waits)
        fprintf(c->out, " %" PRIu64, waiting);
    fputc('\n', c->out);
}

// After `calls=0`, readers would take the callee's cost for the caller's own.
static void write_edge(const struct callgrind *c, const struct edge *edge, uint32_t line)
{
    write_function(c, edge->callee, true);
    fprintf(c->out, "calls=%" PRIu64 " %u\n%u", MAX(edge->calls, (uint64_t)1),
            c->job->trace->functions[edge->callee].line, line);
    write_costs(c, edge->total, edge->total_waiting, edge->all_calls);
}

static void write_header(const struct callgrind *c)
{
    const struct profile *profile = c->job->profile;
    SCOPED(free_pointer) char *title = export_title(c->job);
    fprintf(c->out, "# callgrind format\nversion: 1\ncreator: fluoro " FLUORO_VERSION "\ncmd: %s\n",
            title);
    SCOPED(vector_free_each) struct notices notes = export_notes(c->job);
    for (size_t i = 0; i < notes.count; i++)
        fprintf(c->out, "desc: Note: %s\n", notes.items[i]);
    fprintf(c->out, "positions: line\n%sevents: %sCalls%s\nsummary:",
            profile->has_waits   ? "event: ns : Running time in nanoseconds\n"
            : profile->has_times ? "event: ns : Time in nanoseconds\n"
                                 : "",
            profile->has_times ? "ns " : "", profile->has_waits ? " Waiting" : "");
    write_costs(c, profile->total, profile->waiting, profile->calls);
}

// Readers find the total of a function that has callers by adding up their calls. One that is a
// root as well needs a caller for that part.
static void write_roots(const struct callgrind *c, const struct edges *edges)
{
    SCOPED(free_pointer) bool *called = xcalloc(c->job->trace->function_count, sizeof *called);
    const char *heading = "\nob=???\nfl=???\nfn=[root]\n";
    for (size_t i = 0; i < edges->count; i++) {
        const struct edge *edge = &edges->items[i];
        if (edge->caller != TRACE_NONE) {
            called[edge->callee] = true;
        } else if (called[edge->callee]) {
            fputs(heading, c->out);
            heading = "";
            write_edge(c, edge, 0);
        }
    }
}

static void write_callgrind(struct export_job *job)
{
    size_t count = job->trace->function_count;
    SCOPED(vector_free) struct edges edges = edges_build(job);
    SCOPED(free_pointer) bool *named = xcalloc(count, sizeof *named);
    SCOPED(free_pointer) size_t *first_edge = xcalloc(count, sizeof *first_edge);
    for (size_t i = edges.count; i-- > 0;)
        if (edges.items[i].caller != TRACE_NONE)
            first_edge[edges.items[i].caller] = i;

    bool any_unknown = false;
    for (size_t i = 0; i < edges.count; i++)
        any_unknown |= edges.items[i].calls_unknown && edges.items[i].caller != TRACE_NONE;
    if (any_unknown)
        export_remark(job, xstrdup("An edge that only samples saw says 1 call, since this format "
                                   "needs a number. The event Calls has the counts."));

    const struct callgrind c = {job, job->out, named};
    write_header(&c);
    for (size_t i = 0; i < job->profile->function_count; i++) {
        const struct profile_function *row = &job->profile->functions[i];
        uint32_t line = job->trace->functions[row->function].line;
        fputc('\n', job->out);
        write_function(&c, row->function, false);
        fprintf(job->out, "%u", line);
        write_costs(&c, row->self, row->waiting, row->calls_unknown ? 0 : row->calls);
        for (size_t at = first_edge[row->function];
             at < edges.count && edges.items[at].caller == row->function; at++)
            write_edge(&c, &edges.items[at], line);
    }
    write_roots(&c, &edges);
}

const struct export_format callgrind_format = {"callgrind", .threads = THREADS_MERGED,
                                               .write_profile = write_callgrind};
