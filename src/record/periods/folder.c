#include "record/periods/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/output.h"
#include "format/counter.h"

// In a name, each 9 stands for a digit.
#define TIME_SHAPE "99999999T999999.999999Z"

enum { LONGEST_WORD = 64 };

// A word that is safe in a file's name, a URL and a shell.
static char *plain_word(const char *text, size_t length)
{
    char *word = xasprintf("%.*s", (int)MIN(length, (size_t)LONGEST_WORD), length ? text : "");
    for (char *at = word; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == word || !strchr("-.", *at)))
            *at = '_';
    return word;
}

bool periods_open(struct periods *periods, const char *folder, const char *host,
                  const char *command, struct error *err)
{
    struct stat status;
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return error_errno(err, "cannot make the folder %s", folder);
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return error_set(
            err, ERR_USAGE,
            "--every writes a file for each period, so -o must name a folder, and %s is not one",
            folder);
    if (access(folder, W_OK | X_OK) != 0 || !(periods->folder = realpath(folder, NULL)))
        return error_errno(err, "cannot write in the folder %s", folder);
    const char *end = strchrnul(command, ' '),
               *slash = memrchr(command, '/', (size_t)(end - command));
    const char *program = slash ? slash + 1 : command;
    periods->host = plain_word(host, strlen(host));
    periods->program = plain_word(program, (size_t)(end - program));
    return true;
}

struct period_file periods_create(const struct periods *periods, uint64_t start_unix_ns)
{
    struct tm utc;
    char time[32];
    gmtime_r(&(time_t){(time_t)(start_unix_ns / NS_PER_SECOND)}, &utc);
    strftime(time, sizeof time, "%Y%m%dT%H%M%S", &utc);
    SCOPED(free_pointer)
    char *name =
        xasprintf("%s-%s.%06uZ-%s-%d.data", periods->host, time,
                  (unsigned)(start_unix_ns % NS_PER_SECOND / 1000), periods->program, getpid());
    struct period_file file = {.path = xasprintf("%s/%s", periods->folder, name),
                               .part = xasprintf("%s/.%s.part", periods->folder, name)};
    mkdir(periods->folder, 0777); // somebody may have cleared it away
    file.fd = open(file.part, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    file.open_error = file.fd < 0 ? errno : 0;
    if (file.fd >= 0)
        flock(file.fd, LOCK_EX);
    return file;
}

bool periods_publish(const struct period_file *file, struct error *err)
{
    errno = file->open_error;
    // A network file system reports a failed write when any descriptor of the file is closed.
    if (file->fd < 0 ||
        (!err->kind && (close(dup(file->fd)) != 0 || rename(file->part, file->path) != 0)))
        error_errno(err, "cannot write %s", file->path);
    if (err->kind && file->fd >= 0)
        unlink(file->part);
    flock(file->fd, LOCK_UN);
    return !err->kind;
}

void period_file_close(struct period_file *file)
{
    close_fd(&file->fd);
    free(file->path);
    free(file->part);
}

struct listed_file {
    char *name;
    const char *time; // in `name`
    uint64_t size, recorder;
    bool part;
};

static const char *after(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

// Whether `file->name` is one that periods_create() gives. If so, fills in what it says.
static bool parse_name(const struct periods *periods, struct listed_file *file)
{
    file->part = *file->name == '.';
    const char *at = file->time = after(after(file->name + file->part, periods->host), "-");
    for (const char *shape = TIME_SHAPE; at && *shape; shape++)
        at = (*shape == '9' ? isdigit((unsigned char)*at) : *at == *shape) ? at + 1 : NULL;
    at = after(after(after(at, "-"), periods->program), "-");
    if (!at || !isdigit((unsigned char)*at))
        return false;
    char *rest;
    file->recorder = strtoull(at, &rest, 10);
    return strcmp(rest, file->part ? ".data.part" : ".data") == 0;
}

static bool being_written(int folder, const char *name)
{
    SCOPED(close_fd) int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0;
}

static int newest_first(const void *left, const void *right)
{
    return strcmp(((const struct listed_file *)right)->time,
                  ((const struct listed_file *)left)->time);
}

void periods_trim(const struct periods *periods, uint64_t size)
{
    DIR *folder = opendir(periods->folder);
    if (!folder)
        return;
    SCOPED(vector_free) VECTOR(struct listed_file) files = {0};
    SCOPED(map_free) struct map running = {0}; // other recorders
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct listed_file file = {.name = xstrdup(entry->d_name)};
        struct stat status;
        bool ours = parse_name(periods, &file) &&
                    fstatat(dirfd(folder), file.name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                    S_ISREG(status.st_mode) && status.st_uid == geteuid();
        if (ours && file.part && being_written(dirfd(folder), file.name)) {
            map_put(&running, file.recorder, file.recorder != (uint64_t)getpid());
            ours = false;
        }
        file.size = ours ? (uint64_t)status.st_size : 0;
        if (ours)
            vector_push(&files, file);
        else
            free(file.name);
    }
    vector_sort(&files, newest_first);
    uint64_t newer = 0;
    for (struct listed_file *file = files.items; file < files.items + files.count; file++) {
        if (!map_get(&running, file->recorder) && newer && newer + file->size > size) {
            SCOPED(free_pointer) char *path = xasprintf("%s/%s", periods->folder, file->name);
            if (file->part || is_recording(path))
                unlink(path);
        }
        newer += map_get(&running, file->recorder) ? 0 : file->size;
        free(file->name);
    }
    closedir(folder);
}

void periods_free(struct periods *periods)
{
    free(periods->folder);
    free(periods->host);
    free(periods->program);
}
