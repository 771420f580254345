#include "collect/remains.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "collect/read_notes.h"

#define FASTEST_CLOCK (UINT64_C(1) << 40)

// Buffers are aligned more strictly than chunks, so the scratch memory starts with a gap.
enum { GAP = 2 * _Alignof(struct arena_buffer) - sizeof(struct image_chunk) };

static struct image_chunk *scratch(struct remains *remains)
{
    if (!remains->scratch)
        remains->scratch = xmalloc(GAP + sizeof(struct image_chunk) + IMAGE_LARGEST_CHUNK);
    return (struct image_chunk *)((char *)remains->scratch + GAP);
}

bool remains_start(struct remains *remains, const struct image_start *start)
{
    if (start->mode > ARENA_FLIGHT || start->clock > ARENA_CLOCK_MONOTONIC ||
        start->ticks_per_second - 1 > FASTEST_CLOCK || start->buffer_size < ARENA_MIN_BUFFER ||
        start->buffer_size > IMAGE_LARGEST_CHUNK || start->buffer_size % 16 ||
        arena_plan(1, start->buffer_count, start->buffer_size).size > ARENA_MAX_SIZE)
        return false;
    remains->start = *start;
    return remains->started = true;
}

void remains_add_copy(struct remains *remains, const struct piece *piece)
{
    vector_push(&remains->parts, (struct part){.piece = *piece, .kind = piece->buffer->kind});
}

static void add_buffer(struct remains *remains, const struct image_chunk *chunk, uint64_t offset)
{
    const struct arena_buffer *buffer = (const struct arena_buffer *)(chunk + 1);
    if (chunk->size < sizeof *buffer || buffer->filled < sizeof *buffer ||
        buffer->filled > MIN(chunk->size, remains->start.buffer_size) ||
        chunk->index >= remains->start.buffer_count) {
        remains->damaged_bytes += sizeof *chunk + chunk->size;
        return;
    }
    struct piece piece = {.thread = buffer->thread,
                          .started = buffer->started,
                          .sequence = buffer->sequence,
                          .filled = buffer->filled,
                          .index = chunk->index};
    vector_push(&remains->parts, (struct part){piece, buffer->kind, offset + sizeof *chunk});
}

// A snapshot holds a copy of the output so far, so a second start is no news.
static void add_chunk(struct remains *remains, const struct image_chunk *chunk, uint64_t offset)
{
    struct image_start start;
    if (chunk->type == IMAGE_START && chunk->size >= sizeof start && !remains->started) {
        remains_start(remains, memcpy(&start, chunk + 1, sizeof start));
    } else if (chunk->type == IMAGE_BUFFER) {
        add_buffer(remains, chunk, offset);
    } else if (chunk->type == IMAGE_END && chunk->size >= sizeof remains->end) {
        memcpy(&remains->end, chunk + 1, sizeof remains->end);
        remains->ended = true;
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

bool remains_add_file(struct remains *remains, int fd, const char *path, struct error *err)
{
    struct image_chunk *chunk = scratch(remains);
    remains->fd = fd;
    remains->path = path;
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
            add_chunk(remains, chunk, at);
        } else {
            step = skip_damage(chunk, step);
            remains->damaged_bytes += plausible && !whole ? 0 : step; // a cut is told apart
        }
        at += step;
    }
}

bool remains_load(struct remains *remains, const struct part *part, struct piece *piece,
                  struct error *err)
{
    *piece = part->piece;
    if (piece->buffer)
        return true;
    void *content = scratch(remains) + 1;
    piece->buffer = content;
    errno = ENODATA;
    return pread(remains->fd, content, piece->filled, (off_t)part->offset) == piece->filled ||
           error_errno(err, "cannot read %s", remains->path);
}

static int in_order(const void *left, const void *right)
{
    const struct piece *a = &((const struct part *)left)->piece;
    const struct piece *b = &((const struct part *)right)->piece;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    if (a->sequence != b->sequence)
        return a->sequence < b->sequence ? -1 : 1;
    return (a->filled < b->filled) - (a->filled > b->filled);
}

static void free_part(struct part *part)
{
    if (part->piece.copied)
        free((void *)part->piece.buffer);
}

// Of two copies of a tree's buffer that are equally full, the one that left the arena is the later.
static bool supersedes(const struct part *part, const struct part *other)
{
    return part->piece.filled == other->piece.filled && part->offset > other->offset;
}

bool remains_settle(struct remains *remains, struct error *err)
{
    struct part *parts = remains->parts.items;
    uint32_t calls = remains->start.mode <= ARENA_COUNT ? BUFFER_TRIE : BUFFER_EVENTS;
    size_t kept = 0;
    bool readable = true;
    if (remains->parts.count)
        qsort(parts, remains->parts.count, sizeof *parts, in_order);
    for (size_t i = 0; i < remains->parts.count; i++) {
        struct part part = parts[i], *last = kept ? &parts[kept - 1] : NULL;
        struct piece piece;
        if (part.kind == BUFFER_NOTES && readable &&
            (readable = remains_load(remains, &part, &piece, err)))
            notes_extend(&remains->notes, piece.buffer, piece.sequence, piece.filled,
                         remains->start.buffer_size);
        bool usable = part.kind == calls && part.piece.thread;
        part.piece.filled &= ~7U;
        if (usable && (!last || last->piece.thread != part.piece.thread ||
                       last->piece.sequence != part.piece.sequence)) {
            parts[kept++] = part;
        } else if (usable && supersedes(&part, last)) {
            free_part(last);
            *last = part;
        } else {
            free_part(&part);
        }
    }
    remains->parts.count = kept;
    return readable;
}

void remains_free(struct remains *remains)
{
    for (size_t i = 0; i < remains->parts.count; i++)
        free_part(&remains->parts.items[i]);
    free(remains->parts.items);
    free(remains->scratch);
    bytes_free(&remains->notes);
}
