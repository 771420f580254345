#include "collect/namespaces.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/proc.h"

// The line lists a thread's ids from our namespace inwards. Returns 0 if it has only ours.
static uint32_t innermost_id(pid_t tid)
{
    char text[16384];
    char *line =
        proc_read(text, sizeof text, "/proc/%d/status", tid) ? strstr(text, "\nNSpid:") : NULL;
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    const char *last = strrchr(line, '\t');
    return last != strchr(line, '\t') ? (uint32_t)strtoul(last, NULL, 10) : 0;
}

// The process is usually new, so the search begins with the highest ids.
pid_t namespace_find_process(ino_t namespace, uint32_t inner)
{
    SCOPED(vector_free) struct proc_ids all = proc_processes();
    pid_t closed_to_us = 0;
    for (size_t i = all.count; i-- > 0;) {
        char path[32];
        struct stat link;
        snprintf(path, sizeof path, "/proc/%d/ns/pid", all.items[i]);
        bool shown = stat(path, &link) == 0;
        if ((shown ? link.st_ino != namespace : errno != EACCES) ||
            innermost_id(all.items[i]) != inner)
            continue;
        if (shown)
            return all.items[i];
        // An undumpable process hides its namespace, even from its own user.
        if (!closed_to_us && proc_status(all.items[i], "Uid") == geteuid())
            closed_to_us = all.items[i];
    }
    return closed_to_us;
}

void namespace_learn_thread(struct index *ids, pid_t tid)
{
    uint32_t inner = innermost_id(tid);
    if (inner)
        index_put(ids, inner, (size_t)tid);
}

void namespace_learn_threads(struct index *ids, pid_t pid)
{
    SCOPED(vector_free) struct proc_ids threads = proc_threads(pid);
    for (size_t i = 0; i < threads.count; i++)
        namespace_learn_thread(ids, threads.items[i]);
}
