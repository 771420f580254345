// Small questions to /proc.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "base/memory.h"

struct proc_ids {
    VECTOR(pid_t);
};

struct proc_ids proc_processes(void);
struct proc_ids proc_threads(pid_t pid);
// Once a process's first thread has ended, its memory and its files show only under the id of
// another thread. This is `pid`, or else such an id. The functions below that need it call it
// themselves.
pid_t proc_living_thread(pid_t pid);

// Reads the start of a file as a string, without its last newline.
__attribute__((format(printf, 3, 4))) bool proc_read(char *text, size_t size, const char *format,
                                                     ...);
// Appends all of /proc/PID/`name`. False if it cannot be opened.
bool proc_read_all(pid_t pid, const char *name, struct bytes *content);
// stat of /proc/PID/`name`; all zeros on failure.
struct stat proc_stat(pid_t pid, const char *name);
// A number from /proc/PID/status, such as "PPid" or "Tgid"; 0 on failure.
long proc_status(pid_t pid, const char *field);
// What decides which files a process may open.
struct proc_rights {
    uid_t user;
    gid_t group;
    uint64_t capabilities;
};
struct proc_rights proc_rights(pid_t pid);
// A number from /proc/PID/stat, by its place as proc(5) counts them; 0 on failure.
enum proc_stat_field { STAT_FLAGS = 9, STAT_CODE_START = 26, STAT_EXIT_CODE = 52 };
uint64_t proc_stat_field(pid_t pid, enum proc_stat_field field);
// Whether a thread exists, and is neither running nor ready to.
bool proc_sleeps(pid_t tid);
// How a process that has ended did so, as waitpid would tell its parent; -1 if that cannot be
// known. Before Linux 6.15 it is known only until the parent has asked. `pidfd` may be -1.
int proc_wait_status(pid_t pid, int pidfd);
// The command line, with spaces between its words. The caller frees it.
char *proc_command(pid_t pid);

struct mapping {
    uint64_t start, end, offset, inode;
    bool writable, executable, deleted;
    char path[PATH_MAX];
};

// Sets `path` and `deleted` from a path as the kernel shows it.
void mapping_set_path(struct mapping *mapping, const char *shown);
// The link to whatever is mapped at those addresses now. Anyone may read it, but following it takes
// privilege. The caller frees it.
char *proc_mapping_link(pid_t tid, const struct mapping *mapping);
// Whether those addresses still hold a file that is at that path.
bool proc_still_maps(pid_t pid, const struct mapping *mapping);
// Finds the first file mapping of which `accept` approves.
bool proc_find_mapping(pid_t pid, bool (*accept)(const struct mapping *, const void *wanted),
                       const void *wanted, struct mapping *found);

// Looks up many addresses without reading all the mappings for each. Zero is empty.
struct mapping_cache {
    pid_t pid;
    struct bytes text;    // /proc/PID/maps, with a NUL after each line
    VECTOR(size_t) lines; // where those of file mappings begin
};

// Finds the first file mapping that ends above `address`.
bool proc_mapping_from(struct mapping_cache *cache, pid_t pid, uint64_t address,
                       struct mapping *found);
void mapping_cache_free(struct mapping_cache *cache);
