#include "collect/proc.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static struct proc_ids list_ids(const char *path)
{
    struct proc_ids ids = {0};
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (isdigit((unsigned char)entry->d_name[0]))
            vector_push(&ids, (pid_t)strtol(entry->d_name, NULL, 10));
    if (folder)
        closedir(folder);
    return ids;
}

struct proc_ids proc_processes(void)
{
    return list_ids("/proc");
}

struct proc_ids proc_threads(pid_t pid)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/task", pid);
    return list_ids(path);
}

// The number at `place`, from 0, in a line of /proc/PID/status.
static uint64_t status_number(pid_t pid, const char *field, unsigned place, int base)
{
    char text[16384]; // the list of groups comes before most fields, and can be long
    SCOPED(free_pointer) char *label = xasprintf("\n%s:", field);
    char *at = proc_read(text, sizeof text, "/proc/%d/status", pid) ? strstr(text, label) : NULL;
    if (!at)
        return 0;
    uint64_t number = strtoull(at + strlen(label), &at, base);
    while (place--)
        number = strtoull(at, &at, base);
    return number;
}

static bool has_no_memory(pid_t tid)
{
    char path[32], target;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return readlink(path, &target, 1) < 0 && !status_number(tid, "VmSize", 0, 10);
}

pid_t proc_living_thread(pid_t pid)
{
    if (!has_no_memory(pid))
        return pid;
    SCOPED(vector_free) struct proc_ids threads = proc_threads(pid);
    for (size_t i = 0; i < threads.count; i++)
        if (!has_no_memory(threads.items[i]))
            return threads.items[i];
    return pid;
}

static ssize_t read_start(const char *path, char *text, size_t size)
{
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[MAX(length, (ssize_t)0)] = '\0';
    return length;
}

bool proc_read(char *text, size_t size, const char *format, ...)
{
    SCOPED(free_pointer) char *path = FORMATTED(format);
    ssize_t length = read_start(path, text, size);
    if (length > 0 && text[length - 1] == '\n')
        text[length - 1] = '\0';
    return length > 0;
}

bool proc_read_all(pid_t pid, const char *name, struct bytes *content)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/%s", proc_living_thread(pid), name);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char block[1 << 14];
    for (ssize_t length; fd >= 0 && (length = read(fd, block, sizeof block)) > 0;)
        bytes_append(content, block, (size_t)length);
    return fd >= 0;
}

struct stat proc_stat(pid_t pid, const char *name)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/%s", proc_living_thread(pid), name);
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

long proc_status(pid_t pid, const char *field)
{
    bool is_of_memory = strncmp(field, "Vm", 2) == 0;
    return (long)status_number(is_of_memory ? proc_living_thread(pid) : pid, field, 0, 10);
}

struct proc_rights proc_rights(pid_t pid)
{
    enum { FOR_FILES = 3 }; // after the real, the effective and the saved id
    pid = proc_living_thread(pid);
    return (struct proc_rights){(uid_t)status_number(pid, "Uid", FOR_FILES, 10),
                                (gid_t)status_number(pid, "Gid", FOR_FILES, 10),
                                status_number(pid, "CapEff", 0, 16)};
}

// Finds a field of /proc/PID/stat. The second is the name, in parentheses, and may hold anything.
static const char *stat_field(char *text, size_t size, pid_t pid, unsigned field)
{
    const char *at =
        proc_read(text, size, "/proc/%d/task/%d/stat", pid, pid) ? strrchr(text, ')') : NULL;
    for (unsigned place = 2; at && place < field; place++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

uint64_t proc_stat_field(pid_t pid, enum proc_stat_field field)
{
    char text[2048];
    return strtoull(stat_field(text, sizeof text, pid, field), NULL, 10);
}

static char state_of(pid_t tid)
{
    char text[128];
    return *stat_field(text, sizeof text, tid, 3);
}

bool proc_sleeps(pid_t tid)
{
    return !strchr("RZX", state_of(tid));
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
    bool shown = status ||
                 (state_of(pid) == 'Z' && (geteuid() == 0 || proc_status(pid, "Uid") == geteuid()));
    struct pidfd_facts facts = {.mask = PIDFD_FACT_EXIT};
    if (ioctl(pidfd, PIDFD_GET_FACTS, &facts) == 0 && facts.mask & PIDFD_FACT_EXIT)
        return facts.exit_code;
    return shown ? status : -1;
}

char *proc_command(pid_t pid)
{
    char text[4096];
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/cmdline", proc_living_thread(pid));
    ssize_t length = read_start(path, text, sizeof text);
    for (ssize_t i = 0; i + 1 < length; i++)
        if (!text[i])
            text[i] = ' ';
    return xstrdup(text);
}

void mapping_set_path(struct mapping *mapping, const char *shown)
{
    static const char deleted[] = " (deleted)";
    size_t length = strcspn(shown, "\n"), suffix = sizeof deleted - 1;
    mapping->deleted = length > suffix && memcmp(shown + length - suffix, deleted, suffix) == 0;
    snprintf(mapping->path, sizeof mapping->path, "%.*s",
             (int)(length - (mapping->deleted ? suffix : 0)), shown);
}

// A line reads START-END PERMISSIONS OFFSET DEVICE INODE PATH.
static bool parse_mapping(char *line, struct mapping *mapping)
{
    char *at;
    mapping->start = strtoull(line, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    char *offset = strchr(at + 1, ' '), *path = strchr(at, '/');
    if (!offset || !path)
        return false;
    mapping->writable = at[2] == 'w';
    mapping->executable = at[3] == 'x';
    mapping->offset = strtoull(offset, &at, 16);
    at = strchr(at + 1, ' ');
    mapping->inode = at ? strtoull(at, NULL, 10) : 0;
    mapping_set_path(mapping, path);
    return true;
}

bool proc_find_mapping(pid_t pid, bool (*accept)(const struct mapping *, const void *wanted),
                       const void *wanted, struct mapping *found)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/maps", proc_living_thread(pid));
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

static void fill_cache(struct mapping_cache *cache, pid_t pid)
{
    cache->pid = pid;
    cache->text.size = cache->lines.count = 0;
    proc_read_all(pid, "maps", &cache->text);
    char *text = (char *)cache->text.data;
    for (size_t start = 0, at = 0; at < cache->text.size; at++) {
        if (text[at] != '\n')
            continue;
        text[at] = '\0';
        if (strchr(text + start, '/'))
            vector_push(&cache->lines, start);
        start = at + 1;
    }
}

static bool search_cache(const struct mapping_cache *cache, uint64_t address, struct mapping *found)
{
    size_t low =
        COUNT_LEADING(i, cache->lines.count,
                      !parse_mapping((char *)cache->text.data + cache->lines.items[i], found) ||
                          found->end <= address);
    return low < cache->lines.count &&
           parse_mapping((char *)cache->text.data + cache->lines.items[low], found);
}

char *proc_mapping_link(pid_t tid, const struct mapping *mapping)
{
    return xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end);
}

bool proc_still_maps(pid_t pid, const struct mapping *mapping)
{
    SCOPED(free_pointer) char *link = proc_mapping_link(proc_living_thread(pid), mapping);
    char target[PATH_MAX] = "";
    return readlink(link, target, sizeof target - 1) > 0 && strcmp(target, mapping->path) == 0;
}

bool proc_mapping_from(struct mapping_cache *cache, pid_t pid, uint64_t address,
                       struct mapping *found)
{
    if (cache->pid == pid && search_cache(cache, address, found) && found->start <= address &&
        proc_still_maps(pid, found))
        return true;
    fill_cache(cache, pid);
    return search_cache(cache, address, found);
}

void mapping_cache_free(struct mapping_cache *cache)
{
    bytes_free(&cache->text);
    free(cache->lines.items);
}
