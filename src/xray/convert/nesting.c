// An exit ends the innermost frame of its function, and with it the frames above, which an
// exception or longjmp has left. An exit with no such frame is one of two things. Its call began
// before the thread's first record: then the frame is resumed there, under all else. Or its entry
// was lost, which shows when a frame that was open at the time still gets its own exit: then it is
// skipped. Only what follows tells them apart, so a survey comes before the pass that writes.
#include "xray/convert/nesting.h"

#include <stdlib.h>

#include "base/progress.h"
#include "base/units.h"
#include "trace/source.h"
#include "trace/writer.h"
#include "xray/files/repeats.h"
#include "xray/files/stacks.h"

enum {
    NS_PER_SECOND = 1000000000,
    MAX_RESUMED = 1 << 20,
    // A log with more exits than this and no entry at all comes from a build without entry sleds.
    MAX_RESUMED_WITHOUT_ENTRIES = 1024,
};

struct early_call {
    uint64_t exit; // the number of its exit among the thread's records
    size_t depth;  // of the stack at that exit
    int32_t function;
};

struct thread {
    uint64_t record_count, first_time, last_time;
    VECTOR(struct early_call) early; // innermost first

    // While writing.
    struct trace_stream *stream;
    uint64_t written;
    size_t early_ended;
};

struct nesting {
    struct xray_log *log;
    struct xray_functions *functions;
    struct xray_stacks stacks;
    VECTOR(struct thread) threads;
    struct trace_writer *writer;
    uint64_t origin, ticks_per_second;
    uint64_t entries, resumed, strays, unwound, steps_back, long_payloads;
};

uint64_t xray_ticks_to_ns(uint64_t ticks, uint64_t ticks_per_second)
{
    const uint64_t latest = UINT64_C(1) << 62;
    if (ticks_per_second == NS_PER_SECOND)
        return MIN(ticks, latest);
    unsigned __int128 ns = (unsigned __int128)ticks * NS_PER_SECOND / ticks_per_second;
    return ns < latest ? (uint64_t)ns : latest;
}

static uint64_t time_of(const struct nesting *nesting, uint64_t ticks)
{
    return xray_ticks_to_ns(ticks - nesting->origin, nesting->ticks_per_second);
}

// Old basic logs have padding where the pid is now.
static bool has_pids(const struct xray_log *log)
{
    return log->format != XRAY_FORMAT_BASIC || log->header.version >= 3;
}

static void survey_exit(struct thread *thread, struct xray_stack *stack, int32_t function)
{
    size_t depth = xray_stack_find(stack, function);
    if (likely(depth)) {
        stack->functions.count = depth - 1;
        while (thread->early.count && thread->early.items[thread->early.count - 1].depth >= depth)
            thread->early.count--;
    } else if (thread->early.count < MAX_RESUMED) {
        vector_push(&thread->early,
                    (struct early_call){thread->record_count, stack->functions.count, function});
    }
}

static bool survey(void *context, const struct xray_record *records, size_t count)
{
    struct nesting *nesting = context;
    for (const struct xray_record *record = records; record < records + count; record++) {
        struct xray_stack *stack = xray_stack_of(&nesting->stacks, record);
        if (unlikely(nesting->stacks.current == nesting->threads.count)) {
            vector_push(&nesting->threads, (struct thread){.first_time = record->time});
            nesting->origin = MIN(nesting->origin, record->time);
        }
        struct thread *thread = &nesting->threads.items[nesting->stacks.current];
        nesting->steps_back += record->time < thread->last_time;
        thread->last_time = MAX(thread->last_time, record->time);
        if (!xray_is_event(record)) {
            xray_functions_row(nesting->functions, record->function, record->kind);
            nesting->entries += xray_is_entry(record);
            if (xray_is_entry(record))
                vector_push(&stack->functions, record->function);
            else
                survey_exit(thread, stack, record->function);
        }
        thread->record_count++;
    }
    return true;
}

static void write_tables(struct nesting *nesting)
{
    struct trace *trace = nesting->log->trace;
    for (size_t i = 0; i < trace->object_count; i++)
        trace_writer_add_object(nesting->writer, &trace->objects[i]);
    for (size_t i = 0; i < trace->function_count; i++)
        trace_writer_add_function(
            nesting->writer, &(struct trace_function){
                                 .name = "", .symbol = "", .object = trace->functions[i].object});

    SCOPED(map_free) struct map processes = {0};
    for (size_t i = 0; i < nesting->threads.count; i++) {
        struct xray_stack *stack = &nesting->stacks.threads.items[i];
        const struct thread *thread = &nesting->threads.items[i];
        stack->functions.count = 0;
        if (!map_get(&processes, stack->pid)) {
            struct trace_process process = {
                .pid = stack->pid,
                .name = xray_functions_program(nesting->functions),
                .wait_status = -1,
            };
            trace_writer_add_process(nesting->writer, &process);
            map_put(&processes, stack->pid, trace_add_process(trace, &process) + 1);
        }
        struct trace_thread row = {
            .process = (uint32_t)map_get(&processes, stack->pid) - 1,
            .tid = stack->tid,
            .name = "",
            .start = time_of(nesting, thread->first_time),
            .end = time_of(nesting, thread->last_time),
        };
        trace_writer_add_thread(nesting->writer, &row);
        trace_add_thread(trace, &row);
        trace->duration = MAX(trace->duration, row.end);
    }
}

static void begin_thread(struct nesting *nesting, struct thread *thread, uint64_t time)
{
    thread->stream = trace_stream_open(nesting->writer, (uint32_t)nesting->stacks.current);
    if (nesting->entries == 0 && thread->early.count > MAX_RESUMED_WITHOUT_ENTRIES)
        thread->early.count = 0;
    nesting->resumed += thread->early.count;
    for (size_t i = thread->early.count; i--;) {
        uint32_t function =
            xray_functions_row(nesting->functions, thread->early.items[i].function, XRAY_EXIT);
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
        .function = xray_functions_row(nesting->functions, record->function, record->kind),
    };
    trace_stream_add(thread->stream, &event);
    if (unlikely(record->size))
        trace_stream_add(thread->stream, &(struct trace_event){.kind = EVENT_ARGUMENT,
                                                               .time = time,
                                                               .value = xray_argument(record, 0)});
}

static void write_exit(struct nesting *nesting, struct thread *thread, struct xray_stack *stack,
                       const struct xray_record *record, uint64_t time)
{
    size_t depth = 0;
    if (thread->early_ended < thread->early.count &&
        thread->early.items[thread->early_ended].exit == thread->written) {
        thread->early_ended++;
    } else if (!(depth = xray_stack_find(stack, record->function))) {
        nesting->strays++;
        return;
    }
    struct trace_event event = {.kind = EVENT_EXIT, .time = time, .flags = EXIT_UNWOUND};
    for (; stack->functions.count > depth; stack->functions.count--, nesting->unwound++)
        trace_stream_add(thread->stream, &event);
    event.flags = record->kind == XRAY_TAIL_EXIT ? EXIT_TAIL : 0;
    trace_stream_add(thread->stream, &event);
    stack->functions.count -= depth > 0;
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

static bool write_records(void *context, const struct xray_record *records, size_t count)
{
    struct nesting *nesting = context;
    for (const struct xray_record *record = records; record < records + count; record++) {
        struct xray_stack *stack = xray_stack_of(&nesting->stacks, record);
        if (unlikely(nesting->stacks.current >= nesting->threads.count))
            return false; // the file has changed since the survey
        struct thread *thread = &nesting->threads.items[nesting->stacks.current];
        uint64_t time = time_of(nesting, MAX(record->time, thread->first_time));
        if (unlikely(!thread->stream))
            begin_thread(nesting, thread, time);
        if (xray_is_entry(record)) {
            vector_push(&stack->functions, record->function);
            write_entry(nesting, thread, record, time);
        } else if (xray_is_event(record)) {
            write_event(nesting, thread, record, time);
        } else {
            write_exit(nesting, thread, stack, record, time);
        }
        // XRay often loses a thread's last buffer, so nothing is known of the time after this.
        if (unlikely(++thread->written == thread->record_count)) {
            trace_stream_close(thread->stream, time_of(nesting, thread->last_time));
            thread->stream = NULL;
        }
    }
    progress_advance(count);
    return true;
}

static void warn_of(struct trace *trace, uint64_t count, const char *noun, const char *rest)
{
    if (count)
        trace_warn(trace, "%s %s%s %s", format_count(count).text, noun, plural(count), rest);
}

static void report(const struct nesting *nesting, uint64_t repeats)
{
    struct trace *trace = nesting->log->trace;
    if (nesting->log->header.ticks_per_second == 0)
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
    xray_stacks_free(&nesting->stacks);
}

static bool write_log(struct nesting *nesting, const struct xray_reading *reading, int fd,
                      struct error *err)
{
    struct trace_header header = {
        .mode = MODE_TRACE,
        .command = "",
        .host = "",
        .architecture = "",
        .clock = "",
        .options = "",
        .ticks_per_second = NS_PER_SECOND,
        .runs = 1,
    };
    nesting->writer = trace_writer_new(fd, "a scratch file under TMPDIR", &header);
    write_tables(nesting);
    uint64_t total = 0;
    for (size_t i = 0; i < nesting->threads.count; i++)
        total += nesting->threads.items[i].record_count;
    progress_begin("Converting", total);
    bool read = xray_reading_run(reading, write_records, nesting, err);
    progress_end();
    struct error ignored = {0};
    return trace_writer_finish(nesting->writer, nesting->log->trace->duration,
                               read ? err : &ignored) &&
           read;
}

bool xray_nest(struct xray_log *log, struct xray_functions *functions, int fd, struct error *err)
{
    SCOPED(xray_reading_free) struct xray_reading reading = {.log = log};
    SCOPED(free_nesting)
    struct nesting nesting = {
        .log = log,
        .functions = functions,
        .stacks = {.ignore_pids = !has_pids(log)},
        .origin = UINT64_MAX,
        .ticks_per_second =
            log->header.ticks_per_second ? log->header.ticks_per_second : NS_PER_SECOND,
    };
    if (!xray_reading_plan(&reading, err) || !xray_reading_run(&reading, survey, &nesting, err) ||
        !write_log(&nesting, &reading, fd, err))
        return false;
    report(&nesting, reading.repeat_count);
    return true;
}
