#include "collect/proc.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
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

bool proc_read_all(pid_t pid, const char *name, struct bytes *content)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/%s", pid, name);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char block[1 << 14];
    for (ssize_t length; fd >= 0 && (length = read(fd, block, sizeof block)) > 0;)
        bytes_append(content, block, (size_t)length);
    return fd >= 0;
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

uint64_t proc_stat_field(pid_t pid, enum proc_stat_field field)
{
    char text[2048];
    // The second field is the name, in parentheses, and may hold anything.
    const char *at = proc_read(text, sizeof text, "/proc/%d/stat", pid) ? strrchr(text, ')') : NULL;
    for (unsigned place = 2; at && place < field; place++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

// The kernel's struct pidfd_info as first published, which older headers lack.
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};

#define PIDFD_GET_FACTS _IOWR(0xff, 11, struct pidfd_facts)

enum { PIDFD_FACT_EXIT = 8 };

int proc_wait_status(pid_t pid, int pidfd)
{
    // A zombie still shows it. To those who may not look, it reads 0 as a success does.
    int status = (int)proc_stat_field(pid, STAT_EXIT_CODE);
    struct pidfd_facts facts = {.mask = PIDFD_FACT_EXIT};
    if (ioctl(pidfd, PIDFD_GET_FACTS, &facts) == 0 && facts.mask & PIDFD_FACT_EXIT)
        return facts.exit_code;
    return status ? status : -1;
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
