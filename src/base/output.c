#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "format/signature.h"

enum { OWNER_ONLY = 0600, NAME_ATTEMPTS = 1000 };

bool is_among(const struct stat *file, const char *const *inputs, size_t count)
{
    struct stat input;
    for (size_t i = 0; S_ISREG(file->st_mode) && i < count; i++)
        if (stat(inputs[i], &input) == 0 && same_inode(file, &input))
            return true;
    return false;
}

bool is_recording(const char *path)
{
    char head[NATIVE_MAGIC_SIZE];
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return pread(fd, head, sizeof head, 0) == sizeof head && starts_recording(head);
}

// `name` in the folder of the target.
static char *beside_target(const struct output *out, const char *name)
{
    return xasprintf("%.*s%s", (int)(path_base(out->target) - out->target), out->target, name);
}

// A file with no name leaves nothing behind when the command is interrupted. Naming it later takes
// /proc, and not every file system has such files.
static int create_temporary(struct output *out)
{
    SCOPED(free_pointer) char *folder = beside_target(out, ".");
    if (access("/proc/self/fd", X_OK) == 0) {
        int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, OWNER_ONLY);
        if (fd >= 0)
            return fd;
    }
    char *name = beside_target(out, ".fluoro-XXXXXX");
    int fd = mkostemp(name, O_CLOEXEC);
    if (fd >= 0)
        out->temporary = name;
    else
        free(name);
    return fd;
}

static bool name_temporary(struct output *out)
{
    SCOPED(free_pointer) char *link = xasprintf("/proc/self/fd/%d", fileno(out->file));
    for (int attempt = 0; !out->temporary; attempt++) {
        SCOPED(free_pointer) char *base = xasprintf(".fluoro-%d-%d", getpid(), attempt);
        SCOPED(free_pointer) char *name = beside_target(out, base);
        if (linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0)
            out->temporary = xstrdup(name);
        else if (errno != EEXIST || attempt == NAME_ATTEMPTS)
            return false;
    }
    return true;
}

bool names_descriptor(const char *path)
{
    static const char *const prefixes[] = {"/dev/std", "/dev/fd/", "/proc/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

bool output_open_over_recording(struct output *out, const char *path, const char *const *inputs,
                                size_t input_count, struct error *err)
{
    bool standard = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    *out = (struct output){.path = standard ? "standard output" : path};
    if (!*path)
        return error_set(err, ERR_USAGE, "the output file's name is empty");
    struct stat file;
    bool exists = (standard ? fstat(STDOUT_FILENO, &file) : stat(path, &file)) == 0;
    if (exists && is_among(&file, inputs, input_count))
        return error_set(err, ERR_USAGE, "%s is also an input; choose another output file",
                         out->path);
    if (standard) {
        out->file = stdout;
        return true;
    }

    int fd = -1;
    if (exists && (!S_ISREG(file.st_mode) || names_descriptor(path))) {
        fd = open(path, O_WRONLY | O_CLOEXEC | (S_ISREG(file.st_mode) ? O_APPEND : 0));
    } else if (exists ? access(path, W_OK) == 0 : errno == ENOENT) {
        out->target = exists ? realpath(path, NULL) : xstrdup(path);
        fd = out->target ? create_temporary(out) : -1;
    }
    out->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out->file) {
        error_errno(err, "cannot write %s", path);
        close_fd(&fd);
        output_discard(out);
    }
    return out->file != NULL;
}

bool output_open(struct output *out, const char *path, const char *const *inputs,
                 size_t input_count, struct error *err)
{
    if (!output_open_over_recording(out, path, inputs, input_count, err))
        return false;
    if (!out->target || !is_recording(out->target))
        return true;
    output_discard(out);
    return error_set(err, ERR_USAGE,
                     "%s is a recording, which this would destroy; choose another output file, or "
                     "delete it first",
                     path);
}

bool output_commit(struct output *out, struct error *err)
{
    bool ok = fflush(out->file) == 0 && !ferror(out->file);
    ok = ok && (!out->target || name_temporary(out));
    if (ok && out->file != stdout) {
        ok = fclose(out->file) == 0;
        out->file = NULL;
    }
    ok = ok && (!out->target || rename(out->temporary, out->target) == 0);
    if (ok) {
        free(out->temporary);
        out->temporary = NULL;
    } else {
        error_errno(err, "cannot write %s", out->path);
    }
    output_discard(out);
    return ok;
}

void output_discard(struct output *out)
{
    if (out->file && out->file != stdout)
        fclose(out->file);
    if (out->temporary)
        unlink(out->temporary);
    free(out->temporary);
    free(out->target);
    *out = (struct output){.path = out->path};
}
