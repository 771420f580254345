#include "trace/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "trace/reader.h"

// A file larger than this is taken to hold something, and is not opened to find out.
enum { LARGEST_EMPTY_RECORDING = 64 << 10 };

enum outcome { DONE, IN_USE, FAILED };

static bool still_names(const char *path, int fd)
{
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(fd, &opened) == 0 && same_inode(&named, &opened);
}

// `fd` may be -1. Where the file system has no locks, no file counts as in use.
static bool held_by_writer(int fd)
{
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static bool holds_nothing(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || file.st_size == 0)
        return true;
    if (file.st_size > LARGEST_EMPTY_RECORDING || !is_recording(path))
        return false;
    SCOPED(trace_close) struct trace *trace = trace_open(path, IGNORE_ERROR);
    return trace && !trace->function_count;
}

// Frees the name `path`, which is not a symbolic link. We hold the file's lock while we move it, so
// of several recorders that start together only one does.
static enum outcome make_way(const char *path, char **news, struct error *err)
{
    for (;;) {
        SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0 && errno == ENOENT)
            return DONE;
        if (held_by_writer(fd))
            return IN_USE;
        if (fd >= 0 && !still_names(path, fd))
            continue;
        if (holds_nothing(path) && unlink(path) == 0)
            return DONE;
        SCOPED(free_pointer) char *aside = xasprintf("%s.old", path);
        bool replaces = !holds_nothing(aside);
        if (rename(path, aside) != 0) {
            error_errno(err, "cannot move the earlier %s to %s", path, aside);
            return FAILED;
        }
        free(*news);
        *news = xasprintf("The earlier %s is now %s%s.", path, aside,
                          replaces ? ", and replaces the one before it" : "");
        return DONE;
    }
}

// Makes and locks a file of our own. A name that is taken is freed only if `replace`.
static enum outcome create(struct destination *destination, const char *path, bool replace,
                           struct error *err)
{
    for (;;) {
        enum outcome way = replace ? make_way(path, &destination->news, err) : DONE;
        if (way != DONE)
            return way;
        int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 && errno != EEXIST) {
            error_errno(err, "cannot create %s", path);
            return FAILED;
        }
        // If the name was free a moment ago, another recorder has just taken it.
        if (fd < 0)
            return IN_USE;
        flock(fd, LOCK_EX);
        // Before we had the lock, another recorder may have removed our file for being empty.
        if (still_names(path, fd)) {
            destination->fd = fd;
            return DONE;
        }
        close(fd);
    }
}

// The file that writing to `path` would make or change, which is another if that is a link.
static char *follow_link(const char *path)
{
    struct stat link;
    if (lstat(path, &link) != 0 || !S_ISLNK(link.st_mode))
        return xstrdup(path);
    // Only a file that exists can be resolved.
    int made = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    close_fd(&made);
    return realpath(path, NULL);
}

bool destination_open(struct destination *destination, const char *path, struct error *err)
{
    *destination = (struct destination){.fd = -1, .path = xstrdup(path)};
    struct stat old;
    if (stat(path, &old) == 0 && (!S_ISREG(old.st_mode) || names_descriptor(path))) {
        destination->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
        return destination->fd >= 0 || error_errno(err, "cannot write %s", path);
    }
    SCOPED(free_pointer) char *target = follow_link(path);
    if (!target)
        return error_errno(err, "cannot create %s", path);
    enum outcome outcome = create(destination, target, true, err);
    for (unsigned number = 2; outcome == IN_USE; number++) {
        free(destination->path);
        destination->path = xasprintf("%s.%u", path, number);
        destination->diverted = true;
        outcome = create(destination, destination->path, false, err);
    }
    return outcome == DONE;
}

void destination_close(struct destination *destination)
{
    close_fd(&destination->fd);
    free(destination->path);
    free(destination->news);
    *destination = DESTINATION_CLOSED;
}

static bool refuse_in_use(const struct output *out, struct error *err)
{
    return error_set(err, ERR_IO,
                     "%s is a recording that is still being written; choose another output file",
                     out->path);
}

bool destination_begin(struct output *out, const char *path, const char *const *inputs,
                       size_t input_count, struct error *err)
{
    if (!output_open_over_recording(out, path, inputs, input_count, err))
        return false;
    SCOPED(close_fd) int old = out->target ? open(out->target, O_RDONLY | O_CLOEXEC) : -1;
    if (old < 0)
        return true;
    if (held_by_writer(old))
        return refuse_in_use(out, err);
    SCOPED(free_pointer) char *aside = xasprintf("%s.old", out->target);
    struct stat file;
    if (stat(aside, &file) == 0 && is_among(&file, inputs, input_count))
        return error_set(err, ERR_USAGE,
                         "the earlier %s would replace the input %s; choose another output file",
                         path, aside);
    return true;
}

bool destination_commit(struct output *out, char **news, struct error *err)
{
    *news = NULL;
    SCOPED(free_pointer) char *target = out->target ? follow_link(out->path) : NULL;
    enum outcome way = target ? make_way(target, news, err) : DONE;
    if (way == IN_USE)
        return refuse_in_use(out, err);
    return way == DONE && output_commit(out, err);
}
