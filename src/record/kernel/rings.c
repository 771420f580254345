// An inherited event can be mapped only if it is bound to one processor, so each processor has its
// own rings, and a thread that migrates leaves its records in several. A thread's record is in its
// ring before the next one gets its time. Reading the clock first and the rings second therefore
// finds, for every record up to that time, all the earlier ones of its thread.
//
// Samples are large and can be spared, so they have rings to themselves: when those overflow, no
// mapping and no switch is lost.
//
// The period of an inherited event cannot be changed, but the event can be closed. So a higher rate
// at first, the boost, is a second event that writes to the same rings.
#include "record/kernel/rings.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/proc.h"
#include "collect/timebase.h"
#include "record/kernel/ring.h"

enum {
    // A switch is 24 bytes, so this holds 10 ms of a processor that only switches.
    RECORD_RING = 256 << 10,
    // This holds 500 samples, which lets the recorder be held up for a tenth of a second.
    SAMPLE_RING = 4 << 20,
    // With more processors than this, each ring is smaller, down to a quarter.
    FULL_SIZE_PROCESSORS = 8,
    MAX_SCANS = 8, // of a process that keeps starting threads
};

struct consumer {
    kernel_consumer *take;
    void *context;
};

struct rings {
    struct rings_options options;
    struct rings_status status;
    struct wake_event wakes;
    VECTOR(struct ring) all; // a ring of records for each processor, then one of samples for each
    VECTOR(int) events, boosts;
    struct index origins; // from a sampling event's id to the thread on which it was opened
    VECTOR(struct consumer) consumers;
    VECTOR(struct kernel_record) sleepers; // the threads that were asleep when first followed
    struct ring **heap;                    // the rings with records to merge, the earliest first
    struct ring_scratch scratch;
};

static long kernel_setting(const char *name)
{
    char text[32];
    return proc_read(text, sizeof text, "/proc/sys/kernel/%s", name) ? strtol(text, NULL, 10) : 0;
}

// The kernel refuses an event on a processor that it could never have.
static int count_possible_processors(void)
{
    struct perf_event_attr attributes = ring_attributes(false);
    attributes.disabled = 1;
    for (int cpu = 1;; cpu++) {
        SCOPED(close_fd)
        int fd = (int)syscall(SYS_perf_event_open, &attributes, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0)
            return cpu;
    }
}

static void add_rings(struct rings *rings, bool samples)
{
    // A container may cover this file with one that shows its share of the processors, under other
    // numbers than those that its threads run on.
    static const char online[] = "/sys/devices/system/cpu/online";
    struct statfs system;
    char text[4096];
    if (statfs(online, &system) != 0 || system.f_type != SYSFS_MAGIC ||
        !proc_read(text, sizeof text, online))
        snprintf(text, sizeof text, "0-%d", count_possible_processors() - 1);
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        long first = strtol(at, &at, 10);
        long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = first; cpu <= last; cpu++)
            vector_push(&rings->all, (struct ring){.cpu = (int)cpu, .samples = samples});
    }
}

// Explains errno.
static bool refused(struct error *err)
{
    int cause = errno;
    const char *fix = "this kernel lacks perf events, or a sandbox hides them";
    if (cause == ESRCH)
        fix = "the process has ended";
    else if (cause == EMFILE || cause == ENFILE)
        fix = "each thread needs three descriptors for each processor, so raise `ulimit -Hn`";
    else if (cause == ENOMEM)
        fix = "the kernel is short of memory";
    else if (cause == EACCES && kernel_setting("perf_event_paranoid") > 2)
        fix = "allow it with `sysctl kernel.perf_event_paranoid=2`";
    else if (cause == EACCES || cause == EPERM)
        fix = "run as the process's user, and in a container allow the call, as with "
              "`--cap-add PERFMON`";
    return error_set(err, ERR_IO, "perf_event_open failed (%s); %s", strerror(cause), fix);
}

static int open_event(struct rings *rings, pid_t tid, const struct ring *ring, bool boost)
{
    struct perf_event_attr attributes = ring_attributes(ring->samples);
    if (ring->samples) {
        attributes.sample_period =
            NS_PER_SECOND / (boost ? rings->options.boost_rate : rings->options.sample_rate);
        attributes.exclude_kernel = !rings->status.samples_kernel;
        attributes.disabled = attributes.enable_on_exec = !rings->options.running;
    } else {
        attributes.context_switch = rings->options.switches;
    }
    int fd =
        (int)syscall(SYS_perf_event_open, &attributes, tid, ring->cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return -1;
    if (boost)
        vector_push(&rings->boosts, fd);
    else
        vector_push(&rings->events, fd);
    uint64_t id;
    if (ring->samples && ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0)
        index_put(&rings->origins, id, (size_t)tid);
    return fd;
}

static bool try_mapping(struct ring *all, size_t count, size_t size)
{
    size_t mapped = 0;
    while (mapped < count && ring_map(&all[mapped], size))
        mapped++;
    for (size_t i = 0; mapped < count && i < mapped; i++)
        ring_unmap(&all[i]);
    return mapped == count;
}

// All of a user's rings share one allowance of locked memory, so this takes what is left of it.
static bool map_rings(struct ring *all, size_t count, struct error *err)
{
    size_t largest = all->samples ? SAMPLE_RING : RECORD_RING, size = largest;
    size_t smallest = all->samples ? 4 * SAMPLE_STACK_SIZE : 0;
    while (size > largest / 4 && size * count > largest * FULL_SIZE_PROCESSORS)
        size /= 2;
    for (; size >= MAX(smallest, (size_t)sysconf(_SC_PAGESIZE)); size /= 2)
        if (try_mapping(all, count, size))
            return true;
    return error_set(err, ERR_IO,
                     "no locked memory is left for the buffers of perf events; raise `ulimit -l` "
                     "or kernel.perf_event_mlock_kb");
}

// The kernel gives a wake-up to the events of both threads. Most users are refused these.
static void follow_wakes(struct rings *rings, pid_t tid)
{
    struct perf_event_attr attributes = ring_wake_attributes(&rings->wakes);
    for (struct ring *ring = rings->all.items;
         rings->wakes.id && ring < rings->all.items + rings->all.count && !ring->samples; ring++) {
        int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, ring->cpu, -1,
                              PERF_FLAG_FD_CLOEXEC);
        if (fd < 0)
            return;
        vector_push(&rings->events, fd);
        ring->woken_at = rings->wakes.woken_at;
        ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd);
    }
}

// The first thread's events own the rings, which outlive it. A thread that has ended is no failure.
static bool follow_thread(struct rings *rings, pid_t tid, struct error *err)
{
    struct ring *all = rings->all.items;
    bool first = !all->control;
    for (size_t i = 0; i < rings->all.count; i++) {
        int fd = open_event(rings, tid, &all[i], false);
        if (fd < 0 && errno == EACCES && first && all[i].samples && rings->status.samples_kernel) {
            rings->status.samples_kernel = false;
            fd = open_event(rings, tid, &all[i], false);
        }
        if (fd < 0)
            return errno == ESRCH || refused(err);
        if (first)
            all[i].fd = fd;
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, all[i].fd) != 0)
            return refused(err);
    }
    size_t processors = rings->all.count / (rings->status.sample_period ? 2 : 1);
    for (size_t i = 0; first && i < rings->all.count; i += processors)
        if (!map_rings(&all[i], processors, err))
            return false;
    for (size_t i = processors; rings->options.boost_rate && i < rings->all.count; i++) {
        int fd = open_event(rings, tid, &all[i], true);
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, all[i].fd) != 0)
            return errno == ESRCH || refused(err);
    }
    follow_wakes(rings, tid);
    return true;
}

// A thread that sleeps already has no record of it. Any record that does come overrules this.
static void note_if_asleep(struct rings *rings, pid_t pid, pid_t tid)
{
    uint64_t now = monotonic_ns();
    if (proc_sleeps(tid))
        vector_push(&rings->sleepers, (struct kernel_record){.kind = KERNEL_SWITCH_OUT,
                                                             .pid = (uint32_t)pid,
                                                             .tid = (uint32_t)tid,
                                                             .time = now});
}

static bool follow_new_threads(struct rings *rings, pid_t pid, struct map *seen, struct error *err)
{
    SCOPED(vector_free) struct proc_ids threads = proc_threads(pid);
    bool ok = true;
    for (size_t i = 0; ok && i < threads.count; i++) {
        pid_t tid = threads.items[i];
        if (map_get(seen, (uint64_t)tid))
            continue;
        map_put(seen, (uint64_t)tid, 1);
        ok = follow_thread(rings, tid, err);
        if (rings->options.switches)
            note_if_asleep(rings, pid, tid);
    }
    return ok;
}

// A thread may be started meanwhile by one that is not yet followed, so this looks until it finds
// none. One that was inherited as well has each record twice.
static bool follow_process(struct rings *rings, pid_t pid, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    SCOPED(map_free) struct map seen = {0};
    for (int scan = 0; scan < MAX_SCANS; scan++) {
        size_t known = seen.count;
        if (!follow_new_threads(rings, pid, &seen, err))
            return false;
        if (seen.count == known)
            break;
    }
    return true;
}

struct rings *rings_open(pid_t pid, const struct rings_options *options, struct error *err)
{
    struct rings *rings = xcalloc(1, sizeof *rings);
    rings->options = *options;
    if (options->wakes)
        rings->wakes = ring_find_wake_event();
    add_rings(rings, false);
    if (options->sample_rate) {
        // Past its limit the kernel would skip samples, and not say how many.
        long limit = kernel_setting("perf_event_max_sample_rate");
        uint32_t most = limit > 0 ? (uint32_t)limit : UINT32_MAX;
        rings->options.sample_rate = MIN(options->sample_rate, most);
        rings->options.boost_rate = MIN(options->boost_rate, most);
        rings->status.sample_period =
            NS_PER_SECOND / (rings->options.sample_rate + rings->options.boost_rate);
        rings->status.samples_kernel = true;
        add_rings(rings, true);
    }
    rings->heap = xcalloc(rings->all.count, sizeof(struct ring *));
    bool ok = options->running ? follow_process(rings, pid, err) : follow_thread(rings, pid, err);
    if (ok && !rings->all.items[0].control) {
        errno = ESRCH;
        ok = refused(err);
    }
    if (!ok)
        rings_close(&rings);
    return rings;
}

void rings_listen(struct rings *rings, kernel_consumer *take, void *context)
{
    vector_push(&rings->consumers, (struct consumer){take, context});
}

static void hand_out(const struct rings *rings, const struct kernel_record *record)
{
    for (size_t i = 0; i < rings->consumers.count; i++)
        rings->consumers.items[i].take(rings->consumers.items[i].context, record);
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

void rings_drain(struct rings *rings)
{
    if (!rings)
        return;
    for (size_t i = 0; i < rings->sleepers.count; i++)
        hand_out(rings, &rings->sleepers.items[i]);
    rings->sleepers.count = 0;
    uint64_t horizon = monotonic_ns();
    size_t count = 0;
    for (size_t i = 0; i < rings->all.count; i++) {
        ring_refresh(&rings->all.items[i]);
        if (ring_peek(&rings->all.items[i], horizon))
            rings->heap[count++] = &rings->all.items[i];
    }
    for (size_t i = count / 2; i-- > 0;)
        sift_down(rings->heap, count, i);
    while (count) {
        struct ring *ring = rings->heap[0];
        struct kernel_record record;
        if (ring_take(ring, &rings->origins, &rings->scratch, &record))
            hand_out(rings, &record);
        bool more = ring_peek(ring, horizon);
        if (!more || ring->samples)
            ring_release(ring);
        if (ring_take_loss(ring, &record))
            hand_out(rings, &record);
        if (!more)
            rings->heap[0] = rings->heap[--count];
        sift_down(rings->heap, count, 0);
    }
    hand_out(rings, &(struct kernel_record){.kind = KERNEL_DRAINED, .time = horizon});
}

// The boost's samples that are still in the rings lose their origin, and so do not count.
void rings_end_boost(struct rings *rings)
{
    for (size_t i = 0; i < rings->boosts.count; i++) {
        uint64_t id;
        if (ioctl(rings->boosts.items[i], PERF_EVENT_IOC_ID, &id) == 0)
            index_put(&rings->origins, id, NO_INDEX);
        close(rings->boosts.items[i]);
    }
    rings->boosts.count = 0;
    rings->status.sample_period = NS_PER_SECOND / rings->options.sample_rate;
}

struct rings_status rings_status(const struct rings *rings)
{
    struct rings_status status = rings ? rings->status : (struct rings_status){0};
    for (size_t i = 0; rings && i < rings->all.count; i++) {
        const struct ring *ring = &rings->all.items[i];
        *(ring->samples ? &status.lost_samples : &status.lost_records) +=
            ring->lost + ring->overflowing;
    }
    return status;
}

void rings_close(struct rings **address)
{
    struct rings *rings = *address;
    if (!rings)
        return;
    for (size_t i = 0; i < rings->all.count; i++)
        ring_unmap(&rings->all.items[i]);
    for (size_t i = 0; i < rings->events.count; i++)
        close(rings->events.items[i]);
    for (size_t i = 0; i < rings->boosts.count; i++)
        close(rings->boosts.items[i]);
    index_free(&rings->origins);
    free(rings->boosts.items);
    free(rings->events.items);
    free(rings->all.items);
    free(rings->consumers.items);
    free(rings->sleepers.items);
    free(rings->heap);
    free(rings);
    *address = NULL;
}
