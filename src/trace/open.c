// Opens a file or a pipe as a recording, or says what it is instead.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/scratch.h"
#include "format/arena_image.h"
#include "trace/native/source.h"

typedef bool recognise(const uint8_t *head, size_t size);

enum { SPOOL_BUFFER_SIZE = 64 << 10 };

#define KIND(magic, text)              \
    {                                  \
        magic, sizeof(magic) - 1, text \
    }

// Files that people mistake for recordings.
static const struct {
    const char *magic;
    size_t size;
    const char *description;
} other_kinds[] = {
    KIND("\177ELF", "a program or library (ELF): `fluoro record PROGRAM` makes a recording"),
    KIND("FLUOROI", "an arena image: `fluoro merge` makes a recording of it"),
    KIND("PERFILE2", "a file of perf's: `perf report` reads it"),
    KIND("Ftrace!", "a file of uftrace's: `uftrace report` reads its directory"),
    KIND("\x1f\x8b", "compressed with gzip: unpack it first"),
    KIND("\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"),
    KIND("\3757zXZ", "compressed with xz: unpack it first"),
    KIND("BZh", "compressed with bzip2: unpack it first"),
    KIND("PK\3\4", "a zip archive: unpack it first"),
    KIND("<!", "a web page: open it in a browser"),
    KIND("{\"", "JSON: give the recording that it was exported from"),
};

static const char *other_kind(const uint8_t *head, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(other_kinds); i++)
        if (size >= other_kinds[i].size && !memcmp(head, other_kinds[i].magic, other_kinds[i].size))
            return other_kinds[i].description;
    return NULL;
}

static bool refuse(const char *path, const uint8_t *head, size_t size, struct error *err)
{
    if (!size)
        return error_set(err, ERR_DATA, "%s is empty: nothing was recorded into it", path);
    const char *kind = other_kind(head, size);
    if (kind)
        return error_set(err, ERR_DATA, "%s is not a recording but %s", path, kind);
    return error_set(err, ERR_DATA,
                     "%s is not a recording: its format is neither Fluoro's nor XRay's; "
                     "`fluoro record PROGRAM` makes one",
                     path);
}

static bool is_image(const void *head, size_t size)
{
    static const uint64_t magic = IMAGE_MAGIC;
    return size >= sizeof magic && memcmp(head, &magic, sizeof magic) == 0;
}

static bool open_source(struct trace *trace, struct error *err)
{
    uint8_t head[SOURCE_HEAD_SIZE];
    ssize_t got = trace_pread(trace, head, sizeof head, 0, err);
    if (got < 0)
        return false;
    size_t size = (size_t)got;
    if (size && native_source_detect(head, size))
        return native_source_open(trace, err);
    if (!other_kind(head, size) && native_source_salvageable(trace))
        return native_source_open(trace, err);
    return refuse(trace->path, head, size, err);
}

// Fills the buffer unless the input ends. Returns -1 on failure.
static ssize_t read_fully(int fd, uint8_t *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = read(fd, buffer + done, size - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

static bool write_fully(int fd, const uint8_t *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

// Gives up on what is no recording, so that an endless source of something else ends.
static bool copy_stream(int from, int to, const char *path, recognise *is_foreign,
                        struct error *err)
{
    SCOPED(free_pointer) uint8_t *buffer = xmalloc(SPOOL_BUFFER_SIZE);
    bool known = false;
    for (uint64_t copied = 0; known || copied < SALVAGE_REACH; copied += SPOOL_BUFFER_SIZE) {
        ssize_t got = read_fully(from, buffer, SPOOL_BUFFER_SIZE);
        if (got < 0)
            return error_errno(err, "cannot read %s", path);
        size_t size = (size_t)got;
        known = known || native_source_holds_chunk(buffer, size) || is_image(buffer, size) ||
                (!copied && size && is_foreign &&
                 is_foreign(buffer, MIN(size, (size_t)SOURCE_HEAD_SIZE)));
        if (!write_fully(to, buffer, size))
            return error_errno(err, "cannot keep a copy of %s (TMPDIR chooses the folder)", path);
        if (size < SPOOL_BUFFER_SIZE)
            break;
    }
    return true;
}

// Readers seek, so a pipe is copied to a file that has no name. Returns that, or -1.
static int spool(int fd, const char *path, recognise *is_foreign, struct error *err)
{
    int copy = scratch_open(err);
    if (copy < 0 || copy_stream(fd, copy, path, is_foreign, err))
        return copy;
    close(copy);
    return -1;
}

// Takes over `fd`, and returns a regular file with its content, or -1.
static int as_regular_file(int fd, const char *path, recognise *is_foreign, struct error *err)
{
    struct stat status;
    int file = -1;
    if (fstat(fd, &status) != 0)
        error_errno(err, "cannot read %s", path);
    else if (S_ISREG(status.st_mode))
        return fd;
    else if (S_ISDIR(status.st_mode))
        error_set(err, ERR_DATA, "%s is a directory: name a recording, which is one file", path);
    else if (isatty(fd))
        error_set(err, ERR_DATA, "%s is a terminal: name a recording, or pipe one in", path);
    else
        file = spool(fd, path, is_foreign, err);
    close(fd);
    return file;
}

struct trace *trace_open_fd(int fd, const char *path, struct error *err)
{
    fd = as_regular_file(fd, path, NULL, err);
    struct trace *trace = fd < 0 ? NULL : trace_new(fd, path);
    if (trace && !open_source(trace, err))
        trace_close(&trace);
    return trace;
}

int trace_open_file(const char **path, recognise *is_foreign, struct error *err)
{
    bool standard_input = strcmp(*path, "-") == 0;
    int fd = standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : open(*path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    *path = standard_input ? "standard input" : *path;
    if (fd < 0)
        error_errno(err, "cannot open %s", *path);
    return fd < 0 ? -1 : as_regular_file(fd, *path, is_foreign, err);
}

struct trace *trace_open(const char *path, struct error *err)
{
    int fd = trace_open_file(&path, NULL, err);
    return fd < 0 ? NULL : trace_open_fd(fd, path, err);
}
