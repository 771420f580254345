// Tells the formats apart, and reads a log chunk by chunk through its format's decoder.
#include <stdlib.h>
#include <unistd.h>

#include "xray/files/formats.h"
#include "xray/files/yaml.h"

const char *const xray_kind_names[] = {
    "function-enter",
    "function-exit",
    "function-tail-exit",
    "function-enter-arg",
    "custom-event",
    "typed-event",
    NULL,
};

size_t xray_argument_count(const struct xray_record *record)
{
    bool has_none = xray_is_event(record) || record->flags & XRAY_RESUMED;
    return has_none ? 0 : record->size / sizeof(uint64_t);
}

uint64_t xray_argument(const struct xray_record *record, size_t index)
{
    return xray_field(record->data + index * sizeof(uint64_t), sizeof(uint64_t), false);
}

// A version number is small, so its high byte tells the byte order.
static bool is_swapped(const uint8_t *head)
{
    return head[0] == 0;
}

static struct xray_file_header parse_header(const uint8_t *head)
{
    bool swapped = is_swapped(head);
    uint32_t flags = (uint32_t)XRAY_FIELD(head, xray_file_header, flags, swapped);
    return (struct xray_file_header){
        .version = (uint16_t)XRAY_FIELD(head, xray_file_header, version, swapped),
        .type = (uint16_t)XRAY_FIELD(head, xray_file_header, type, swapped),
        .flags = flags & (XRAY_CONSTANT_TSC | XRAY_NONSTOP_TSC),
        .ticks_per_second = XRAY_FIELD(head, xray_file_header, ticks_per_second, swapped),
        .buffer_size = XRAY_FIELD(head, xray_file_header, buffer_size, swapped),
    };
}

static enum xray_format detect(const uint8_t *head, size_t size)
{
    enum { PLAUSIBLE_VERSION = 15 }; // so that a later version gets a message of its own
    if (size >= sizeof(uint64_t) && xray_field(head, sizeof(uint64_t), false) == XRAY_PROFILE_MAGIC)
        return XRAY_FORMAT_PROFILE;
    if (size >= offsetof(struct xray_file_header, flags)) {
        uint64_t version = XRAY_FIELD(head, xray_file_header, version, is_swapped(head));
        uint64_t type = XRAY_FIELD(head, xray_file_header, type, is_swapped(head));
        if (version >= 1 && version <= PLAUSIBLE_VERSION && type <= XRAY_FILE_FDR)
            return type == XRAY_FILE_FDR ? XRAY_FORMAT_FDR : XRAY_FORMAT_BASIC;
    }
    return xray_yaml_detect(head, size) ? XRAY_FORMAT_YAML : XRAY_FORMAT_NONE;
}

bool xray_is_file(const uint8_t *head, size_t size)
{
    return detect(head, size) != XRAY_FORMAT_NONE;
}

enum xray_format xray_format_of(int fd)
{
    uint8_t head[SOURCE_HEAD_SIZE];
    ssize_t size = pread(fd, head, sizeof head, 0);
    return size > 0 ? detect(head, (size_t)size) : XRAY_FORMAT_NONE;
}

static bool read_header(struct xray_log *log, const uint8_t *head, size_t size, struct error *err)
{
    if (size < sizeof log->header)
        return error_set(err, ERR_DATA, "%s is cut short: it ends within XRay's %zu-byte header",
                         log->trace->path, sizeof log->header);
    log->header = parse_header(head);
    log->swapped = is_swapped(head);
    bool fdr = log->format == XRAY_FORMAT_FDR;
    unsigned newest = fdr ? XRAY_FDR_VERSION : XRAY_BASIC_VERSION;
    if (log->header.version > newest)
        return error_set(
            err, ERR_DATA,
            "%s is an XRay %s log of version %u, and this Fluoro reads versions 1 to %u",
            log->trace->path, fdr ? "FDR" : "basic", log->header.version, newest);
    return true;
}

struct xray_log *xray_log_open(struct trace *trace, struct error *err)
{
    uint8_t head[SOURCE_HEAD_SIZE];
    ssize_t size = trace_pread(trace, head, sizeof head, 0, err);
    if (size < 0)
        return NULL;
    struct xray_log base = {.trace = trace, .format = detect(head, (size_t)size)};
    if (strcmp(trace->format, "xray-profile") == 0) // which has been converted to a recording
        base.format = XRAY_FORMAT_PROFILE;
    if (trace->native)
        return xray_recording_open(&base);
    if (base.format == XRAY_FORMAT_YAML)
        return xray_yaml_open(&base, err);
    if (!read_header(&base, head, (size_t)size, err))
        return NULL;
    return base.format == XRAY_FORMAT_FDR ? xray_fdr_open(&base, err) : xray_basic_open(&base);
}

void xray_log_close(struct xray_log **address)
{
    struct xray_log *log = *address;
    if (!log)
        return;
    if (log->release)
        log->release(log);
    index_free(&log->names);
    bytes_free(&log->window.bytes);
    free(log);
    *address = NULL;
}

const struct trace_function *xray_log_function(const struct xray_log *log, int32_t id)
{
    uint32_t row = index_get(&log->names, (uint32_t)id);
    return row == NO_INDEX ? NULL : &log->functions[row];
}

void xray_batch_free(struct xray_batch *batch)
{
    free(batch->records.items);
    bytes_free(&batch->payloads);
}

void xray_batch_attach(struct xray_batch *batch, const void *data, size_t size)
{
    bytes_append(&batch->payloads, data, size);
    batch->records.items[batch->records.count - 1].size += (uint32_t)size;
}

void xray_batch_add_argument(struct xray_batch *batch, uint64_t value)
{
    if (batch->records.count == 0)
        return;
    struct xray_record *call = &batch->records.items[batch->records.count - 1];
    if (xray_is_entry(call) && !call->flags) {
        call->kind = XRAY_ENTER_ARG;
        xray_batch_attach(batch, &value, sizeof value);
    }
}

const uint8_t *xray_look(struct xray_window *window, const struct trace *file, uint64_t offset,
                         size_t size, size_t ahead, struct error *err)
{
    if (offset >= window->offset && offset + size <= window->offset + window->bytes.size)
        return window->bytes.data + (offset - window->offset);
    size_t wanted = MAX(size, MIN(file->file_size - offset, ahead));
    window->bytes.size = 0;
    ssize_t got = trace_pread(file, bytes_room(&window->bytes, wanted), wanted, offset, err);
    if (got >= 0 && (size_t)got < wanted)
        error_set(err, ERR_IO, "%s shrank while it was being read", file->path);
    if ((size_t)got != wanted)
        return NULL;
    window->offset = offset;
    window->bytes.size = wanted;
    return window->bytes.data;
}

bool xray_log_decode(struct xray_log *log, size_t chunk, struct xray_batch *batch,
                     struct error *err)
{
    batch->records.count = batch->payloads.size = batch->taken = 0;
    if (!log->decode(log, chunk, batch, err))
        return false;
    size_t at = 0;
    for (struct xray_record *record = batch->records.items; at < batch->payloads.size; record++) {
        record->data = batch->payloads.data + at;
        at += record->size;
    }
    return true;
}

bool xray_log_read_raw(struct xray_log *log, xray_take_raw *take_raw, xray_visit *visit,
                       void *context, struct error *err)
{
    SCOPED(xray_batch_free) struct xray_batch batch = {.take_raw = take_raw, .context = context};
    for (size_t chunk = 0; chunk < log->chunk_count; chunk++) {
        if (!xray_log_decode(log, chunk, &batch, err))
            return false;
        size_t count = batch.records.count - batch.taken;
        if (count && !visit(context, batch.records.items + batch.taken, count))
            break;
    }
    return true;
}

bool xray_log_read(struct xray_log *log, enum xray_order order, xray_visit *visit, void *context,
                   struct error *err)
{
    return order == XRAY_BY_TIME ? xray_log_read_by_time(log, visit, context, err)
                                 : xray_log_read_raw(log, NULL, visit, context, err);
}
