#include "collect/dump.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/scratch.h"
#include "collect/read_notes.h"

#define FASTEST_CLOCK (UINT64_C(1) << 40)

// One chunk of the file. A buffer is aligned more strictly than a chunk is, hence the padding.
struct chunk_memory {
    _Alignas(struct arena_buffer) uint64_t padding;
    struct image_chunk chunk;
    char content[IMAGE_LARGEST_CHUNK];
};

bool dump_start(struct dump *dump, const struct image_start *start)
{
    if (start->mode > ARENA_FLIGHT || start->clock > ARENA_CLOCK_MONOTONIC ||
        start->ticks_per_second - 1 > FASTEST_CLOCK || start->buffer_size < ARENA_MIN_BUFFER ||
        start->buffer_size > IMAGE_LARGEST_CHUNK || start->buffer_size % 16 ||
        image_buffer_offset(start, start->buffer_count) > ARENA_MAX_SIZE)
        return false;
    dump->start = *start;
    return dump->started = true;
}

static void add_buffer(struct dump *dump, struct buffer_list *notes,
                       const struct image_chunk *chunk, uint64_t offset)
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
                            .arena_offset = image_buffer_offset(&dump->start, chunk->index),
                            .file_offset = offset + sizeof *chunk,
                            .kind = header->kind,
                            .filled = header->filled,
                            .index = chunk->index};
    if (buffer.kind == BUFFER_NOTES)
        vector_push(&notes->all, buffer);
    else if (buffer.thread &&
             buffer.kind == (dump->start.mode <= ARENA_COUNT ? BUFFER_TRIE : BUFFER_EVENTS))
        vector_push(&dump->calls.all, buffer);
}

// A snapshot holds a copy of the output so far, so a second start is no news.
static void add_chunk(struct dump *dump, struct buffer_list *notes, const struct image_chunk *chunk,
                      uint64_t offset)
{
    struct image_start start;
    if (chunk->type == IMAGE_START && chunk->size >= sizeof start && !dump->started) {
        dump_start(dump, memcpy(&start, chunk + 1, sizeof start));
    } else if (chunk->type == IMAGE_BUFFER) {
        add_buffer(dump, notes, chunk, offset);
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

static bool read_notes(struct dump *dump, struct buffer_list *notes, struct error *err)
{
    struct buffer buffer;
    buffers_sort(notes);
    for (size_t i = 0; i < notes->all.count && buffer_load(notes, i, &buffer); i++)
        notes_extend(&dump->notes, buffer.header, buffer.sequence, buffer.filled,
                     dump->start.buffer_size);
    errno = notes->read_error;
    return !errno || error_errno(err, "cannot read %s", dump->path);
}

bool dump_add_file(struct dump *dump, int fd, const char *path, struct error *err)
{
    SCOPED(free_pointer) struct chunk_memory *memory = xmalloc(sizeof *memory);
    SCOPED(buffers_free) struct buffer_list notes = {.fd = fd};
    struct image_chunk *chunk = &memory->chunk;
    dump->calls.fd = fd;
    dump->path = path;
    if (!check_header(fd, path, err))
        return false;
    // A chunk that runs past the file's end was cut, unless an intact one turns up inside it.
    uint64_t overrun = 0;
    for (uint64_t at = sizeof(struct image_header);;) {
        ssize_t got = pread(fd, chunk, sizeof *chunk, (off_t)at);
        if (got == sizeof *chunk)
            got = pread(fd, chunk,
                        sizeof *chunk + (is_plausible(chunk) ? chunk->size : ARENA_MIN_BUFFER),
                        (off_t)at);
        if (got < 0)
            return error_errno(err, "cannot read %s", path);
        if ((size_t)got < sizeof *chunk)
            return read_notes(dump, &notes, err);
        bool plausible = is_plausible(chunk), whole = (size_t)got == sizeof *chunk + chunk->size;
        size_t step = (size_t)got;
        if (plausible && whole && chunk->checksum == image_checksum(chunk)) {
            add_chunk(dump, &notes, chunk, at);
            dump->damaged_bytes += overrun;
            overrun = 0;
        } else {
            step = skip_damage(chunk, step);
            *(plausible && !whole ? &overrun : &dump->damaged_bytes) += step;
        }
        at += step;
    }
}

void dump_free(struct dump *dump)
{
    buffers_free(&dump->calls);
    bytes_free(&dump->notes);
}

struct trace *dump_open(int fd, const char *path, struct error *err)
{
    uint64_t magic = 0;
    if (pread(fd, &magic, sizeof magic, 0) < 0 || magic != IMAGE_MAGIC)
        return trace_open_fd(fd, path, err);
    SCOPED(close_fd) int image = fd;
    SCOPED(dump_free) struct dump dump = {0};
    if (!dump_add_file(&dump, image, path, err))
        return NULL;
    if (!dump.started) {
        error_set(err, ERR_DATA, "%s is cut or damaged at its very start, so nothing can be read",
                  path);
        return NULL;
    }
    SCOPED(close_fd) int recording = scratch_open(err);
    if (recording < 0 ||
        !dump_write(&dump, recording, "a scratch file (TMPDIR chooses the folder)", false, err))
        return NULL;
    struct trace *trace = trace_open_fd(dup(recording), path, err);
    if (trace) {
        trace->from_image = true;
        trace->given_size = (uint64_t)lseek(image, 0, SEEK_END);
    }
    return trace;
}
