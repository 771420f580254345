#include "record/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

// /dev/stdout and /dev/fd/N stand for a descriptor, whatever file that is open on.
static bool names_descriptor(const char *path)
{
    return strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
           strncmp(path, "/proc/", 6) == 0;
}

int destination_open(const char *path, struct error *err)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || names_descriptor(path))) {
        int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
        if (fd < 0)
            error_errno(err, "cannot write %s", path);
        return fd;
    }
    SCOPED(free_pointer) char *target = exists ? realpath(path, NULL) : NULL;
    SCOPED(free_pointer) char *aside = xasprintf("%s.old", target ? target : path);
    if (exists && rename(target ? target : path, aside) != 0) {
        error_errno(err, "cannot move the earlier %s to %s", path, aside);
        return -1;
    }
    int fd = open(target ? target : path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        error_errno(err, "cannot create %s", path);
    return fd;
}
