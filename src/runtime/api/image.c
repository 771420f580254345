#include "runtime/api/image.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "format/buffer.h"
#include "runtime/engine/arena/listing.h"
#include "runtime/os/clock.h"
#include "runtime/os/text.h"

enum { OPEN_FLAGS = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK };
enum { PIPE_SIZE = 1 << 20 }; // the most that an ordinary user gets

bool path_anchor(char *to, size_t size, const char *path)
{
    long length = path[0] == '/' ? 0 : sys(SYS_getcwd, to, size - 1);
    if (length > 0)
        to[length - 1] = '/';
    to[MAX(length, 0L)] = '\0';
    text_append(to, size, path);
    return text_length(to) + 1 < size;
}

static void expand(char *to, size_t size, const char *pattern, bool own_name)
{
    uint64_t pid = (uint64_t)sys(SYS_getpid);
    to[0] = '\0';
    for (; *pattern; pattern++) {
        if (text_after(pattern, "%p")) {
            text_append_number(to, size, pid);
            own_name = false;
            pattern++;
        } else {
            text_append(to, size, (const char[]){*pattern, '\0'});
            pattern += text_after(pattern, "%%") != NULL;
        }
    }
    struct stat old = {0};
    bool special = sys(SYS_newfstatat, AT_FDCWD, to, &old, 0) == 0 && S_ISCHR(old.st_mode);
    if (own_name && !special) {
        text_append(to, size, ".");
        text_append_number(to, size, pid);
    }
}

static bool being_written(const char *path)
{
    struct stat old = {0};
    if (sys(SYS_newfstatat, AT_FDCWD, path, &old, 0) < 0 || !S_ISREG(old.st_mode))
        return false;
    long fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool locked = fd >= 0 && sys(SYS_flock, fd, LOCK_EX | LOCK_NB) == -EWOULDBLOCK;
    if (fd >= 0)
        sys(SYS_close, fd);
    return locked;
}

// Anything but a regular file is written in place. A pipe with no reader is an error, not a wait.
static long create(struct image_file *image)
{
    const char *path = image->file.path;
    struct stat old = {0};
    bool exists = sys(SYS_newfstatat, AT_FDCWD, path, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (being_written(path))
        return -EBUSY;
    if (exists && !S_ISREG(old.st_mode))
        return sys(SYS_openat, AT_FDCWD, path, OPEN_FLAGS | O_CREAT | O_TRUNC, 0600);
    image->aside[0] = '\0';
    text_append(image->aside, sizeof image->aside, path);
    text_append(image->aside, sizeof image->aside, ".old");
    long fd = exists ? sys(SYS_renameat, AT_FDCWD, path, AT_FDCWD, image->aside) : 0;
    if (fd == 0 || fd == -ENOENT)
        fd = sys(SYS_openat, AT_FDCWD, path, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
    return fd == -EEXIST ? -EBUSY : fd;
}

static bool await_room(const struct image_file *image)
{
    struct pollfd pipe = {(int)image->file.fd, POLLOUT, 0};
    struct timespec left = {.tv_sec = 1}; // the kernel counts it down
    long ready;
    do
        ready = sys(SYS_ppoll, &pipe, 1, &left, image->wait_mask, sizeof *image->wait_mask);
    while (ready == -EINTR);
    return ready > 0;
}

// Returns whether all has been written, so that the scratch memory is free.
static bool flush(struct image_file *image)
{
    while (image->unsent_size && image->error != -EAGAIN) {
        size_t written;
        long error = log_file_write(&image->file, image->unsent, image->unsent_size, &written);
        image->unsent += written;
        image->unsent_size = error == -EAGAIN ? image->unsent_size - written : 0;
        if (error == -EAGAIN && !image->wait_mask)
            return false;
        if (error == -EAGAIN && await_room(image))
            continue;
        image->error = image->error && error != -EAGAIN ? image->error : error;
        return !error;
    }
    return !image->unsent_size;
}

// After a flush that succeeded. The bytes must last until the next one does.
static bool append(struct image_file *image, const void *bytes, size_t size)
{
    image->unsent = bytes;
    image->unsent_size = size;
    return flush(image) || !image->error;
}

// The content is in the scratch memory.
static bool add_chunk(struct image_file *image, enum image_chunk_type type, uint32_t size,
                      uint32_t index)
{
    struct image_chunk *chunk = &image->scratch.chunk;
    while (size % IMAGE_ALIGNMENT)
        image->scratch.content[size++] = 0;
    *chunk = (struct image_chunk){IMAGE_CHUNK_MARK, type, size, index, 0};
    chunk->checksum = image_checksum(chunk);
    return append(image, chunk, sizeof *chunk + size);
}

bool image_open(struct image_file *image, const char *pattern, bool own_name,
                const struct session *session)
{
    expand(image->file.path, sizeof image->file.path, pattern, own_name);
    long fd = create(image);
    image->notes_written = image->unsent_size = 0;
    image->error = MIN(fd, 0L);
    image->open = fd >= 0;
    if (!image->open)
        return false;
    sys(SYS_fcntl, fd, F_SETPIPE_SZ, PIPE_SIZE);
    sys(SYS_flock, fd, LOCK_SH);
    log_file_adopt(&image->file, fd);
    struct image_start start = image_start_of(&session->view, &session->config);
    memcpy(image->scratch.content, &start, sizeof start);
    static const struct image_header header = {IMAGE_MAGIC, IMAGE_VERSION, 0};
    if (append(image, &header, sizeof header) && flush(image) &&
        add_chunk(image, IMAGE_START, sizeof start, 0))
        return true;
    image->error = image->error ? image->error : -EAGAIN;
    log_file_close(&image->file);
    return image->open = false;
}

bool image_add_buffer(struct image_file *image, const struct session *session, uint32_t index)
{
    if (!image->open || image->error || !flush(image))
        return false;
    const struct arena_buffer *buffer = arena_buffer(&session->view, index);
    uint64_t thread = buffer->thread;
    uint32_t sequence = buffer->sequence;
    uint32_t size = buffer_copy_out(image->scratch.content, buffer, thread, sequence,
                                    buffer_filled(buffer, session->view.layout.buffer_size),
                                    session->config.min_ticks);
    return size && (thread || buffer->kind == BUFFER_NOTES) &&
           add_chunk(image, IMAGE_BUFFER, size, index);
}

// BUFFER_NONE for one that is not in use, whose memory may not even exist.
static enum buffer_kind kind_at(const struct session *session, uint32_t index)
{
    enum slot_state state = buffer_state(session, index);
    if (state != SLOT_HELD && state != SLOT_FULL)
        return BUFFER_NONE;
    return __atomic_load_n(&arena_buffer(&session->view, index)->kind, __ATOMIC_ACQUIRE);
}

bool image_add_notes(struct image_file *image, const struct session *session, uint64_t size)
{
    uint64_t each = session->view.layout.buffer_size - sizeof(struct arena_buffer);
    for (uint32_t index = 0; size > image->notes_written && index < buffers_used(session); index++)
        if (kind_at(session, index) == BUFFER_NOTES &&
            arena_buffer(&session->view, index)->sequence >= image->notes_written / each &&
            !image_add_buffer(image, session, index) && (image->unsent_size || image->error))
            return false;
    image->notes_written = size;
    return true;
}

void image_add_calls(struct image_file *image, const struct session *session)
{
    for (uint32_t index = 0, used = buffers_used(session); index < used; index++) {
        enum buffer_kind kind = kind_at(session, index);
        if (kind != BUFFER_EVENTS && kind != BUFFER_TRIE)
            continue;
        const struct arena_buffer *buffer = arena_buffer(&session->view, index);
        if (!image_add_buffer(image, session, index) && image->error && session->stopped &&
            kind == BUFFER_EVENTS)
            atomic_fetch_add(&session->row->lost_events, arena_event_count(buffer, buffer->filled));
    }
}

// What cannot be read back shows in the image as missing buffers.
void image_add_earlier(struct image_file *image, const struct log_file *earlier, uint64_t size)
{
    long fd = sys(SYS_openat, AT_FDCWD, earlier->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return;
    uint64_t at = log_file_is(earlier, fd) ? sizeof(struct image_header) : size;
    for (long got; at < size && !image->error; at += (uint64_t)got) {
        got = sys(SYS_pread64, fd, &image->scratch, MIN(size - at, sizeof image->scratch), at);
        if (got <= 0)
            break;
        append(image, &image->scratch, (size_t)got);
    }
    sys(SYS_close, fd);
}

bool image_close(struct image_file *image, const struct session *session)
{
    if (!image->open)
        return !image->error;
    struct counter_reading now = clock_compare(session->config.clock);
    struct image_end end = image_end_of(&session->view);
    end.ticks = now.ticks;
    end.monotonic_ns = now.ns;
    end.write_error = (uint32_t)-image->error;
    if (flush(image)) {
        memcpy(image->scratch.content, &end, sizeof end);
        add_chunk(image, IMAGE_END, sizeof end, 0);
    }
    log_file_close(&image->file);
    image->open = false;
    return !image->error;
}
