#include "collect/host.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/proc.h"
#include "format/counter.h"
#include "format/options.h"

// The recorder's process id follows.
#define HOST_NAME_PREFIX "fluoro-arena-"
enum {
    FEWEST_PROCESSES = 16,
    USUAL_BUFFERS = 1 << 17,
    FEWEST_BUFFERS = 8,
    ADDRESS_SPACE_SHARE = 4, // of our own, if it is limited
    COMMIT_STEP = 1 << 20,
    MOST_AHEAD = 8 << 20,
};

static uint64_t largest_allowed(void)
{
    struct rlimit file = {RLIM_INFINITY, RLIM_INFINITY}, space = file;
    getrlimit(RLIMIT_FSIZE, &file);
    getrlimit(RLIMIT_AS, &space);
    return MIN(MIN(file.rlim_cur, space.rlim_cur / ADDRESS_SPACE_SHARE), ARENA_MAX_SIZE);
}

// Only our own address space is at stake: a process maps and commits just what it uses.
static struct arena_layout plan(uint64_t memory, uint64_t allowed)
{
    uint32_t size = arena_buffer_size(MIN(memory, allowed)), processes = ARENA_MAX_PROCESSES;
    uint32_t buffers = (uint32_t)MAX((memory + memory / 2) / size, (uint64_t)USUAL_BUFFERS);
    while (arena_plan(processes, buffers, size).size > allowed && buffers > FEWEST_BUFFERS) {
        buffers -= buffers / 8;
        processes = MAX(MIN(processes, buffers / 4), (uint32_t)FEWEST_PROCESSES);
    }
    return arena_plan(processes, buffers, size);
}

// To open our descriptors, a process has to see our /proc and have all the privileges that we have.
static bool can_open_our_files(pid_t guest)
{
    struct proc_rights its = proc_rights(guest), ours = proc_rights(getpid());
    struct stat root = proc_stat(guest, "root/proc"), our_root = proc_stat(getpid(), "root/proc");
    return its.user == ours.user && its.group == ours.group &&
           !(ours.capabilities & ~its.capabilities) && root.st_dev == our_root.st_dev &&
           proc_stat(guest, "ns/user").st_ino == proc_stat(getpid(), "ns/user").st_ino;
}

// A file on a disk would not do: the program would wait for that disk whenever it wrote a buffer.
static bool open_named(struct host *host, pid_t guest, struct error *err)
{
    static const char *const folders[] = {"/dev/shm", "/run", "/tmp", ""};
    SCOPED(free_pointer) char *root = xasprintf("/proc/%d/root", proc_living_thread(guest));
    for (size_t i = 0; i < COUNT_OF(folders) && host->fd < 0; i++) {
        SCOPED(free_pointer) char *folder = xasprintf("%s%s", root, folders[i]);
        SCOPED(free_pointer) char *path = xasprintf("%s/fluoro-%" PRIx64, folder, host->nonce);
        struct statfs system;
        if (statfs(folder, &system) == 0 && system.f_type == TMPFS_MAGIC)
            host->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (host->fd >= 0) {
            host->path = xstrdup(path + strlen(root));
            host->temporary = xstrdup(path);
        }
    }
    char jail[PATH_MAX] = "";
    if (host->fd < 0 && readlink(root, jail, sizeof jail - 1) > 1)
        return error_set(err, ERR_IO,
                         "process %d is in the chroot %.300s, where it can reach no memory to "
                         "share; mount a tmpfs on %.300s/dev/shm",
                         guest, jail, jail);
    if (host->fd < 0)
        return error_set(err, ERR_IO,
                         "process %d cannot open the recorder's memory, and has no writable tmpfs "
                         "in which to share some; mount one on its /dev/shm",
                         guest);
    return fchown(host->fd, proc_rights(guest).user, (gid_t)-1) == 0 ||
           error_errno(err, "cannot give %s to the user of process %d", host->path, guest);
}

static bool open_nameless(struct host *host, struct error *err)
{
    SCOPED(free_pointer) char *name = xasprintf(HOST_NAME_PREFIX "%d", getpid());
    host->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    host->path = xasprintf("/proc/%d/fd/%d", getpid(), host->fd);
    return (host->fd >= 0 && fchmod(host->fd, 0600) == 0) ||
           error_errno(err, "cannot create shared memory");
}

// Has the kernel change the word when this thread dies, as it would a robust mutex.
static void show_life(_Atomic uint32_t *word)
{
    static struct robust_list_head head;
    static struct robust_list entry;
    entry.next = &head.list;
    head.list.next = &entry;
    head.futex_offset = (long)((uintptr_t)word - (uintptr_t)&entry);
    syscall(SYS_set_robust_list, &head, sizeof head);
    *word = (uint32_t)gettid();
}

bool host_create(struct host *host, const struct arena_config *config, uint64_t memory, pid_t guest,
                 struct error *err)
{
    uint64_t allowed = largest_allowed();
    uint64_t beyond = config->watching ? ARENA_ALIGNMENT + WATCHES_SIZE : 0;
    struct arena_layout layout = plan(memory, allowed - MIN(beyond, allowed));
    uint64_t size = layout.size + beyond;
    *host = (struct host){.view.layout = layout, .size = size, .config = *config, .fd = -1};
    host->config.quota =
        (uint32_t)MIN(memory / layout.buffer_size, (uint64_t)layout.buffer_count - 2);
    if (size > allowed)
        return error_set(err, ERR_IO,
                         "the limit on file size or address space leaves no room for shared "
                         "memory; raise it (ulimit -f, ulimit -v)");
    if (getrandom(&host->nonce, sizeof host->nonce, 0) != sizeof host->nonce)
        return error_errno(err, "cannot get a random number");
    if (!(guest && !can_open_our_files(guest) ? open_named(host, guest, err)
                                              : open_nameless(host, err)))
        return false;
    if (ftruncate(host->fd, (off_t)size) != 0 ||
        (beyond && fallocate(host->fd, 0, (off_t)layout.size, (off_t)beyond) != 0) ||
        fallocate(host->fd, 0, 0, ARENA_HEADER_SIZE) != 0)
        return error_errno(err, "cannot reserve shared memory");
    fcntl(host->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    struct arena *header =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, host->fd, 0);
    if (header == MAP_FAILED)
        return error_errno(err, "cannot map shared memory; try a smaller --memory");
    host->view.header = header;
    header->magic = ARENA_MAGIC;
    header->version = ARENA_VERSION;
    header->nonce = host->nonce;
    header->layout = layout;
    header->config = host->config;
    show_life(&header->recorder);
    return true;
}

bool host_commit_ahead(struct host *host, size_t processes)
{
    const struct arena_layout *layout = &host->view.layout;
    uint64_t used = MIN(atomic_load(&host->view.header->buffers_used), layout->buffer_count);
    uint64_t taken = atomic_load(&host->view.header->charged) / layout->buffer_size;
    uint64_t most = MIN(processes, (size_t)SHARED_LIMIT - 1) * host->config.quota;
    uint64_t room = most - MIN(taken, most);
    // Where most buffers are small ones, most of those pages would never be used.
    room = taken < used / 2 ? 0 : room;
    uint64_t ahead = MIN(MIN(room, used), layout->buffer_count - used) * layout->buffer_size;
    uint64_t reached = used * layout->buffer_size;
    uint64_t from = MAX(reached, host->committed) & -(uint64_t)ARENA_ALIGNMENT;
    uint64_t to = MIN(reached + MIN(ahead, (uint64_t)MOST_AHEAD), from + COMMIT_STEP) &
                  -(uint64_t)ARENA_ALIGNMENT;
    if (reached < COMMIT_STEP || to <= from)
        return false;
    host->committed = to;
    // If this fails the program finds out for itself, and counts what it loses.
    return madvise((char *)host->view.header + layout->buffers_at + from, to - from,
                   MADV_POPULATE_WRITE) == 0;
}

static bool is_hosted(const struct mapping *mapping, const void *unused)
{
    (void)unused;
    return strstr(mapping->path, "memfd:" HOST_NAME_PREFIX);
}

pid_t host_recorder_of(pid_t pid)
{
    struct mapping mapping;
    return proc_find_mapping(pid, is_hosted, NULL, &mapping)
               ? (pid_t)strtol(strrchr(mapping.path, '-') + 1, NULL, 10)
               : 0;
}

static void discard(const struct host *host, uint64_t offset, uint64_t size)
{
    fallocate(host->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

void host_discard_buffer(const struct host *host, uint32_t index)
{
    const struct arena_layout *layout = &host->view.layout;
    discard(host, arena_buffer_offset(layout, index) + ARENA_MIN_BUFFER,
            layout->buffer_size - ARENA_MIN_BUFFER);
}

void host_release_process(const struct host *host, uint32_t row)
{
    const struct arena_view *view = &host->view;
    const struct arena_layout *layout = &view->layout;
    uint32_t used = MIN(atomic_load(&view->header->buffers_used), layout->buffer_count);
    for (uint32_t first = 0; first < used; first += layout->segment_buffers) {
        uint32_t owner = atomic_load(&arena_slot(view, first)->owner);
        if (owner >> 8 != row || (owner & 0xff) == SLOT_FREE)
            continue;
        uint32_t segment = first / layout->segment_buffers;
        uint32_t count = arena_segment_buffers(layout, segment);
        memset(arena_slot(view, first), 0, count * sizeof(struct arena_slot));
        discard(host, arena_buffer_offset(layout, first), (uint64_t)count * layout->buffer_size);
        arena_unclaim(view->header->segments_claimed, segment);
    }
    struct arena_process *process = arena_process(view, row);
    atomic_fetch_sub(&view->header->charged, process->charged);
    memset(process, 0, sizeof *process);
    arena_unclaim(view->header->rows_claimed, row);
}

bool host_take_posts(struct host *host)
{
    uint32_t before = host->posts;
    host->posts = atomic_load(&host->view.header->posts);
    return host->posts != before;
}

void host_unlink(struct host *host)
{
    if (host->temporary)
        unlink(host->temporary);
    free(host->temporary);
    host->temporary = NULL;
}

bool host_in_use(const struct host *host)
{
    if (flock(host->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(host->fd, LOCK_UN);
    return false;
}

bool host_intact(const struct host *host)
{
    const struct arena *header = host->view.header;
    return header->magic == ARENA_MAGIC && header->nonce == host->nonce &&
           header->recorder == (uint32_t)gettid() &&
           memcmp(&header->layout, &host->view.layout, sizeof header->layout) == 0;
}

void host_sleep(const struct host *host, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_SECOND),
                               (long)(timeout_ns % NS_PER_SECOND)};
    syscall(SYS_futex, &host->view.header->doorbell, FUTEX_WAIT, seen, &timeout);
}

void arena_wake_waiters(const struct arena_view *view)
{
    atomic_fetch_add(&view->header->progress, 1);
    if (atomic_load(&view->header->waiters))
        syscall(SYS_futex, &view->header->progress, FUTEX_WAKE, INT_MAX);
}

void host_close(struct host *host)
{
    host_unlink(host);
    if (!host->view.header)
        return;
    host->view.header->recorder = 0;
    arena_wake_waiters(&host->view);
}

void host_destroy(struct host *host)
{
    host_close(host);
    if (host->view.header) {
        discard(host, 0, host->size);
        munmap(host->view.header, host->size);
    }
    close_fd(&host->fd);
    free(host->path);
    *host = (struct host){.fd = -1};
}
