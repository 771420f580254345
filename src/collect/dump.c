#include "collect/dump.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "collect/read_notes.h"

#define FASTEST_CLOCK (UINT64_C(1) << 40)

// Buffers are aligned more strictly than chunks, so the scratch memory starts with a gap.
enum { GAP = 2 * _Alignof(struct arena_buffer) - sizeof(struct image_chunk) };

static struct image_chunk *scratch(struct dump *dump)
{
    if (!dump->scratch)
        dump->scratch = xmalloc(GAP + sizeof(struct image_chunk) + IMAGE_LARGEST_CHUNK);
    return (struct image_chunk *)((char *)dump->scratch + GAP);
}

bool dump_start(struct dump *dump, const struct image_start *start)
{
    if (start->mode > ARENA_FLIGHT || start->clock > ARENA_CLOCK_MONOTONIC ||
        start->ticks_per_second - 1 > FASTEST_CLOCK || start->buffer_size < ARENA_MIN_BUFFER ||
        start->buffer_size > IMAGE_LARGEST_CHUNK || start->buffer_size % 16 ||
        arena_plan(1, start->buffer_count, start->buffer_size).size > ARENA_MAX_SIZE)
        return false;
    dump->start = *start;
    return dump->started = true;
}

void dump_add_copy(struct dump *dump, const struct buffer *buffer)
{
    vector_push(&dump->parts, (struct part){.buffer = *buffer, .kind = buffer->header->kind});
}

static void add_buffer(struct dump *dump, const struct image_chunk *chunk, uint64_t offset)
{
    const struct arena_buffer *header = (const struct arena_buffer *)(chunk + 1);
    if (chunk->size < sizeof *header || header->filled < sizeof *header ||
        header->filled > MIN(chunk->size, dump->start.buffer_size) ||
        chunk->index >= dump->start.buffer_count) {
        dump->damaged_bytes += sizeof *chunk + chunk->size;
        return;
    }
    struct buffer buffer = {.thread = header->thread,
                            .started = header->started,
                            .sequence = header->sequence,
                            .filled = header->filled,
                            .index = chunk->index};
    vector_push(&dump->parts, (struct part){buffer, header->kind, offset + sizeof *chunk});
}

// A snapshot holds a copy of the output so far, so a second start is no news.
static void add_chunk(struct dump *dump, const struct image_chunk *chunk, uint64_t offset)
{
    struct image_start start;
    if (chunk->type == IMAGE_START && chunk->size >= sizeof start && !dump->started) {
        dump_start(dump, memcpy(&start, chunk + 1, sizeof start));
    } else if (chunk->type == IMAGE_BUFFER) {
        add_buffer(dump, chunk, offset);
    } else if (chunk->type == IMAGE_END && chunk->size >= sizeof dump->end) {
        memcpy(&dump->end, chunk + 1, sizeof dump->end);
        dump->ended = true;
    }
}

static bool is_plausible(const struct image_chunk *chunk)
{
    return chunk->mark == IMAGE_CHUNK_MARK && chunk->size <= IMAGE_LARGEST_CHUNK &&
           chunk->size % IMAGE_ALIGNMENT == 0;
}

// The distance to the next chunk's mark among `size` bytes, or to their end.
static size_t skip_damage(const void *bytes, size_t size)
{
    static const uint32_t mark = IMAGE_CHUNK_MARK;
    const char *found = memmem((const char *)bytes + 1, size - 1, &mark, sizeof mark);
    return found ? (size_t)(found - (const char *)bytes) : size - (sizeof mark - 1);
}

static bool check_header(int fd, const char *path, struct error *err)
{
    struct image_header header = {0};
    if (pread(fd, &header, sizeof header, 0) < 0)
        return error_errno(err, "cannot read %s", path);
    return header.version <= IMAGE_VERSION ||
           error_set(err, ERR_DATA,
                     "%s is an arena image of version %" PRIu32
                     ", and this fluoro reads up to %d; use a newer one",
                     path, header.version, IMAGE_VERSION);
}

bool dump_add_file(struct dump *dump, int fd, const char *path, struct error *err)
{
    struct image_chunk *chunk = scratch(dump);
    dump->fd = fd;
    dump->path = path;
    if (!check_header(fd, path, err))
        return false;
    for (uint64_t at = sizeof(struct image_header);;) {
        ssize_t got = pread(fd, chunk, sizeof *chunk, (off_t)at);
        if (got == sizeof *chunk)
            got = pread(fd, chunk,
                        sizeof *chunk + (is_plausible(chunk) ? chunk->size : ARENA_MIN_BUFFER),
                        (off_t)at);
        if (got < 0)
            return error_errno(err, "cannot read %s", path);
        if ((size_t)got < sizeof *chunk)
            return true;
        bool plausible = is_plausible(chunk), whole = (size_t)got == sizeof *chunk + chunk->size;
        size_t step = (size_t)got;
        if (plausible && whole && chunk->checksum == image_checksum(chunk)) {
            add_chunk(dump, chunk, at);
        } else {
            step = skip_damage(chunk, step);
            dump->damaged_bytes += plausible && !whole ? 0 : step; // a cut is told apart
        }
        at += step;
    }
}

bool dump_load(struct dump *dump, const struct part *part, struct buffer *buffer, struct error *err)
{
    *buffer = part->buffer;
    if (buffer->header)
        return true;
    void *content = scratch(dump) + 1;
    buffer->header = content;
    errno = ENODATA;
    return pread(dump->fd, content, buffer->filled, (off_t)part->offset) == buffer->filled ||
           error_errno(err, "cannot read %s", dump->path);
}

static int in_order(const void *left, const void *right)
{
    const struct buffer *a = &((const struct part *)left)->buffer;
    const struct buffer *b = &((const struct part *)right)->buffer;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    return (a->filled < b->filled) - (a->filled > b->filled);
}

static void free_part(struct part *part)
{
    if (part->buffer.copied)
        free((void *)part->buffer.header);
}

// Of two copies of a tree's buffer that are equally full, the one that left the arena is the later.
static bool supersedes(const struct part *part, const struct part *other)
{
    return part->buffer.filled == other->buffer.filled && part->offset > other->offset;
}

bool dump_settle(struct dump *dump, struct error *err)
{
    struct part *parts = dump->parts.items;
    uint32_t calls = dump->start.mode <= ARENA_COUNT ? BUFFER_TRIE : BUFFER_EVENTS;
    size_t kept = 0;
    bool readable = true;
    if (dump->parts.count)
        qsort(parts, dump->parts.count, sizeof *parts, in_order);
    for (size_t i = 0; i < dump->parts.count; i++) {
        struct part part = parts[i], *last = kept ? &parts[kept - 1] : NULL;
        struct buffer buffer;
        if (part.kind == BUFFER_NOTES && readable &&
            (readable = dump_load(dump, &part, &buffer, err)))
            notes_extend(&dump->notes, buffer.header, buffer.sequence, buffer.filled,
                         dump->start.buffer_size);
        bool usable = part.kind == calls && part.buffer.thread;
        part.buffer.filled &= ~7U;
        if (usable && (!last || last->buffer.thread != part.buffer.thread ||
                       last->buffer.sequence != part.buffer.sequence)) {
            parts[kept++] = part;
        } else if (usable && supersedes(&part, last)) {
            free_part(last);
            *last = part;
        } else {
            free_part(&part);
        }
    }
    dump->parts.count = kept;
    return readable;
}

void dump_free(struct dump *dump)
{
    for (size_t i = 0; i < dump->parts.count; i++)
        free_part(&dump->parts.items[i]);
    free(dump->parts.items);
    free(dump->scratch);
    bytes_free(&dump->notes);
}
