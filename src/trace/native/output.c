// Puts chunks into the file, in an order that keeps the two rules of output.h.
#include "trace/native/output.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

// More than a disk sector or a page, which is what damage tends to take.
enum { FAR_BYTES = 64 << 10 };

static void write_bytes(struct trace_writer *writer, const uint8_t *bytes, size_t size)
{
    while (size && !writer->failure) {
        ssize_t written = write(writer->fd, bytes, size);
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
            writer->size += (size_t)written;
        } else if (written == 0) {
            writer->failure = ENOSPC;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = writer->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            writer->failure = errno;
        }
    }
}

// Leaves the chunk in `writer->chunk`. `body` may be NULL.
static void write_chunk(struct trace_writer *writer, enum chunk_kind kind, const struct bytes *head,
                        const struct bytes *body)
{
    struct bytes *chunk = &writer->chunk;
    chunk->size = 0;
    bytes_room(chunk, CHUNK_HEADER_SIZE);
    chunk->size = CHUNK_HEADER_SIZE;
    block_pack(&writer->packer, PACK_GENERAL, head, 0, chunk);
    struct chunk_header header = {
        .version = NATIVE_VERSION,
        .kind = kind,
        .recording = writer->recording,
        .number = writer->chunk_counts[kind]++,
        .head_size = (uint32_t)(chunk->size - CHUNK_HEADER_SIZE),
    };
    if (body) {
        bytes_append(chunk, body->data, body->size);
        header.body_size = (uint32_t)body->size;
    }
    chunk_seal(chunk->data, header);
    write_bytes(writer, chunk->data, chunk->size);
}

static void write_state(struct trace_writer *writer)
{
    writer->head.size = 0;
    state_encode(writer, &writer->head);
    write_chunk(writer, CHUNK_STATE, &writer->head, NULL);
    writer->state.changed = false;
}

// Writes again the kept chunks from `position` on that began before `offset`, and says if any did.
static bool write_copies(struct trace_writer *writer, struct kept_position *position,
                         uint64_t offset)
{
    size_t from = position->byte;
    for (; position->index < writer->tables.chunks.count; position->index++) {
        const struct kept_chunk *kept = &writer->tables.chunks.items[position->index];
        if (kept->offset >= offset)
            break;
        position->byte += kept->size;
    }
    if (position->byte == from)
        return false;
    write_bytes(writer, writer->tables.kept.data + from, position->byte - from);
    if (writer->tables.copied.index < position->index)
        writer->tables.copied = *position;
    return true;
}

void output_begin(struct trace_writer *writer)
{
    writer->chunk.size = 0;
    bytes_append(&writer->chunk, NATIVE_MAGIC, NATIVE_MAGIC_SIZE);
    bytes_fixed(&writer->chunk, NATIVE_VERSION, NATIVE_SIGNATURE_SIZE - NATIVE_MAGIC_SIZE);
    write_bytes(writer, writer->chunk.data, writer->chunk.size);

    memset(writer->chunk_counts, 0, sizeof writer->chunk_counts);
    writer->chunk_counts[CHUNK_TABLES] = (uint32_t)writer->tables.chunks.count;
    write_state(writer);

    uint64_t offset = writer->size;
    for (size_t i = 0; i < writer->tables.chunks.count; i++) {
        writer->tables.chunks.items[i].offset = offset;
        offset += writer->tables.chunks.items[i].size;
    }
    write_bytes(writer, writer->tables.kept.data, writer->tables.kept.size);
    writer->tables.copied = writer->tables.copied_far = (struct kept_position){0};
}

void output_rows(struct trace_writer *writer)
{
    if (!writer->tables.pending.size)
        return;
    uint64_t offset = writer->size;
    write_chunk(writer, CHUNK_TABLES, &writer->tables.pending, NULL);
    writer->tables.pending.size = 0;
    bytes_append(&writer->tables.kept, writer->chunk.data, writer->chunk.size);
    vector_push(&writer->tables.chunks, (struct kept_chunk){writer->chunk.size, offset});
}

void output_data(struct trace_writer *writer, enum chunk_kind kind, const struct bytes *directory)
{
    output_rows(writer);
    bool copied = writer->size > FAR_BYTES &&
                  write_copies(writer, &writer->tables.copied_far, writer->size - FAR_BYTES);
    if (copied || writer->state.changed)
        write_state(writer);

    writer->head.size = 0;
    bytes_varint(&writer->head, writer->tables.functions);
    bytes_varint(&writer->head, writer->tables.threads);
    bytes_append(&writer->head, directory->data, directory->size);
    write_chunk(writer, kind, &writer->head, &writer->body);
    writer->body.size = 0;
}

void output_settle(struct trace_writer *writer)
{
    output_rows(writer);
    bool changed = writer->state.changed;
    if (changed)
        write_state(writer);
    if (write_copies(writer, &writer->tables.copied, UINT64_MAX) || changed)
        write_state(writer);
}

void output_end(struct trace_writer *writer)
{
    output_rows(writer);
    write_state(writer);
    write_copies(writer, &writer->tables.copied_far, UINT64_MAX);
    write_state(writer);
    write_chunk(writer, CHUNK_END, &(struct bytes){0}, NULL);
}
