// An inherited event can be mapped only if it is bound to one processor, so there is one ring for
// each, and a thread that migrates leaves its records in several. A thread's record is in its ring
// before the next one gets its time. Reading the clock first and the rings second therefore finds,
// for every record up to that time, all the earlier ones of its thread.
#include "record/kernel/switches.h"

#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/memory.h"

enum {
    // A record is 24 bytes, so the largest ring holds 10 ms of a processor that only switches.
    RING_MAX = 256 << 10,
    RING_MIN = 64 << 10,
    ALL_RINGS = 8 << 20,
    RECORD_MAX = 40,
    MAX_SCANS = 8, // of a process that keeps starting threads
};

struct ring {
    int cpu;
    int fd; // the event that owns the memory; one of `switches.events`
    struct perf_event_mmap_page *control;
    uint64_t head, tail;
    uint64_t next_time; // of the record at `tail`
    bool overflowing;   // it was found full, and the kernel has not yet said what that cost
};

struct switches {
    VECTOR(struct ring) rings;
    VECTOR(int) events;
    size_t page_size, ring_size;
    struct ring **heap; // the rings with records to merge, the earliest first
    struct map waiting; // tid -> start << 1 | runnable
    uint64_t lost;
};

typedef void wait_visitor(void *context, uint32_t tid, const struct trace_wait *wait);

static uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// The start of a small file, or an empty string.
static void read_text(const char *path, char *text, size_t size)
{
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file)
        (void)fclose(file);
}

static void list_processors(struct switches *s)
{
    char text[4096];
    read_text("/sys/devices/system/cpu/online", text, sizeof text);
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        long first = strtol(at, &at, 10);
        long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = first; cpu <= last; cpu++)
            vector_push(&s->rings, (struct ring){.cpu = (int)cpu});
    }
    long count = s->rings.count ? 0 : MAX(sysconf(_SC_NPROCESSORS_CONF), 1L);
    for (int cpu = 0; cpu < count; cpu++)
        vector_push(&s->rings, (struct ring){.cpu = cpu});
}

// Explains errno.
static bool refused(struct error *err)
{
    int cause = errno;
    char level[32];
    read_text("/proc/sys/kernel/perf_event_paranoid", level, sizeof level);
    const char *fix = "this kernel lacks perf events or their context-switch records";
    if (cause == ESRCH)
        fix = "the process has ended";
    else if (cause == EMFILE || cause == ENFILE)
        fix = "each thread needs a descriptor for each processor, so raise `ulimit -Hn`";
    else if (cause == ENOMEM)
        fix = "the kernel is short of memory";
    else if (cause == EACCES && strtol(level, NULL, 10) > 2)
        fix = "allow it with `sysctl kernel.perf_event_paranoid=2`";
    else if (cause == EACCES || cause == EPERM)
        fix = "run as the process's user, and in a container allow the call, as with "
              "`--cap-add PERFMON`";
    return error_set(err, ERR_IO, "cannot record context switches (perf_event_open: %s): %s",
                     strerror(cause), fix);
}

static int open_event(struct switches *s, pid_t tid, int cpu)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .context_switch = 1,
        .inherit = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        vector_push(&s->events, fd);
    return fd;
}

static void unmap_rings(struct switches *s)
{
    for (size_t i = 0; i < s->rings.count; i++) {
        if (s->rings.items[i].control)
            munmap(s->rings.items[i].control, s->page_size + s->ring_size);
        s->rings.items[i].control = NULL;
    }
}

static bool try_map_rings(struct switches *s)
{
    for (size_t i = 0; i < s->rings.count; i++) {
        struct ring *ring = &s->rings.items[i];
        void *memory = mmap(NULL, s->page_size + s->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                            ring->fd, 0);
        if (memory == MAP_FAILED) {
            unmap_rings(s);
            return false;
        }
        ring->control = memory;
    }
    return true;
}

// All of a user's rings share one allowance of locked memory, so this takes what is left of it.
static bool map_rings(struct switches *s, struct error *err)
{
    s->ring_size = RING_MAX;
    while (s->ring_size > RING_MIN && s->ring_size * s->rings.count > ALL_RINGS)
        s->ring_size /= 2;
    for (; s->ring_size >= s->page_size; s->ring_size /= 2)
        if (try_map_rings(s))
            return true;
    return error_set(err, ERR_IO,
                     "cannot record context switches (no locked memory is left for their buffers): "
                     "raise `ulimit -l` or kernel.perf_event_mlock_kb");
}

// The first thread's events own the rings, which outlive it. A thread that has ended is no failure.
static bool follow_thread(struct switches *s, pid_t tid, struct error *err)
{
    bool first = !s->rings.items[0].control;
    for (size_t i = 0; i < s->rings.count; i++) {
        struct ring *ring = &s->rings.items[i];
        int fd = open_event(s, tid, ring->cpu);
        if (fd < 0)
            return errno == ESRCH || refused(err);
        if (first)
            ring->fd = fd;
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
            return refused(err);
    }
    return !first || map_rings(s, err);
}

// A thread that sleeps already has no record of it. Any record that does come overrules this.
static void note_if_asleep(struct switches *s, pid_t pid, pid_t tid)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/task/%d/stat", pid, tid);
    char text[128];
    uint64_t now = monotonic_ns();
    read_text(path, text, sizeof text);
    const char *name_end = strrchr(text, ')');
    if (name_end && name_end[1] && !strchr("RZX", name_end[2]))
        map_put(&s->waiting, (uint64_t)tid, now << 1);
}

static bool follow_new_threads(struct switches *s, pid_t pid, struct map *seen, struct error *err)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return errno == ENOENT || refused(err);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid <= 0 || map_get(seen, (uint64_t)tid))
            continue;
        map_put(seen, (uint64_t)tid, 1);
        ok = follow_thread(s, tid, err);
        note_if_asleep(s, pid, tid);
    }
    closedir(tasks);
    return ok;
}

// A thread may be started meanwhile by one that is not yet followed, so this looks until it finds
// none. One that was inherited as well has each record twice, which changes no wait.
static bool follow_process(struct switches *s, pid_t pid, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    SCOPED(map_free) struct map seen = {0};
    for (int scan = 0; scan < MAX_SCANS; scan++) {
        size_t known = seen.count;
        if (!follow_new_threads(s, pid, &seen, err))
            return false;
        if (seen.count == known)
            break;
    }
    return true;
}

struct switches *switches_open(pid_t pid, bool running, struct error *err)
{
    struct switches *s = xcalloc(1, sizeof *s);
    s->page_size = (size_t)sysconf(_SC_PAGESIZE);
    list_processors(s);
    s->heap = xcalloc(s->rings.count, sizeof(struct ring *));
    bool ok = running ? follow_process(s, pid, err) : follow_thread(s, pid, err);
    if (ok && !s->rings.items[0].control) {
        errno = ESRCH;
        ok = refused(err);
    }
    if (!ok)
        switches_close(&s);
    return s;
}

// Records are whole words, but may wrap between any two. `offset` counts from the ring's tail.
static void read_word(const struct switches *s, const struct ring *ring, size_t offset, void *word)
{
    const char *data = (const char *)ring->control + s->page_size;
    memcpy(word, data + ((ring->tail + offset) & (s->ring_size - 1)), sizeof(uint64_t));
}

// Whether the ring has a record from `horizon` or before. Every kind of record ends with its time.
static bool peek(const struct switches *s, struct ring *ring, uint64_t horizon)
{
    if (ring->tail >= ring->head)
        return false;
    struct perf_event_header header;
    read_word(s, ring, 0, &header);
    read_word(s, ring, header.size - sizeof(uint64_t), &ring->next_time);
    return ring->next_time <= horizon;
}

static void end_wait(uint32_t tid, uint64_t began, uint64_t end, wait_visitor *visit, void *context)
{
    struct trace_wait wait = {.start = began >> 1, .end = end, .runnable = began & 1};
    if (began && wait.start < wait.end)
        visit(context, tid, &wait);
}

static void take_record(struct switches *s, struct ring *ring, wait_visitor *visit, void *context)
{
    struct perf_event_header header;
    read_word(s, ring, 0, &header);
    if (header.type == PERF_RECORD_LOST) {
        uint64_t count;
        read_word(s, ring, 16, &count);
        s->lost += count;
        ring->overflowing = false;
    } else if (header.type == PERF_RECORD_SWITCH) {
        uint32_t ids[2];
        read_word(s, ring, 8, ids);
        uint32_t tid = ids[1];
        if (header.misc & PERF_RECORD_MISC_SWITCH_OUT) {
            bool runnable = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
            map_put(&s->waiting, tid, ring->next_time << 1 | runnable);
        } else {
            end_wait(tid, map_get(&s->waiting, tid), ring->next_time, visit, context);
            map_put(&s->waiting, tid, 0);
        }
    }
    ring->tail += header.size;
}

static void sift_down(struct ring **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->next_time < heap[child]->next_time;
        if (heap[at]->next_time <= heap[child]->next_time)
            return;
        struct ring *later = heap[at];
        heap[at] = heap[child];
        heap[child] = later;
    }
}

static void merge_rings(struct switches *s, uint64_t horizon, wait_visitor *visit, void *context)
{
    size_t count = 0;
    for (size_t i = 0; i < s->rings.count; i++) {
        struct ring *ring = &s->rings.items[i];
        // Acquire: pairs with the kernel's barrier between a record and the head that shows it.
        ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
        if (peek(s, ring, horizon))
            s->heap[count++] = ring;
    }
    for (size_t i = count / 2; i-- > 0;)
        sift_down(s->heap, count, i);
    while (count) {
        struct ring *ring = s->heap[0];
        take_record(s, ring, visit, context);
        if (!peek(s, ring, horizon)) {
            uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED);
            ring->overflowing |= head - ring->control->data_tail + RECORD_MAX > s->ring_size;
            // Release: the kernel may overwrite the records only after they have been read.
            __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
            s->heap[0] = s->heap[--count];
        }
        sift_down(s->heap, count, 0);
    }
}

// A thread runs in order to end, so it leaves `waiting` by itself unless that record was lost.
static void forget_dead_threads(struct switches *s)
{
    struct map alive = {0};
    for (size_t i = 0; i < s->waiting.capacity; i++) {
        const struct map_entry *entry = &s->waiting.entries[i];
        if (entry->value && (sched_getscheduler((pid_t)entry->key) >= 0 || errno != ESRCH))
            map_put(&alive, entry->key, entry->value);
    }
    map_free(&s->waiting);
    s->waiting = alive;
}

void switches_drain(struct switches *s, bool final, wait_visitor *visit, void *context)
{
    uint64_t now = monotonic_ns(), lost_before = s->lost;
    merge_rings(s, now, visit, context);
    if (final || s->lost != lost_before)
        forget_dead_threads(s);
    if (!final)
        return;
    for (size_t i = 0; i < s->waiting.capacity; i++) {
        const struct map_entry *entry = &s->waiting.entries[i];
        end_wait((uint32_t)entry->key, entry->value, now, visit, context);
    }
    map_free(&s->waiting);
}

uint64_t switches_lost(const struct switches *s)
{
    uint64_t lost = s->lost;
    for (size_t i = 0; i < s->rings.count; i++)
        lost += s->rings.items[i].overflowing;
    return lost;
}

void switches_close(struct switches **switches)
{
    struct switches *s = *switches;
    if (!s)
        return;
    unmap_rings(s);
    for (size_t i = 0; i < s->events.count; i++)
        close(s->events.items[i]);
    free(s->events.items);
    free(s->rings.items);
    free(s->heap);
    map_free(&s->waiting);
    free(s);
    *switches = NULL;
}
