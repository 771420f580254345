// Finds the chunks of a file, however damaged, and fetches their parts.
#include <inttypes.h>

#include "trace/native/input.h"
#include "trace/native/source.h"

enum { SEARCH_WINDOW = 16 << 10 };

#define NOWHERE UINT64_MAX

static const uint8_t *header_within(const uint8_t *bytes, size_t size, struct chunk_header *header)
{
    for (size_t at = 0; at + CHUNK_HEADER_SIZE <= size; at++)
        if (bytes[at] == (uint8_t)CHUNK_MARKER[0] && chunk_parse(bytes + at, header))
            return bytes + at;
    return NULL;
}

bool native_source_holds_chunk(const uint8_t *bytes, size_t size)
{
    return header_within(bytes, size, &(struct chunk_header){0}) != NULL;
}

// Sets `*found` to where the first intact header in [from, to) begins, or to NOWHERE.
static bool find_header(const struct trace *trace, uint64_t from, uint64_t to, uint64_t *found,
                        struct chunk_header *header, struct error *err)
{
    uint8_t window[SEARCH_WINDOW + CHUNK_HEADER_SIZE - 1];
    // The header is usually right here, so the first read is no larger than one.
    for (size_t span = 1; from < to; from += span, span = SEARCH_WINDOW) {
        span = MIN((uint64_t)span, to - from);
        ssize_t size = trace_pread(trace, window, span + CHUNK_HEADER_SIZE - 1, from, err);
        if (size < 0)
            return false;
        if (size < CHUNK_HEADER_SIZE)
            break;
        const uint8_t *at = header_within(window, (size_t)size, header);
        if (at) {
            *found = from + (uint64_t)(at - window);
            return true;
        }
    }
    *found = NOWHERE;
    return true;
}

bool native_source_salvageable(const struct trace *trace)
{
    uint64_t found;
    struct chunk_header header;
    return find_header(trace, 0, SALVAGE_REACH, &found, &header, IGNORE_ERROR) && found != NOWHERE;
}

void note_damage(struct native *native, uint64_t offset, uint64_t size)
{
    if (!native->damage.places++ || offset < native->damage.first_offset)
        native->damage.first_offset = offset;
    native->damage.bytes += size;
}

// Sets aside the chunks of any recording but the first, as when two files were joined.
static void drop_foreign(struct native *native)
{
    size_t kept = 0;
    for (size_t i = 0; i < native->chunks.count; i++) {
        const struct chunk *chunk = &native->chunks.items[i];
        if (chunk->header.recording == native->chunks.items[0].header.recording)
            native->chunks.items[kept++] = *chunk;
        else
            native->foreign_bytes += chunk_size(&chunk->header);
    }
    native->chunks.count = kept;
}

// With no header where the last chunk ends, bytes may have gone from inside that chunk. Then the
// next one begins early, and the last is dropped. Moves `*offset` back to it if so.
static bool find_inside_last(struct native *native, uint64_t *offset, uint64_t *found,
                             struct chunk_header *header, struct error *err)
{
    if (!native->chunks.count)
        return true;
    uint64_t last = native->chunks.items[native->chunks.count - 1].offset;
    if (!find_header(native->trace, last + CHUNK_HEADER_SIZE, *offset, found, header, err))
        return false;
    if (*found != NOWHERE) {
        native->chunks.count--;
        *offset = last;
    }
    return true;
}

static void note_tail(struct native *native, uint64_t offset)
{
    uint64_t file_size = native->trace->file_size;
    if (offset > file_size && native->chunks.count)
        native->cut_bytes = file_size - native->chunks.items[--native->chunks.count].offset;
    else if (offset < file_size && file_size - offset < CHUNK_HEADER_SIZE)
        native->cut_bytes = file_size - offset;
    else if (offset < file_size)
        note_damage(native, offset, file_size - offset);
}

bool chunks_scan(struct native *native, uint64_t offset, struct error *err)
{
    const struct trace *trace = native->trace;
    // A file that grows meanwhile is read as it was when opened.
    while (offset != trace->file_size) {
        struct chunk chunk = {0};
        uint64_t *found = &chunk.offset;
        if (!find_header(trace, offset, MIN(offset + 1, trace->file_size), found, &chunk.header,
                         err))
            return false;
        if (*found == NOWHERE && !find_inside_last(native, &offset, found, &chunk.header, err))
            return false;
        if (*found == NOWHERE &&
            !find_header(trace, offset, trace->file_size, found, &chunk.header, err))
            return false;
        if (*found == NOWHERE || *found >= trace->file_size)
            break;
        if (*found != offset)
            note_damage(native, offset, *found - offset);
        vector_push(&native->chunks, chunk);
        offset = *found + chunk_size(&chunk.header);
    }
    note_tail(native, offset);
    drop_foreign(native);
    return true;
}

static enum read_result read_part(const struct native *native, uint64_t offset, uint32_t size,
                                  uint32_t sum, struct bytes *out, struct error *err)
{
    out->size = 0;
    ssize_t got = trace_pread(native->trace, bytes_room(out, size), size, offset, err);
    if (got < 0)
        return READ_FAILED;
    out->size = (size_t)got;
    return out->size == size && chunk_checksum(out->data, size) == sum ? READ_OK : READ_DAMAGED;
}

enum read_result chunk_read_head(struct native *native, const struct chunk *chunk,
                                 struct chunk_buffers *buffers, struct error *err)
{
    return read_part(native, chunk->offset + CHUNK_HEADER_SIZE, chunk->header.head_size,
                     chunk->header.head_sum, &buffers->stored, err);
}

bool chunk_unpack(struct chunk_buffers *buffers)
{
    struct cursor cursor = cursor_make(buffers->stored.data, buffers->stored.size);
    return block_unpack(&buffers->context, &cursor, 0, &buffers->raw);
}

enum read_result chunk_read_body(struct native *native, struct chunk *chunk,
                                 struct chunk_buffers *buffers, struct error *err)
{
    if (atomic_load(&chunk->health) == CHUNK_DAMAGED)
        return READ_DAMAGED;
    const struct chunk_header *header = &chunk->header;
    enum read_result result =
        read_part(native, chunk->offset + CHUNK_HEADER_SIZE + header->head_size, header->body_size,
                  header->body_sum, &buffers->stored, err);
    if (result == READ_DAMAGED)
        chunk_condemn(native, chunk);
    else if (result == READ_OK)
        atomic_compare_exchange_strong(&chunk->health, &(uint8_t){CHUNK_UNCHECKED}, CHUNK_INTACT);
    return result;
}

const char *chunk_contents(enum chunk_kind kind)
{
    static const char *const contents[CHUNK_KINDS] = {
        [CHUNK_TABLES] = "names",
        [CHUNK_EVENTS] = "events",
        [CHUNK_TREES] = "call trees",
        [CHUNK_WAITED_TREES] = "call trees",
        [CHUNK_WAITS] = "context switches",
        [CHUNK_SAMPLES] = "samples",
        [CHUNK_BLOCKING] = "blocking calls",
    };
    return contents[kind];
}

void chunk_condemn(struct native *native, struct chunk *chunk)
{
    pthread_mutex_lock(&native->lock);
    if (atomic_load(&chunk->health) != CHUNK_DAMAGED) {
        SCOPED(free_pointer)
        char *what = xasprintf("part of the %s", chunk_contents(chunk->header.kind));
        if (chunk->header.kind == CHUNK_EVENTS)
            segments_condemn(native, chunk);
        else
            trace_missing(native->trace, what, "the chunk at byte %" PRIu64 " is damaged",
                          chunk->offset);
        atomic_store(&chunk->health, CHUNK_DAMAGED);
    }
    pthread_mutex_unlock(&native->lock);
}

void chunk_buffers_free(struct chunk_buffers *buffers)
{
    ZSTD_freeDCtx(buffers->context);
    bytes_free(&buffers->stored);
    bytes_free(&buffers->raw);
}
