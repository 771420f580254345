#include "runtime/os/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/os/process.h"
#include "runtime/os/say.h"
#include "runtime/os/text.h"

enum { HIGH_FD = 512 };

// Programs count on which low descriptor they get next, and on those that they closed.
static long move_out_of_the_way(long fd)
{
    long moved = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, HIGH_FD);
    if (moved < 0 && fd < 3)
        moved = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 3);
    if (moved < 0)
        return fd;
    sys(SYS_close, fd);
    return moved;
}

void log_file_adopt(struct log_file *file, long fd)
{
    struct stat status = {0};
    file->fd = move_out_of_the_way(fd);
    sys(SYS_fstat, file->fd, &status);
    file->device = status.st_dev;
    file->inode = status.st_ino;
}

bool log_file_is(const struct log_file *file, long fd)
{
    struct stat status = {0};
    return sys(SYS_fstat, fd, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

static long reopen(struct log_file *file)
{
    long fd = sys(SYS_openat, AT_FDCWD, file->path, LOG_OPEN_FLAGS | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return fd;
    if (!log_file_is(file, fd)) {
        sys(SYS_close, fd);
        return -ESTALE;
    }
    file->fd = move_out_of_the_way(fd);
    return 0;
}

long log_file_write(struct log_file *file, const void *bytes, size_t size, size_t *written)
{
    *written = 0;
    long error = log_file_is(file, file->fd) ? 0 : reopen(file);
    if (!error)
        error = write_quietly(file->fd, bytes, size, written);
    if (error && error != -EAGAIN && *written)
        sys(SYS_ftruncate, file->fd, sys(SYS_lseek, file->fd, 0, SEEK_CUR) - (long)*written);
    return error;
}

bool log_file_append(struct log_file *file, const void *bytes, size_t size)
{
    long error = log_file_write(file, bytes, size, &size);
    if (error)
        say_once("cannot write %s: %s; the log is incomplete", file->path, say_error(error));
    return !error;
}

void log_file_close(const struct log_file *file)
{
    if (log_file_is(file, file->fd))
        sys(SYS_close, file->fd);
}
