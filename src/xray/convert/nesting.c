// Turns the records of a log into the well-nested events of trace/model.h.
//
// An exit ends the innermost frame of its function, and with it the frames above, which an
// exception or longjmp has left. An exit with no such frame is one of two things. Its call began
// before the thread's first record: then the frame is resumed there, under all else. Or its entry
// was lost, which shows when a frame that was open at the time still gets its own exit: then it is
// skipped. Only what follows tells them apart, so a survey comes before the pass that writes.
#include <stdlib.h>

#include "base/progress.h"
#include "base/units.h"
#include "xray/convert/import.h"
#include "xray/files/repeats.h"
#include "xray/files/threads.h"

enum {
    PROGRESS_STEP = 1 << 16, // records
    MAX_RESUMED = 1 << 20,
    // A log with more exits than this and no entry at all comes from a build without entry sleds.
    MAX_RESUMED_WITHOUT_ENTRIES = 1024,
};

// A call that began before its thread's first record.
struct early_call {
    uint64_t exit; // the number of its exit among the thread's records
    size_t depth;  // of the stack at that exit
    int32_t function;
};

struct thread {
    uint64_t record_count, first_time;
    VECTOR(struct early_call) early; // innermost first

    // While writing.
    struct trace_stream *stream;
    uint64_t written;
    size_t early_ended;
};

struct nesting {
    struct xray_import *import;
    struct xray_threads stacks;
    VECTOR(struct thread) threads; // parallel to `stacks`
    uint64_t origin, record_count, written;
    uint64_t entries, resumed, strays, unwound, steps_back, long_payloads;
};

static uint64_t time_of(const struct nesting *nesting, uint64_t ticks)
{
    return xray_import_ns(nesting->import, ticks - nesting->origin);
}

static void survey_exit(struct thread *thread, struct xray_thread *stack, int32_t function)
{
    size_t depth = xray_depth_of(stack, function);
    if (likely(depth)) {
        stack->frames.count = depth - 1;
        while (thread->early.count && thread->early.items[thread->early.count - 1].depth >= depth)
            thread->early.count--;
    } else if (thread->early.count < MAX_RESUMED) {
        vector_push(&thread->early,
                    (struct early_call){thread->record_count, stack->frames.count, function});
    }
}

static bool survey(void *context, const struct xray_record *record)
{
    struct nesting *nesting = context;
    struct xray_thread *stack = xray_thread_of(&nesting->stacks, record);
    if (unlikely(stack->number == nesting->threads.count)) {
        vector_push(&nesting->threads, (struct thread){.first_time = record->time});
        nesting->origin = MIN(nesting->origin, record->time);
    }
    struct thread *thread = &nesting->threads.items[stack->number];
    nesting->steps_back += record->time < stack->last_time;
    stack->last_time = MAX(stack->last_time, record->time);
    if (!xray_is_event(record)) {
        xray_import_function(nesting->import, record->function, record->kind);
        nesting->entries += xray_is_entry(record);
        if (xray_is_entry(record))
            vector_push(&stack->frames, (struct xray_frame){.function = record->function});
        else
            survey_exit(thread, stack, record->function);
    }
    thread->record_count++;
    nesting->record_count++;
    return true;
}

static void write_threads(struct nesting *nesting)
{
    struct xray_import *import = nesting->import;
    SCOPED(index_free) struct index processes = {0};
    for (size_t i = 0; i < nesting->threads.count; i++) {
        struct xray_thread *stack = &nesting->stacks.items[i];
        stack->frames.count = 0;
        if (index_get(&processes, stack->pid) == NO_INDEX)
            index_put(&processes, stack->pid, xray_import_process(import, stack->pid));
        struct trace_thread row = {
            .process = index_get(&processes, stack->pid),
            .tid = stack->tid,
            .name = "",
            .start = time_of(nesting, nesting->threads.items[i].first_time),
            .end = time_of(nesting, stack->last_time),
        };
        trace_writer_add_thread(import->writer, &row);
        import->file->duration = MAX(import->file->duration, row.end);
    }
}

static void begin_thread(struct nesting *nesting, struct thread *thread, uint64_t time)
{
    thread->stream = trace_stream_open(nesting->import->writer, nesting->stacks.current->number);
    if (nesting->entries == 0 && thread->early.count > MAX_RESUMED_WITHOUT_ENTRIES)
        thread->early.count = 0;
    nesting->resumed += thread->early.count;
    for (size_t i = thread->early.count; i--;) {
        uint32_t function =
            xray_import_function(nesting->import, thread->early.items[i].function, XRAY_EXIT);
        trace_stream_add(
            thread->stream,
            &(struct trace_event){.kind = EVENT_RESUME, .time = time, .function = function});
    }
}

static void write_entry(struct nesting *nesting, struct thread *thread,
                        const struct xray_record *record, uint64_t time)
{
    struct trace_event event = {
        .kind = EVENT_ENTER,
        .time = time,
        .function = xray_import_function(nesting->import, record->function, record->kind),
    };
    trace_stream_add(thread->stream, &event);
    if (unlikely(record->size))
        trace_stream_add(thread->stream, &(struct trace_event){.kind = EVENT_ARGUMENT,
                                                               .time = time,
                                                               .value = xray_argument(record, 0)});
}

static void write_exit(struct nesting *nesting, struct thread *thread, struct xray_thread *stack,
                       const struct xray_record *record, uint64_t time)
{
    size_t depth = 0;
    if (thread->early_ended < thread->early.count &&
        thread->early.items[thread->early_ended].exit == thread->written) {
        thread->early_ended++;
    } else if (!(depth = xray_depth_of(stack, record->function))) {
        nesting->strays++;
        return;
    }
    struct trace_event event = {.kind = EVENT_EXIT, .time = time, .flags = EXIT_UNWOUND};
    for (; stack->frames.count > depth; stack->frames.count--, nesting->unwound++)
        trace_stream_add(thread->stream, &event);
    event.flags = record->kind == XRAY_TAIL_EXIT ? EXIT_TAIL : 0;
    trace_stream_add(thread->stream, &event);
    stack->frames.count -= depth > 0;
}

static void write_event(struct nesting *nesting, struct thread *thread,
                        const struct xray_record *record, uint64_t time)
{
    nesting->long_payloads += record->size > UINT16_MAX;
    struct trace_event event = {
        .kind = record->kind == XRAY_TYPED_EVENT ? EVENT_TYPED : EVENT_CUSTOM,
        .time = time,
        .value = record->type,
        .data = record->size ? record->data : (const uint8_t *)"",
        .size = (uint16_t)MIN(record->size, (uint32_t)UINT16_MAX),
    };
    trace_stream_add(thread->stream, &event);
}

static bool write_record(void *context, const struct xray_record *record)
{
    struct nesting *nesting = context;
    struct xray_thread *stack = xray_thread_of(&nesting->stacks, record);
    if (unlikely(stack->number >= nesting->threads.count))
        return false; // the file has changed since the survey
    struct thread *thread = &nesting->threads.items[stack->number];
    uint64_t time = time_of(nesting, MAX(record->time, thread->first_time));
    if (unlikely(!thread->stream))
        begin_thread(nesting, thread, time);
    if (xray_is_entry(record)) {
        vector_push(&stack->frames, (struct xray_frame){.function = record->function});
        write_entry(nesting, thread, record, time);
    } else if (xray_is_event(record)) {
        write_event(nesting, thread, record, time);
    } else {
        write_exit(nesting, thread, stack, record, time);
    }
    // XRay often loses a thread's last buffer, so nothing is known of the time after this.
    if (unlikely(++thread->written == thread->record_count)) {
        trace_stream_close(thread->stream, time_of(nesting, stack->last_time));
        thread->stream = NULL;
    }
    if (++nesting->written % PROGRESS_STEP == 0)
        progress_advance(PROGRESS_STEP);
    return true;
}

static void warn_of(struct trace *trace, uint64_t count, const char *noun, const char *rest)
{
    if (count)
        trace_warn(trace, "%s %s%s %s", format_count(count).text, noun, plural(count), rest);
}

static void report(const struct nesting *nesting, uint64_t repeats)
{
    struct trace *trace = nesting->import->file;
    if (trace->ticks_per_second == 0)
        trace_warn(trace, "%s gives no clock frequency; each tick is shown as a nanosecond",
                   trace->path);
    warn_of(trace, nesting->resumed, "call",
            "began before the first record of a thread: timed from there, and not counted. XRay "
            "does not say how many records are missing");
    warn_of(trace, nesting->strays, "exit", "had no entry in the log: skipped");
    warn_of(trace, nesting->unwound, "call",
            "had no exit in the log, as after an exception or longjmp: ended at the exit of a "
            "caller, with the calls until then as callees");
    warn_of(trace, repeats, "record", "came twice, as XRay writes them after a fork: read once");
    warn_of(trace, nesting->steps_back, "record",
            "stepped back in time: given the time of the record before");
    warn_of(trace, nesting->long_payloads, "event", "had over 65,535 bytes: cut to that");
}

static void free_nesting(struct nesting *nesting)
{
    for (size_t i = 0; i < nesting->threads.count; i++)
        free(nesting->threads.items[i].early.items);
    free(nesting->threads.items);
    xray_threads_free(&nesting->stacks);
}

bool xray_import_log(struct xray_import *import, struct error *err)
{
    struct xray_log *log = import->log = xray_log_open(import->file, err);
    if (!log)
        return false;
    import->file->version = log->header.version;
    import->file->ticks_per_second = log->header.ticks_per_second;
    xray_import_begin(import, log->format == XRAY_FORMAT_FDR ? MODE_FLIGHT : MODE_TRACE, 0);

    SCOPED(xray_reading_free) struct xray_reading reading = {.log = log};
    SCOPED(free_nesting) struct nesting nesting = {.import = import, .origin = UINT64_MAX};
    // Old basic logs have padding where the pid is now.
    nesting.stacks.ignore_pids = log->format == XRAY_FORMAT_BASIC && log->header.version < 3;
    if (!xray_reading_plan(&reading, err) || !xray_reading_run(&reading, survey, &nesting, err))
        return false;
    write_threads(&nesting);
    progress_begin("Converting", nesting.record_count);
    bool read = xray_reading_run(&reading, write_record, &nesting, err);
    progress_end();
    report(&nesting, reading.repeat_count);
    return read;
}
