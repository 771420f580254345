#include "record/crash.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collect/proc.h"
#include "collect/timebase.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU // its inode; the log has that namespace's ids

enum {
    TOOK_CORE_SIGNAL = 0x200, // the kernel's PF_DUMPCORE, which it sets even if it writes no core
    RECENT_US = 10000000,
};

// A record reads PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT. That of a fault has NAME[TID] and then
// one of these words.
static uint32_t thread_in_record(const char *record)
{
    static const char *const faults[] = {"]: segfault ", "] trap ", "] general protection",
                                         "]: unhandled exception"};
    const char *time = strchr(record, ',');
    time = time ? strchr(time + 1, ',') : NULL;
    if (!time || strtoull(time + 1, NULL, 10) + RECENT_US < monotonic_ns() / 1000)
        return 0;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        const char *end = strstr(record, faults[i]);
        const char *start = end ? memrchr(record, '[', (size_t)(end - record)) : NULL;
        if (start)
            return (uint32_t)strtoul(start + 1, NULL, 10);
    }
    return 0;
}

// Threads that fault together are all logged, and any of them is a true answer.
static uint32_t thread_in_log(const struct map *tids)
{
    if (proc_stat(getpid(), "ns/pid").st_ino != FIRST_PID_NAMESPACE)
        return 0;
    SCOPED(close_fd) int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char record[8192];
    for (ssize_t length;
         (length = read(log, record, sizeof record - 1)) > 0 || (length < 0 && errno == EPIPE);) {
        record[MAX(length, (ssize_t)0)] = '\0';
        uint32_t tid = thread_in_record(record);
        if (tid && map_get(tids, tid))
            return tid;
    }
    return 0;
}

uint32_t crash_find_thread(pid_t pid, const struct map *tids)
{
    return proc_stat_field(pid, STAT_FLAGS) & TOOK_CORE_SIGNAL ? (uint32_t)pid
                                                               : thread_in_log(tids);
}
