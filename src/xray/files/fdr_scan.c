#include "xray/files/fdr_scan.h"

#include <inttypes.h>

#include "base/units.h"

enum { WINDOW_SIZE = 256 << 10 };

#define FIELD(member) XRAY_FIELD(bytes, xray_fdr_metadata, member, log->swapped)

static bool parse_event(const struct xray_log *log, const uint8_t *bytes, struct fdr_item *item)
{
    item->size = (uint32_t)FIELD(event.size);
    item->length += item->size;
    item->data = bytes + FDR_METADATA_SIZE;
    if (item->tag == XRAY_FDR_CUSTOM_EVENT && log->header.version < 5) {
        item->value = FIELD(old_event.time);
        item->cpu = (uint16_t)FIELD(old_event.cpu);
    } else {
        item->delta = (int32_t)FIELD(event.delta);
        item->type = item->tag == XRAY_FDR_TYPED_EVENT ? (uint16_t)FIELD(event.type) : 0;
    }
    return item->size <= INT32_MAX;
}

static bool parse_metadata(const struct xray_log *log, const uint8_t *bytes, struct fdr_item *item)
{
    *item = (struct fdr_item){.tag = bytes[0], .length = FDR_METADATA_SIZE};
    switch (item->tag) {
    case XRAY_FDR_NEW_BUFFER:
    case XRAY_FDR_PID:
        item->id = (int32_t)FIELD(tid);
        return true;
    case XRAY_FDR_END_OF_BUFFER:
        return log->header.version == 1;
    case XRAY_FDR_NEW_CPU:
        item->cpu = (uint16_t)FIELD(cpu.number);
        item->value = FIELD(cpu.time);
        return true;
    case XRAY_FDR_TSC_WRAP:
    case XRAY_FDR_ARGUMENT:
    case XRAY_FDR_EXTENTS:
        item->value = FIELD(time);
        return true;
    case XRAY_FDR_WALL_TIME:
        item->value = FIELD(wall.seconds);
        item->delta = (uint32_t)FIELD(wall.microseconds);
        return true;
    case XRAY_FDR_CUSTOM_EVENT:
    case XRAY_FDR_TYPED_EVENT:
        return parse_event(log, bytes, item);
    default:
        return false;
    }
}

bool fdr_parse(const struct xray_log *log, const uint8_t *bytes, size_t size, struct fdr_item *item)
{
    if (size < FDR_FUNCTION_SIZE)
        return false;
    if (bytes[0] & 1)
        return size >= FDR_METADATA_SIZE && parse_metadata(log, bytes, item);
    struct fdr_call call;
    bool sound = fdr_parse_call(bytes, log->swapped, &call);
    *item = (struct fdr_item){.tag = FDR_FUNCTION,
                              .kind = call.kind,
                              .id = call.id,
                              .delta = call.delta,
                              .length = FDR_FUNCTION_SIZE};
    return sound;
}

static const uint8_t *look(struct fdr_scanner *scanner, uint64_t offset, size_t size,
                           struct error *err)
{
    return xray_look(&scanner->log->window, scanner->log->trace, offset, size, WINDOW_SIZE, err);
}

// Whether a buffer's opening records lie at `offset`, as many as the file has room for.
static bool opens_buffer(struct fdr_scanner *scanner, uint64_t offset, bool whole,
                         struct error *err)
{
    static const uint8_t tags[] = {XRAY_FDR_EXTENTS, XRAY_FDR_NEW_BUFFER, XRAY_FDR_WALL_TIME};
    uint64_t size = scanner->log->trace->file_size;
    for (size_t i = scanner->log->header.version == 1; i < COUNT_OF(tags); i++) {
        if (size - offset < FDR_METADATA_SIZE)
            return !whole;
        const uint8_t *bytes = look(scanner, offset, FDR_METADATA_SIZE, err);
        if (!bytes || bytes[0] != tags[i])
            return false;
        if (i == 0 && !whole && xray_field(bytes + 1, sizeof(uint64_t), false) == 0)
            return true; // an empty buffer
        offset += FDR_METADATA_SIZE;
    }
    return true;
}

static void seek_buffer(struct fdr_scanner *scanner, struct error *err)
{
    while (scanner->offset < scanner->log->trace->file_size && !err->kind &&
           !opens_buffer(scanner, scanner->offset, true, err))
        scanner->offset++;
    scanner->buffer_end = 0;
}

// Version 1 pads each buffer to the size in the header.
static void skip_padding(struct fdr_scanner *scanner, struct error *err)
{
    uint64_t size = scanner->log->header.buffer_size;
    uint64_t left = scanner->log->trace->file_size - scanner->buffer_start;
    if (size <= left && scanner->buffer_start + size >= scanner->offset &&
        !opens_buffer(scanner, scanner->offset, true, err) &&
        opens_buffer(scanner, scanner->buffer_start + size, false, err))
        scanner->offset = scanner->buffer_start + size;
    seek_buffer(scanner, err);
}

static COLD void skip_damage(struct fdr_scanner *scanner, struct error *err)
{
    uint64_t from = scanner->offset;
    if (scanner->damage++ == 0)
        scanner->first_damage = from;
    if (from == scanner->buffer_start)
        scanner->offset++;
    seek_buffer(scanner, err);
    scanner->skipped += scanner->offset - from;
}

static void report(const struct fdr_scanner *scanner)
{
    struct trace *trace = scanner->log->trace;
    if (scanner->damage == 1 && scanner->first_damage + scanner->skipped == trace->file_size)
        trace_warn(trace, "%s is cut short or damaged at byte %" PRIu64 "; read what comes before",
                   trace->path, scanner->first_damage);
    else if (scanner->damage)
        trace_warn(trace, "%s is damaged: skipped %s in %s place%s, the first at byte %" PRIu64,
                   trace->path, format_size(scanner->skipped).text,
                   format_count(scanner->damage).text, plural(scanner->damage),
                   scanner->first_damage);
}

// Reads the record at the scanner's offset, if a good one lies there and belongs there.
static inline bool read_item(struct fdr_scanner *scanner, struct fdr_item *item, struct error *err)
{
    const struct xray_log *log = scanner->log;
    uint64_t left = MIN(scanner->buffer_end, log->trace->file_size) - scanner->offset;
    size_t size = MIN(left, (uint64_t)FDR_METADATA_SIZE);
    const uint8_t *bytes = look(scanner, scanner->offset, size, err);
    if (!bytes || !fdr_parse(log, bytes, size, item) || item->length > left)
        return false;
    if (likely(item->tag == FDR_FUNCTION))
        return true;
    if (item->tag == XRAY_FDR_EXTENTS) {
        if (!scanner->starts_buffer)
            return false;
        uint64_t start = scanner->offset + FDR_METADATA_SIZE;
        scanner->buffer_end = start + MIN(item->value, UINT64_MAX - start);
    } else if (item->size) {
        bytes = look(scanner, scanner->offset, item->length, err);
        if (!bytes)
            return false;
        item->data = bytes + FDR_METADATA_SIZE;
    } else if (item->tag == XRAY_FDR_NEW_BUFFER && log->header.version == 1) {
        scanner->starts_buffer = true;
        scanner->buffer_start = scanner->offset;
    }
    return true;
}

static bool finish(struct fdr_scanner *scanner)
{
    bool inside = scanner->buffer_end > scanner->offset && scanner->log->header.version > 1;
    if (inside && scanner->damage++ == 0)
        scanner->first_damage = scanner->offset;
    scanner->buffer_end = 0;
    report(scanner);
    return false;
}

bool fdr_scanner_next(struct fdr_scanner *scanner, struct fdr_item *item, struct error *err)
{
    scanner->offset = MAX(scanner->offset, sizeof(struct xray_file_header));
    for (; !err->kind; skip_damage(scanner, err)) {
        if (unlikely(scanner->offset >= scanner->log->trace->file_size))
            return finish(scanner);
        scanner->starts_buffer = scanner->offset >= scanner->buffer_end;
        if (unlikely(scanner->starts_buffer)) {
            scanner->buffer_start = scanner->offset;
            scanner->buffer_end = UINT64_MAX;
            if (!opens_buffer(scanner, scanner->offset, false, err))
                continue;
        }
        if (!read_item(scanner, item, err))
            continue;
        scanner->offset += item->length;
        if (unlikely(item->tag == XRAY_FDR_END_OF_BUFFER))
            skip_padding(scanner, err);
        return !err->kind;
    }
    return false;
}

size_t fdr_scanner_take_calls(struct fdr_scanner *scanner, size_t most, const uint8_t **bytes)
{
    const struct xray_window *window = &scanner->log->window;
    uint64_t end = MIN(scanner->buffer_end, window->offset + window->bytes.size);
    if (scanner->offset < window->offset || scanner->offset >= end || scanner->log->swapped)
        return 0;
    const uint8_t *first = window->bytes.data + (scanner->offset - window->offset);
    size_t room = MIN(end - scanner->offset, most);
    size_t size = 0;
    for (struct fdr_call call;
         size + FDR_FUNCTION_SIZE <= room && fdr_parse_call(first + size, false, &call);)
        size += FDR_FUNCTION_SIZE;
    scanner->offset += size;
    *bytes = first;
    return size;
}
