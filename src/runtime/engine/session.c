#include "runtime/engine/session.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "runtime/engine/fibers.h"
#include "runtime/engine/pool.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/trie.h"
#include "runtime/os/clock.h"
#include "runtime/os/heap.h"

static size_t links_size(const struct session *session)
{
    return session->view.layout.buffer_count * sizeof *session->links;
}

static void destroy(struct session *session)
{
    fibers_free(session);
    if (session->view.header)
        sys(SYS_munmap, session->view.header, session->view.layout.size);
    heap_give(session->links, links_size(session));
    heap_give(session, sizeof *session);
}

// Frees the released sessions that no thread can still touch. A probe raises its guard and then
// reads the gate. After the barrier, then, a thread either shows its guard or will see the new gate
// before it does anything. What cannot be freed now waits for the next session; nobody sleeps.
static void sessions_reclaim(void)
{
    if (!page.retired)
        return;
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    if (sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) < 0 &&
        sys(SYS_membarrier, MEMBARRIER_CMD_GLOBAL) < 0)
        return;
    uint64_t oldest = threads_oldest_gate();
    for (struct session **link = &page.retired; *link;) {
        struct session *session = *link;
        if (session->users || session->stopped_at > oldest) {
            link = &session->next_retired;
        } else {
            *link = session->next_retired;
            destroy(session);
        }
    }
}

// Maps the arena inaccessible, which keeps mlockall from filling it; the pool opens it as needed.
static int map_arena(struct session *session, long fd)
{
    int flags = MAP_NORESERVE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    long address = sys(SYS_mmap, 0, session->view.layout.size, PROT_NONE, flags, fd, 0);
    if (address < 0)
        return (int)-address;
    sys(SYS_madvise, address, session->view.layout.size, MADV_DONTDUMP);
    session->view.header = (struct arena *)address;
    session->reachable = 0;
    return pool_reach(session, session->view.layout.buffers_at) ? 0 : ENOMEM;
}

static int map_private_arena(struct session *session)
{
    int error = map_arena(session, -1);
    if (!error) {
        struct arena *header = session->view.header;
        header->magic = ARENA_MAGIC;
        header->version = ARENA_VERSION;
        header->layout = session->view.layout;
        header->config = session->config;
    }
    return error;
}

static bool take_row(struct session *session, uint32_t index)
{
    struct arena_process *row = arena_process(&session->view, index);
    uint32_t state = PROCESS_FREE;
    if (!atomic_compare_exchange_strong(&row->state, &state, PROCESS_CLAIMED))
        return false;
    struct stat namespace = {0};
    sys(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &namespace, 0);
    row->runtime_version = CONTROL_VERSION;
    row->pid = session->pid = page.pid;
    row->parent_pid = (uint32_t)sys(SYS_getppid);
    row->pid_namespace = namespace.st_ino;
    row->control = (uintptr_t)&control;
    row->started = clock_read(session->config.clock);
    sys(SYS_prctl, PR_GET_NAME, row->name);
    // Release: pairs with the recorder's acquire, which therefore sees the row filled in.
    atomic_store_explicit(&row->state, PROCESS_LIVE, memory_order_release);
    session->row = row;
    session->row_index = index;
    session->ring_oldest = session->ring_newest = NO_BUFFER;
    return true;
}

static int claim_row(struct session *session)
{
    struct arena *header = session->view.header;
    for (uint32_t index = 0; index < session->view.layout.process_count; index++) {
        uint32_t used = atomic_load(&header->processes_used);
        if (index >= used) {
            if (!sys_commit(arena_process(&session->view, index), sizeof(struct arena_process))) {
                atomic_fetch_or(&header->faults, FAULT_MEMORY);
                return ENOSPC;
            }
            atomic_compare_exchange_strong(&header->processes_used, &used, index + 1);
        }
        if (take_row(session, index))
            return 0;
    }
    atomic_fetch_or(&header->faults, FAULT_PROCESSES);
    return EAGAIN;
}

static struct session *build(const struct arena_config *config, struct arena_layout layout, long fd,
                             const struct session_traits *traits, int *error)
{
    static uint64_t serials;
    sessions_reclaim();
    struct session *session = heap_take(sizeof *session);
    *error = ENOMEM;
    if (!session)
        return NULL;
    session->view.layout = layout;
    session->config = *config;
    session->traits = traits;
    session->serial = ++serials;
    session->links = heap_take(links_size(session));
    if (session->links)
        *error = fd < 0 ? map_private_arena(session) : map_arena(session, fd);
    if (!*error)
        *error = claim_row(session);
    if (!*error)
        return session;
    destroy(session);
    return NULL;
}

struct session *session_create(const struct arena_config *config, uint32_t buffer_size,
                               const struct session_traits *traits)
{
    int error;
    struct arena_layout layout = arena_plan(1, config->quota, buffer_size);
    return layout.size <= ARENA_MAX_SIZE ? build(config, layout, -1, traits, &error) : NULL;
}

static bool header_fits(const struct arena *header, uint64_t nonce, uint64_t file_size)
{
    const struct arena_layout *layout = &header->layout;
    struct arena_layout planned =
        arena_plan(layout->process_count, layout->buffer_count, layout->buffer_size);
    return header->magic == ARENA_MAGIC && header->version == ARENA_VERSION &&
           header->nonce == nonce && header->config.mode <= ARENA_FLIGHT &&
           header->config.ticks_per_second && layout->buffer_size >= ARENA_MIN_BUFFER &&
           layout->buffer_size % 16 == 0 && layout->size == planned.size &&
           layout->processes_at == planned.processes_at && layout->slots_at == planned.slots_at &&
           layout->buffers_at == planned.buffers_at && layout->size <= file_size &&
           layout->size <= ARENA_MAX_SIZE;
}

// A dying recorder's word changes before its files close.
static bool is_alive(uint32_t recorder)
{
    return recorder && !(recorder & FUTEX_OWNER_DIED);
}

struct session *session_join(const char *path, uint64_t nonce, const struct session_traits *traits,
                             int *error)
{
    static struct arena header; // too large for a small stack
    struct stat file = {0};
    // The recorder may have gone, and the path may lead to anything: look before opening it.
    long fd = sys(SYS_newfstatat, AT_FDCWD, path, &file, 0);
    if (fd == 0)
        fd = S_ISREG(file.st_mode) ? sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -ESTALE;
    if (fd < 0) {
        *error = (int)-fd;
        return NULL;
    }
    struct session *session = NULL;
    *error = ESTALE;
    if (sys(SYS_pread64, fd, &header, sizeof header, 0) == sizeof header &&
        header_fits(&header, nonce, (uint64_t)file.st_size) && is_alive(header.recorder)) {
        // The mapping keeps this lock alive, in forked children too, so the recorder can tell when
        // the last traced process has gone.
        sys(SYS_flock, fd, LOCK_SH);
        session = build(&header.config, header.layout, fd, traits, error);
    }
    sys(SYS_close, fd);
    if (session)
        session->recorder = header.recorder;
    return session;
}

bool session_start(struct session *session)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        if (process.sessions[i])
            continue;
        // An XRay profile has no histograms, and must not rescale those of a recording.
        if (session->config.mode == ARENA_PROFILE && !session->traits->xray_conventions)
            trie_set_frequency(session->config.ticks_per_second);
        process.clock = session->config.clock;
        if (session->traits->wants == FUNCTION_RECORDED)
            process.recording_builds_trie = session_builds_trie(session);
        process.sessions[i] = session;
        probes_reconfigure();
        return true;
    }
    return false;
}

void session_stop(struct session *session)
{
    if (session->stopped)
        return;
    for (size_t i = 0; i < MAX_SESSIONS; i++)
        if (process.sessions[i] == session)
            process.sessions[i] = NULL;
    session->stopped = true;
    probes_reconfigure();
    session->stopped_at = page.shared.gate;
}

void session_release(struct session *session)
{
    session_stop(session);
    // A straggler reads zeros from now on, which it survives as it would any damage.
    if (!session->recorder && session->view.header)
        sys(SYS_madvise, session->view.header, session->reachable, MADV_DONTNEED);
    session->next_retired = page.retired;
    page.retired = session;
}

struct session *session_find(uint16_t wants)
{
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct session *session = process.sessions[i];
        if (session && session->traits->wants == wants)
            return session;
    }
    return NULL;
}

static void give_up(struct session *session)
{
    if (session->traits->orphaned)
        session->traits->orphaned(session);
    else
        session_stop(session);
}

void session_abandon(struct session *session)
{
    HOLD_LOCK();
    if (!session->stopped)
        give_up(session);
}

// The parent's buffers are not the child's to write, nor to log a second time.
static bool separate_from_parent(struct session *session)
{
    session->users = 0;
    if (session->fibers_changing)
        session->fibers = NULL;
    if (session->recorder)
        return !session_orphaned(session) && claim_row(session) == 0;
    sys(SYS_munmap, session->view.header, session->view.layout.size);
    session->view.header = NULL;
    return map_private_arena(session) == 0 && claim_row(session) == 0;
}

void sessions_notice_fork(void)
{
    if (page.pid)
        return;
    page.pid = (uint32_t)sys(SYS_getpid);
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct session *session = process.sessions[i];
        if (session && !separate_from_parent(session))
            give_up(session);
        else if (session && session->traits->forked)
            session->traits->forked(session);
    }
    gate_advance();
}
