// A basic log, unless the trace has events: only an FDR log can hold those.

#include "base/bytes.h"
#include "base/units.h"
#include "xray/commands/convert.h"

enum { BUFFER_SIZE = 1 << 20, MICROSECONDS = 1000000 };

static bool find_events(void *context, const struct xray_record *records, size_t count)
{
    bool *found = context;
    for (size_t i = 0; i < count; i++)
        *found |= xray_is_event(&records[i]);
    return !*found;
}

struct basic_output {
    FILE *out;
    bool has_pids;
};

static bool write_basic(void *context, const struct xray_record *records, size_t count)
{
    const struct basic_output *output = context;
    for (const struct xray_record *record = records; record < records + count; record++) {
        if (record->flags & XRAY_UNFINISHED)
            continue;
        struct xray_basic_function call = {
            .cpu = (uint8_t)record->cpu,
            .kind = record->kind,
            .function = record->function,
            .time = record->time,
            .tid = record->tid,
            .pid = output->has_pids ? record->pid : 0,
        };
        fwrite_unlocked(&call, sizeof call, 1, output->out);
        for (size_t i = 0; i < xray_argument_count(record); i++) {
            struct xray_basic_argument argument = xray_argument_of(&call, xray_argument(record, i));
            fwrite_unlocked(&argument, sizeof argument, 1, output->out);
        }
    }
    return !ferror_unlocked(output->out);
}

struct fdr_output {
    FILE *out;
    struct bytes buffer;
    struct xray_record last; // its thread, processor and time
    uint64_t buffer_count, empty_events, long_ids;
};

// Sets one member of a zeroed record, whose other bytes an initialiser might leave undefined.
#define APPEND_METADATA(output, tag_, member, ...)                         \
    do {                                                                   \
        struct xray_fdr_metadata metadata = {.tag = (tag_), .bytes = {0}}; \
        metadata.member = (__typeof__(metadata.member))__VA_ARGS__;        \
        bytes_append(&(output)->buffer, &metadata, sizeof metadata);       \
    } while (0)

static void end_buffer(struct fdr_output *output)
{
    if (output->buffer.size == 0)
        return;
    struct xray_fdr_metadata extents = {.tag = XRAY_FDR_EXTENTS, .bytes = {0}};
    extents.extents = output->buffer.size;
    fwrite_unlocked(&extents, sizeof extents, 1, output->out);
    fwrite_unlocked(output->buffer.data, 1, output->buffer.size, output->out);
    output->buffer.size = 0;
}

// The wall time is not known here. llvm-xray orders buffers by it, and only if both of its parts
// rise, so both hold the buffer's number.
static void begin_buffer(struct fdr_output *output, const struct xray_record *record)
{
    end_buffer(output);
    uint64_t number = output->buffer_count++;
    APPEND_METADATA(output, XRAY_FDR_NEW_BUFFER, tid, record->tid);
    APPEND_METADATA(output, XRAY_FDR_WALL_TIME, wall,
                    {(int64_t)number, (int32_t)(number % MICROSECONDS)});
    APPEND_METADATA(output, XRAY_FDR_PID, pid, record->pid);
}

// Returns the record's delta.
static uint32_t advance(struct fdr_output *output, const struct xray_record *record)
{
    const struct xray_record last = output->last;
    output->last = *record;
    bool begins = output->buffer.size == 0 || output->buffer.size >= BUFFER_SIZE ||
                  record->tid != last.tid || record->pid != last.pid;
    if (begins)
        begin_buffer(output, record);
    if (begins || record->cpu != last.cpu)
        APPEND_METADATA(output, XRAY_FDR_NEW_CPU, cpu, {record->cpu, record->time});
    else if (record->time - last.time > XRAY_FDR_MAX_DELTA)
        APPEND_METADATA(output, XRAY_FDR_TSC_WRAP, time, record->time);
    else
        return (uint32_t)(record->time - last.time);
    return 0;
}

static void append_event(struct fdr_output *output, const struct xray_record *record)
{
    if (record->size == 0) {
        output->empty_events++;
        return;
    }
    int32_t delta = (int32_t)advance(output, record);
    APPEND_METADATA(output,
                    record->kind == XRAY_TYPED_EVENT ? XRAY_FDR_TYPED_EVENT : XRAY_FDR_CUSTOM_EVENT,
                    event, {(int32_t)record->size, delta, record->type});
    bytes_append(&output->buffer, record->data, record->size);
}

static void append_call(struct fdr_output *output, const struct xray_record *record)
{
    struct xray_fdr_function call = {
        .word = xray_fdr_function_word((uint32_t)record->function, record->kind),
        .delta = advance(output, record),
    };
    output->long_ids += call.word >> XRAY_FDR_ID_SHIFT != (uint32_t)record->function;
    bytes_append(&output->buffer, &call, sizeof call);
    for (size_t i = 0; i < xray_argument_count(record); i++)
        APPEND_METADATA(output, XRAY_FDR_ARGUMENT, argument, xray_argument(record, i));
}

static bool write_fdr(void *context, const struct xray_record *records, size_t count)
{
    struct fdr_output *output = context;
    for (size_t i = 0; i < count; i++) {
        if (xray_is_event(&records[i]))
            append_event(output, &records[i]);
        else if (!(records[i].flags & XRAY_UNFINISHED))
            append_call(output, &records[i]);
    }
    return !ferror_unlocked(output->out);
}

static bool convert_to_fdr(const struct xray_conversion *conversion, struct xray_file_header header,
                           struct error *err)
{
    struct xray_log *log = conversion->input->log;
    header.version = XRAY_FDR_VERSION;
    header.type = XRAY_FILE_FDR;
    header.buffer_size = BUFFER_SIZE;
    fwrite(&header, sizeof header, 1, conversion->out);
    struct fdr_output output = {.out = conversion->out};
    bool read = xray_log_read(log, XRAY_AS_LOGGED, write_fdr, &output, err);
    end_buffer(&output);
    bytes_free(&output.buffer);
    xray_say("%s has events, which a basic log cannot hold; wrote an FDR log", log->trace->path);
    if (output.empty_events)
        xray_say("warning: left out %s empty event%s, which llvm-xray could not read",
                 format_count(output.empty_events).text, plural(output.empty_events));
    if (output.long_ids)
        xray_say("warning: cut the function id of %s record%s to the 28 bits that FDR has",
                 format_count(output.long_ids).text, plural(output.long_ids));
    return read;
}

bool xray_convert_raw(const struct xray_conversion *conversion, struct error *err)
{
    struct xray_log *log = conversion->input->log;
    bool has_events = false;
    if (log->format != XRAY_FORMAT_BASIC &&
        !xray_log_read(log, XRAY_AS_LOGGED, find_events, &has_events, err))
        return false;
    struct xray_file_header header = log->header;
    if (has_events)
        return convert_to_fdr(conversion, header, err);
    if (header.type != XRAY_FILE_BASIC || header.version > XRAY_BASIC_VERSION ||
        header.version == 0)
        header.version = XRAY_BASIC_VERSION;
    header.type = XRAY_FILE_BASIC;
    header.buffer_size = 0;
    fwrite(&header, sizeof header, 1, conversion->out);
    struct basic_output output = {conversion->out, header.version >= 3};
    return xray_log_read(log, conversion->order, write_basic, &output, err);
}
