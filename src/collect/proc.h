// Small questions to /proc.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/bytes.h"

// Reads the start of a file as a string, without its last newline.
__attribute__((format(printf, 3, 4))) bool proc_read(char *text, size_t size, const char *format,
                                                     ...);
// Appends all of /proc/PID/`name`. False if it cannot be opened.
bool proc_read_all(pid_t pid, const char *name, struct bytes *content);
// stat of /proc/PID/`name`; all zeros on failure.
struct stat proc_stat(pid_t pid, const char *name);
// A number from /proc/PID/status, such as "PPid" or "Tgid"; 0 on failure.
long proc_status(pid_t pid, const char *field);
// A number from /proc/PID/stat, by its place as proc(5) counts them; 0 on failure.
enum proc_stat_field { STAT_FLAGS = 9, STAT_EXIT_CODE = 52 };
uint64_t proc_stat_field(pid_t pid, enum proc_stat_field field);
// How a process that has ended did so, as waitpid would tell its parent; -1 if that cannot be
// known. Before Linux 6.15 it is known only until the parent has asked. `pidfd` may be -1.
int proc_wait_status(pid_t pid, int pidfd);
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
