// FDR logs. Opening scans the file once and cuts each buffer into chunks, each with the running
// state that it starts from. The chunks are then put in order: thread by thread, oldest first.
#include <stdlib.h>

#include "base/units.h"
#include "xray/files/fdr_parse.h"
#include "xray/files/listing.h"

enum { CHUNK_SIZE = 32 << 10 };

struct state {
    uint64_t time;
    uint32_t tid, pid;
    int32_t function;
    uint16_t cpu;
};

struct chunk {
    uint64_t offset, size;
    struct state state;
};

struct buffer {
    uint32_t thread; // numbered by first appearance, and later by place in the listing
    bool has_records;
    uint64_t first_time; // of its first record
    uint64_t wall_us;
    uint64_t checksum;
    struct state last;
    size_t first_chunk, chunk_count;
};

struct index {
    VECTOR(struct chunk) chunks;
    VECTOR(struct buffer) buffers;
};

struct fdr_log {
    struct xray_log log;
    struct chunk *chunks;
};

// Returns whether the item is a record of its own: a function record or an event.
static inline bool advance(const struct xray_log *log, struct state *state,
                           const struct fdr_item *item)
{
    if (likely(item->tag == FDR_FUNCTION)) {
        state->function = item->id;
        state->time += (uint64_t)item->delta;
        return true;
    }
    switch (item->tag) {
    case XRAY_FDR_CUSTOM_EVENT:
    case XRAY_FDR_TYPED_EVENT:
        state->time += (uint64_t)item->delta;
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

static inline struct xray_record record_of(const struct state *state, uint8_t kind)
{
    return (struct xray_record){.time = state->time,
                                .function = state->function,
                                .tid = state->tid,
                                .pid = state->pid,
                                .cpu = state->cpu,
                                .kind = kind};
}

static void complete_event(const struct xray_log *log, const struct fdr_item *item,
                           struct xray_batch *batch)
{
    struct xray_record *record = &batch->records.items[batch->records.count - 1];
    record->kind = item->tag == XRAY_FDR_TYPED_EVENT ? XRAY_TYPED_EVENT : XRAY_CUSTOM_EVENT;
    record->type = item->type;
    if (record->kind == XRAY_CUSTOM_EVENT && log->header.version < 5) {
        record->time = item->value;
        record->cpu = item->cpu;
    }
    xray_batch_attach(batch, item->data, item->size);
}

static void attach_argument(struct xray_batch *batch, uint64_t value)
{
    if (batch->records.count == 0)
        return;
    struct xray_record *call = &batch->records.items[batch->records.count - 1];
    if (xray_is_entry(call)) {
        call->kind = XRAY_ENTER_ARG;
        xray_batch_attach(batch, &value, sizeof value);
    }
}

// The bulk path. Decodes the function records from byte `at` on, and returns where they end.
static size_t decode_calls(struct xray_batch *batch, size_t at, struct state *state)
{
    const uint8_t *bytes = batch->bytes.items;
    size_t end = MIN(batch->bytes.count, at + CHUNK_SIZE);
    vector_reserve(&batch->records, batch->records.count + (end - at) / FDR_FUNCTION_SIZE + 1);
    struct xray_record *out = batch->records.items + batch->records.count;
    struct state now = *state;
    for (struct fdr_call call;
         at + FDR_FUNCTION_SIZE <= end && fdr_parse_call(bytes + at, false, &call);
         at += FDR_FUNCTION_SIZE) {
        now.time += call.delta;
        now.function = call.id;
        *out++ = record_of(&now, call.kind);
    }
    batch->records.count = (size_t)(out - batch->records.items);
    *state = now;
    return at;
}

static bool decode(struct xray_log *log, size_t index, struct xray_batch *batch, struct error *err)
{
    const struct chunk *chunk = &((struct fdr_log *)log)->chunks[index];
    if (!xray_batch_load(batch, log->trace, chunk->offset, chunk->size, err))
        return false;
    struct state state = chunk->state;
    struct fdr_item item;
    for (size_t at = 0; at < chunk->size; at += item.length) {
        if (!log->swapped)
            at = decode_calls(batch, at, &state);
        size_t left = chunk->size - at;
        if (left == 0)
            break;
        if (!fdr_parse(log, batch->bytes.items + at, left, &item) || item.length > left)
            return error_set(err, ERR_IO, "%s changed while it was being read", log->trace->path);
        if (likely(advance(log, &state, &item))) {
            vector_push(&batch->records, record_of(&state, item.kind));
            if (unlikely(item.tag != FDR_FUNCTION))
                complete_event(log, &item, batch);
        } else if (item.tag == XRAY_FDR_ARGUMENT) {
            attach_argument(batch, item.value);
        }
    }
    return true;
}

static inline uint64_t fingerprint(const struct state *state, uint8_t kind)
{
    return (state->time + 1) * ((uint64_t)state->function << 3 | kind << 1 | 1);
}

// The bulk path, after a buffer's first record.
static void add_calls(struct index *index, struct fdr_scanner *scanner)
{
    struct buffer *buffer = &index->buffers.items[index->buffers.count - 1];
    if (!buffer->has_records)
        return;
    struct chunk *chunk = &index->chunks.items[index->chunks.count - 1];
    const uint8_t *bytes = NULL;
    size_t size = fdr_scanner_take_calls(
        scanner, CHUNK_SIZE - MIN(chunk->size, (uint64_t)CHUNK_SIZE), &bytes);
    struct state state = buffer->last;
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

static void add_item(const struct xray_log *log, struct index *index, const struct fdr_item *item,
                     uint64_t end)
{
    struct buffer *buffer = &index->buffers.items[index->buffers.count - 1];
    struct chunk *chunk =
        buffer->chunk_count ? &index->chunks.items[index->chunks.count - 1] : NULL;
    if (unlikely(!chunk || (chunk->size >= CHUNK_SIZE && item->tag != XRAY_FDR_ARGUMENT))) {
        vector_push(&index->chunks, (struct chunk){end - item->length, 0, buffer->last});
        chunk = &index->chunks.items[index->chunks.count - 1];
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
}

static bool scan(const struct xray_log *log, struct index *index, struct error *err)
{
    SCOPED(fdr_scanner_free) struct fdr_scanner scanner = {.log = log};
    struct fdr_item item;
    while (fdr_scanner_next(&scanner, &item, err)) {
        if (unlikely(scanner.starts_buffer || index->buffers.count == 0))
            vector_push(&index->buffers, (struct buffer){.first_chunk = index->chunks.count});
        if (item.tag != XRAY_FDR_END_OF_BUFFER)
            add_item(log, index, &item, scanner.offset);
        add_calls(index, &scanner);
    }
    return !err->kind;
}

static void number_threads(struct index *index)
{
    struct xray_thread_listing listing = {0};
    for (size_t i = 0; i < index->buffers.count; i++) {
        struct buffer *buffer = &index->buffers.items[i];
        buffer->thread = xray_thread_listing_add(&listing, buffer->last.pid, buffer->last.tid);
    }
    SCOPED(free_pointer) uint32_t *places = xray_thread_listing_finish(&listing);
    for (size_t i = 0; i < index->buffers.count; i++)
        index->buffers.items[i].thread = places[index->buffers.items[i].thread];
}

static int compare_buffers(const void *left, const void *right)
{
    const struct buffer *a = left;
    const struct buffer *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    if (a->first_time != b->first_time)
        return a->first_time < b->first_time ? -1 : 1;
    if (a->wall_us != b->wall_us)
        return a->wall_us < b->wall_us ? -1 : 1;
    return a->first_chunk < b->first_chunk ? -1 : a->first_chunk > b->first_chunk;
}

// XRay's flush writes a buffer twice when threads have returned theirs out of order.
static bool is_repeat(const struct buffer *a, const struct buffer *b)
{
    return a->first_time == b->first_time && a->wall_us == b->wall_us && a->checksum == b->checksum;
}

static void arrange(struct fdr_log *fdr, struct index *index)
{
    number_threads(index);
    if (index->buffers.count)
        qsort(index->buffers.items, index->buffers.count, sizeof(struct buffer), compare_buffers);
    fdr->chunks = xcalloc(index->chunks.count + 1, sizeof *fdr->chunks);
    const struct buffer *before = NULL;
    size_t repeats = 0;
    for (size_t i = 0; i < index->buffers.count; i++) {
        const struct buffer *buffer = &index->buffers.items[i];
        bool continues = before && before->thread == buffer->thread;
        if (!buffer->has_records)
            continue;
        if (continues && is_repeat(before, buffer)) {
            repeats++;
            continue;
        }
        struct chunk *first = &fdr->chunks[fdr->log.chunk_count];
        memcpy(first, &index->chunks.items[buffer->first_chunk],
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

static void free_index(struct index *index)
{
    free(index->chunks.items);
    free(index->buffers.items);
}

struct xray_log *xray_fdr_open(const struct xray_log *base, struct error *err)
{
    SCOPED(free_index) struct index index = {0};
    if (!scan(base, &index, err))
        return NULL;
    struct fdr_log *fdr = xcalloc(1, sizeof *fdr);
    fdr->log = *base;
    fdr->log.decode = decode;
    fdr->log.release = release;
    arrange(fdr, &index);
    return &fdr->log;
}
