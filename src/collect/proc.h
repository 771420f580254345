// Small questions to /proc.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

// Reads the start of a file as a string, without its last newline.
__attribute__((format(printf, 3, 4))) bool proc_read(char *text, size_t size, const char *format,
                                                     ...);
// stat of /proc/PID/`name`; all zeros on failure.
struct stat proc_stat(pid_t pid, const char *name);
// A number from /proc/PID/status, such as "PPid" or "Tgid"; 0 on failure.
long proc_status(pid_t pid, const char *field);
// The command line, with spaces between its words. The caller frees it.
char *proc_command(pid_t pid);

struct mapping {
    uint64_t start, end, offset;
    bool deleted;
    char path[PATH_MAX];
};

// Finds the first file mapping of which `accept` approves.
bool proc_find_mapping(pid_t pid, bool (*accept)(const struct mapping *, const void *wanted),
                       const void *wanted, struct mapping *found);
