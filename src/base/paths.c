#include "base/paths.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

char *support_path(const char *relative, struct error *err)
{
    SCOPED(free_pointer) char *folder = realpath("/proc/self/exe", NULL);
    if (!folder) {
        error_errno(err, "cannot find this program through /proc/self/exe");
        return NULL;
    }
    char *slash;
    for (int level = 0; level < 2 && (slash = strrchr(folder, '/')); level++) {
        *slash = '\0';
        char *path = xasprintf("%s/%s", folder, relative);
        if (access(path, F_OK) == 0)
            return path;
        free(path);
    }
    error_set(err, ERR_IO, "%s is missing from this installation; build or install Fluoro again",
              relative);
    return NULL;
}

char *command_path(const char *name)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    const char *folders = getenv("PATH");
    SCOPED(free_pointer) char *list = xstrdup(folders ? folders : "/bin:/usr/bin");
    for (char *rest = list; rest;) {
        const char *folder = strsep(&rest, ":");
        char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
        struct stat file;
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

char *program_path(const char *name)
{
    char *path = access(name, F_OK) == 0 ? NULL : command_path(name);
    return path ? path : xstrdup(name);
}
