// An XRay basic log, version 3, with times in nanoseconds. `llvm-xray account` gives up on a log in
// which an exit is missing, or a time is below the first one other than 0. So every entry has its
// exit, and the earliest entry of all threads goes first.
#include "base/map.h"
#include "base/memory.h"
#include "base/units.h"
#include "export/export.h"
#include "format/counter.h"
#include "format/xray_files.h"

struct xray {
    struct export_job *job;
    const int32_t *ids; // by function
    uint32_t tid, pid;
    uint32_t thread;
    uint64_t resumed;
    uint64_t jump_end; // of the last call that was ended at its jump
    uint64_t latest;   // the time of the thread's last record
    struct call earliest;
    uint32_t earliest_thread; // TRACE_NONE if there is none, and once the walk has passed it
    uint64_t shift;           // keeps the first time from being 0
};

// A function that has no id in a sled map, such as a named span, counts down from the program's
// highest possible one.
static int32_t *choose_ids(const struct trace *trace)
{
    int32_t *ids = xcalloc(trace->function_count, sizeof *ids);
    SCOPED(map_free) struct map taken = {0};
    uint32_t spare = XRAY_FUNCTION_MASK;
    for (size_t i = 0; i < trace->function_count; i++) {
        const struct trace_function *function = &trace->functions[i];
        uint64_t id = (uint64_t)function->object << XRAY_OBJECT_SHIFT | function->xray_id;
        while (!(id & XRAY_FUNCTION_MASK) || id > INT32_MAX || map_get(&taken, id))
            id = spare--;
        map_put(&taken, id, 1);
        ids[i] = (int32_t)id;
    }
    return ids;
}

static bool begin_thread(void *context, uint32_t thread)
{
    struct xray *x = context;
    const struct trace *trace = x->job->trace;
    x->thread = thread;
    x->latest = x->jump_end = 0;
    x->tid = trace->threads[thread].tid;
    x->pid = trace->processes[trace->threads[thread].process].pid;
    return true;
}

static struct xray_basic_function put_record(struct xray *x, enum xray_kind kind, uint32_t function,
                                             uint64_t time)
{
    const struct xray_basic_function record = {.kind = kind,
                                               .function = x->ids[function],
                                               .time = time + x->shift,
                                               .tid = x->tid,
                                               .pid = x->pid};
    fwrite_unlocked(&record, sizeof record, 1, x->job->out);
    x->latest = time;
    return record;
}

static void put_entry(struct xray *x, const struct call *call)
{
    x->resumed += call->resumed;
    struct xray_basic_function entry = put_record(
        x, call->has_argument ? XRAY_ENTER_ARG : XRAY_ENTER, call->function, call->start);
    if (call->has_argument) {
        const struct xray_basic_argument record = xray_argument_of(&entry, call->argument);
        fwrite_unlocked(&record, sizeof record, 1, x->job->out);
    }
}

static bool find_earliest(void *context, const struct call *call)
{
    struct xray *x = context;
    if (x->earliest_thread == TRACE_NONE || call->start < x->earliest.start) {
        x->earliest = *call;
        x->earliest_thread = x->thread;
    }
    return x->thread + 1 < x->job->trace->thread_count; // the last has no earlier call to come
}

static bool enter(void *context, const struct call *call)
{
    struct xray *x = context;
    if (x->thread == x->earliest_thread)
        x->earliest_thread = TRACE_NONE;
    else
        put_entry(x, call);
    return true;
}

// XRay ends a call at its jump, and so those that had jumped to it.
static bool leave(void *context, const struct call *call)
{
    struct xray *x = context;
    bool bounded = call->exit_flags == EXIT_BOUNDED;
    uint64_t time = call->end;
    if (bounded && (call->has_jumped || call->end == x->jump_end)) {
        time = MAX(MAX(call->has_jumped ? call->jumped : 0, call->start), x->latest);
        x->jump_end = call->end;
    }
    put_record(x, call->exit_flags & EXIT_TAIL ? XRAY_TAIL_EXIT : XRAY_EXIT, call->function, time);
    return true;
}

static bool write_xray(struct export_job *job, struct error *err)
{
    const struct xray_file_header header = xray_header(XRAY_FILE_BASIC, NS_PER_SECOND, 0);
    fwrite_unlocked(&header, sizeof header, 1, job->out);
    SCOPED(free_pointer) int32_t *ids = choose_ids(job->trace);
    struct xray x = {job, ids, .earliest_thread = TRACE_NONE};
    const struct call_visitor finder = {begin_thread, find_earliest, .context = &x};
    if (!calls_walk(job->trace, &job->options.selection, &finder, err))
        return false;
    if (x.earliest_thread != TRACE_NONE) {
        x.shift = x.earliest.start == 0;
        begin_thread(&x, x.earliest_thread);
        put_entry(&x, &x.earliest);
    }
    const struct call_visitor visitor = {begin_thread, enter, leave, .context = &x};
    if (!export_walk(job, &visitor, err))
        return false;
    if (sampling_is_enough(&job->trace->sampling))
        export_remark(job, xstrdup("Left out: the samples, which this format cannot hold."));
    if (x.resumed)
        export_remark(job,
                      xasprintf("The log has an entry for %s frame%s whose call began earlier. "
                                "XRay's tools count each as a call.",
                                format_count(x.resumed).text, plural(x.resumed)));
    return true;
}

const struct export_format xray_format = {"xray", .binary = true, .write_timeline = write_xray};
