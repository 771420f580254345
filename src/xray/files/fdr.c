// FDR logs. Opening scans the file once and cuts each buffer into chunks, each with the running
// state that it starts from. The chunks are then put in order: thread by thread, oldest first.
#include <stdlib.h>

#include "base/units.h"
#include "xray/files/fdr_scan.h"
#include "xray/files/listing.h"

enum { CHUNK_SIZE = 32 << 10 };

struct chunk {
    uint64_t offset, size;
    struct xray_record state; // what the items so far imply for the next record
};

struct buffer {
    struct xray_owner owner;
    bool has_records;
    uint64_t first_time; // of its first record
    uint64_t wall_us;
    uint64_t checksum;
    struct xray_record last;
    size_t first_chunk, chunk_count;
};

struct contents {
    VECTOR(struct chunk) chunks;
    VECTOR(struct buffer) buffers;
};

struct fdr_log {
    struct xray_log log;
    struct chunk *chunks;
};

// Returns whether the item is a record of its own: a function record or an event.
static inline bool advance(const struct xray_log *log, struct xray_record *state,
                           const struct fdr_item *item)
{
    if (likely(item->tag == FDR_FUNCTION)) {
        state->function = item->id;
        state->kind = item->kind;
        state->time += (uint64_t)item->delta;
        return true;
    }
    switch (item->tag) {
    case XRAY_FDR_CUSTOM_EVENT:
    case XRAY_FDR_TYPED_EVENT:
        state->time += (uint64_t)item->delta;
        state->kind = item->tag == XRAY_FDR_TYPED_EVENT ? XRAY_TYPED_EVENT : XRAY_CUSTOM_EVENT;
        return true;
    case XRAY_FDR_NEW_BUFFER:
        state->tid = (uint32_t)item->id;
        if (log->header.version == 2) // which has no pid
            state->pid = state->tid;
        return false;
    case XRAY_FDR_PID:
        state->pid = (uint32_t)item->id;
        return false;
    case XRAY_FDR_NEW_CPU:
        state->cpu = item->cpu;
        state->time = item->value;
        return false;
    case XRAY_FDR_TSC_WRAP:
        state->time = item->value;
        return false;
    default:
        return false;
    }
}

static void complete_event(const struct xray_log *log, const struct fdr_item *item,
                           struct xray_batch *batch)
{
    struct xray_record *record = &batch->records.items[batch->records.count - 1];
    record->type = item->type;
    if (record->kind == XRAY_CUSTOM_EVENT && log->header.version < 5) {
        record->time = item->value;
        record->cpu = item->cpu;
    }
    xray_batch_attach(batch, item->data, item->size);
}

// The bulk path. Decodes the function records from byte `at` on, and returns where they end.
static size_t decode_calls(struct xray_batch *batch, const uint8_t *bytes, size_t size, size_t at,
                           struct xray_record *state)
{
    size_t end = MIN(size, at + CHUNK_SIZE);
    vector_reserve(&batch->records, batch->records.count + (end - at) / FDR_FUNCTION_SIZE + 1);
    struct xray_record *out = batch->records.items + batch->records.count;
    struct xray_record now = *state;
    for (struct fdr_call call;
         at + FDR_FUNCTION_SIZE <= end && fdr_parse_call(bytes + at, false, &call);
         at += FDR_FUNCTION_SIZE) {
        now.time += call.delta;
        now.function = call.id;
        now.kind = call.kind;
        *out++ = now;
    }
    batch->records.count = (size_t)(out - batch->records.items);
    *state = now;
    return at;
}

static bool decode(struct xray_log *log, size_t number, struct xray_batch *batch, struct error *err)
{
    const struct chunk *chunk = &((struct fdr_log *)log)->chunks[number];
    const uint8_t *bytes = xray_look(&log->window, log->trace, chunk->offset, chunk->size, 0, err);
    if (!bytes)
        return false;
    struct xray_record state = chunk->state;
    struct fdr_item item;
    for (size_t at = 0; at < chunk->size; at += item.length) {
        if (!log->swapped)
            at = decode_calls(batch, bytes, chunk->size, at, &state);
        size_t left = chunk->size - at;
        if (left == 0)
            break;
        if (!fdr_parse(log, bytes + at, left, &item) || item.length > left)
            return error_set(err, ERR_IO, "%s changed while it was being read", log->trace->path);
        if (likely(advance(log, &state, &item))) {
            vector_push(&batch->records, state);
            if (unlikely(item.tag != FDR_FUNCTION))
                complete_event(log, &item, batch);
        } else if (item.tag == XRAY_FDR_ARGUMENT) {
            xray_batch_add_argument(batch, item.value);
        }
    }
    return true;
}

// A buffer's checksum is the sum of this over its records.
static inline uint64_t fingerprint(const struct xray_record *state, uint8_t kind)
{
    return (state->time + 1) * ((uint64_t)state->function << 3 | kind << 1 | 1);
}

// The bulk path, after a buffer's first record.
static void add_calls(struct contents *contents, struct fdr_scanner *scanner)
{
    struct buffer *buffer = &contents->buffers.items[contents->buffers.count - 1];
    if (!buffer->has_records)
        return;
    struct chunk *chunk = &contents->chunks.items[contents->chunks.count - 1];
    const uint8_t *bytes = NULL;
    size_t size = fdr_scanner_take_calls(
        scanner, CHUNK_SIZE - MIN(chunk->size, (uint64_t)CHUNK_SIZE), &bytes);
    struct xray_record state = buffer->last;
    uint64_t checksum = 0;
    for (size_t at = 0; at < size; at += FDR_FUNCTION_SIZE) {
        struct fdr_call call;
        fdr_parse_call(bytes + at, false, &call);
        state.time += call.delta;
        state.function = call.id;
        checksum += fingerprint(&state, call.kind);
    }
    buffer->last = state;
    buffer->checksum += checksum;
    chunk->size += size;
}

static void add_item(const struct xray_log *log, struct contents *contents,
                     const struct fdr_item *item, uint64_t end)
{
    struct buffer *buffer = &contents->buffers.items[contents->buffers.count - 1];
    struct chunk *chunk =
        buffer->chunk_count ? &contents->chunks.items[contents->chunks.count - 1] : NULL;
    if (unlikely(!chunk || (chunk->size >= CHUNK_SIZE && item->tag != XRAY_FDR_ARGUMENT))) {
        vector_push(&contents->chunks, (struct chunk){end - item->length, 0, buffer->last});
        chunk = &contents->chunks.items[contents->chunks.count - 1];
        buffer->chunk_count++;
    }
    chunk->size += item->length;
    if (likely(advance(log, &buffer->last, item))) {
        if (unlikely(!buffer->has_records))
            buffer->first_time = buffer->last.time;
        buffer->has_records = true;
        buffer->checksum += fingerprint(&buffer->last, item->kind);
    } else if (item->tag == XRAY_FDR_WALL_TIME) {
        buffer->wall_us = item->value * 1000000 + (uint64_t)item->delta;
    }
    buffer->owner = (struct xray_owner){.pid = buffer->last.pid, .tid = buffer->last.tid};
}

static bool scan(struct xray_log *log, struct contents *contents, struct error *err)
{
    struct fdr_scanner scanner = {.log = log};
    struct fdr_item item;
    while (fdr_scanner_next(&scanner, &item, err)) {
        if (unlikely(scanner.starts_buffer || contents->buffers.count == 0))
            vector_push(&contents->buffers, (struct buffer){.first_chunk = contents->chunks.count});
        if (item.tag != XRAY_FDR_END_OF_BUFFER)
            add_item(log, contents, &item, scanner.offset);
        add_calls(contents, &scanner);
    }
    return !err->kind;
}

static int compare_buffers(const void *left, const void *right)
{
    const struct buffer *a = left, *b = right;
    int order = COMPARE(a->owner.place, b->owner.place) ?: COMPARE(a->first_time, b->first_time);
    order = order ?: COMPARE(a->wall_us, b->wall_us);
    return order ?: COMPARE(a->first_chunk, b->first_chunk);
}

// XRay's flush writes a buffer twice when threads have returned theirs out of order.
static bool is_repeat(const struct buffer *a, const struct buffer *b)
{
    return a->first_time == b->first_time && a->wall_us == b->wall_us && a->checksum == b->checksum;
}

static void arrange(struct fdr_log *fdr, struct contents *contents)
{
    xray_place_owners(contents->buffers.items, contents->buffers.count, sizeof(struct buffer));
    vector_sort(&contents->buffers, compare_buffers);
    fdr->chunks = xcalloc(contents->chunks.count + 1, sizeof *fdr->chunks);
    const struct buffer *before = NULL;
    size_t repeats = 0;
    for (size_t i = 0; i < contents->buffers.count; i++) {
        const struct buffer *buffer = &contents->buffers.items[i];
        bool continues = before && before->owner.place == buffer->owner.place;
        if (!buffer->has_records)
            continue;
        if (continues && is_repeat(before, buffer)) {
            repeats++;
            continue;
        }
        struct chunk *first = &fdr->chunks[fdr->log.chunk_count];
        memcpy(first, &contents->chunks.items[buffer->first_chunk],
               buffer->chunk_count * sizeof *first);
        first->state.function = continues ? before->last.function : 0;
        fdr->log.chunk_count += buffer->chunk_count;
        before = buffer;
    }
    if (repeats)
        trace_warn(fdr->log.trace,
                   "%s holds %zu buffer%s twice, and XRay has lost as many others; each was read "
                   "once",
                   fdr->log.trace->path, repeats, plural(repeats));
}

static void release(struct xray_log *log)
{
    free(((struct fdr_log *)log)->chunks);
}

static void free_contents(struct contents *contents)
{
    free(contents->chunks.items);
    free(contents->buffers.items);
}

struct xray_log *xray_fdr_open(const struct xray_log *base, struct error *err)
{
    SCOPED(free_contents) struct contents contents = {0};
    struct fdr_log *fdr = xcalloc(1, sizeof *fdr);
    struct xray_log *log = &fdr->log;
    *log = *base;
    log->decode = decode;
    log->release = release;
    if (scan(log, &contents, err))
        arrange(fdr, &contents);
    else
        xray_log_close(&log);
    return log;
}
