#include "collect/proc.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

static ssize_t read_start(const char *path, char *text, size_t size)
{
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[MAX(length, (ssize_t)0)] = '\0';
    return length;
}

bool proc_read(char *text, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    ssize_t length = read_start(path, text, size);
    if (length > 0 && text[length - 1] == '\n')
        text[length - 1] = '\0';
    return length > 0;
}

struct stat proc_stat(pid_t pid, const char *name)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/%s", pid, name);
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

long proc_status(pid_t pid, const char *field)
{
    char text[4096];
    SCOPED(free_pointer) char *label = xasprintf("\n%s:", field);
    const char *line =
        proc_read(text, sizeof text, "/proc/%d/status", pid) ? strstr(text, label) : NULL;
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

char *proc_command(pid_t pid)
{
    char text[4096];
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/cmdline", pid);
    ssize_t length = read_start(path, text, sizeof text);
    for (ssize_t i = 0; i + 1 < length; i++)
        if (!text[i])
            text[i] = ' ';
    return xstrdup(text);
}

// A line reads START-END PERMISSIONS OFFSET DEVICE INODE PATH.
static bool parse_mapping(char *line, struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    char *at;
    mapping->start = strtoull(line, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    char *offset = strchr(at + 1, ' '), *path = strchr(at, '/');
    if (!offset || !path)
        return false;
    mapping->offset = strtoull(offset, NULL, 16);
    size_t length = strcspn(path, "\n"), suffix = sizeof deleted - 1;
    mapping->deleted = length > suffix && memcmp(path + length - suffix, deleted, suffix) == 0;
    snprintf(mapping->path, sizeof mapping->path, "%.*s",
             (int)(length - (mapping->deleted ? suffix : 0)), path);
    return true;
}

bool proc_find_mapping(pid_t pid, bool (*accept)(const struct mapping *, const void *wanted),
                       const void *wanted, struct mapping *found)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/maps", pid);
    SCOPED(free_pointer) char *line = NULL;
    size_t capacity = 0;
    bool accepted = false;
    FILE *maps = fopen(path, "re");
    while (maps && !accepted && getline(&line, &capacity, maps) > 0)
        accepted = parse_mapping(line, found) && accept(found, wanted);
    if (maps)
        fclose(maps);
    return accepted;
}
