#include "base/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

int scratch_open(struct error *err)
{
    const char *folder = getenv("TMPDIR");
    SCOPED(free_pointer)
    char *path = xasprintf("%s/fluoro-XXXXXX", folder && *folder ? folder : "/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    else
        fd = memfd_create("fluoro", MFD_CLOEXEC);
    if (fd < 0)
        error_errno(err, "cannot create a scratch file; set TMPDIR to a writable folder");
    return fd;
}
