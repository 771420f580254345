#include "runtime/engine/session.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "runtime/engine/fibers.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/sites/counters.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/trie.h"
#include "runtime/os/clock.h"
#include "runtime/os/handover.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

// A thread that was inside a probe at the last attempt to free the released sessions, and the gate
// that it had seen. There is no point in another attempt until it has moved on.
static const struct thread *_Atomic straggler;
static _Atomic uint64_t straggler_gate;
static _Atomic bool has_no_barrier;

static void destroy(struct session *session)
{
    fibers_free(session);
    mapping_close(&session->mapping, &session->view);
    heap_give(session, sizeof *session);
}

// Frees the released sessions that no thread can still touch. A probe raises its guard and then
// reads the gate. After the barrier, then, a thread either shows its guard or will see the new gate
// before it does anything. What cannot be freed now waits for a later probe; nobody sleeps.
void sessions_reclaim(void)
{
    if (!page.retired)
        return;
    // The runtime registered as it started, but on some kernels a forked child has to again.
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    has_no_barrier = sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) < 0 &&
                     sys(SYS_membarrier, MEMBARRIER_CMD_GLOBAL) < 0;
    if (has_no_barrier)
        return;
    const struct thread *thread = threads_furthest_behind();
    uint64_t oldest = thread ? atomic_load(&thread->gate) : UINT64_MAX;
    straggler = thread;
    straggler_gate = oldest;
    for (struct session *_Atomic *link = &page.retired; *link;) {
        struct session *session = *link;
        if (session->users || session->stopped_at > oldest) {
            link = &session->next_retired;
        } else {
            *link = session->next_retired;
            destroy(session);
        }
    }
}

void sessions_tidy(void)
{
    const struct thread *thread = straggler;
    if (has_no_barrier || (thread && thread->guard && thread->gate == straggler_gate))
        return;
    HOLD_LOCK();
    sessions_reclaim();
}

static int map_private_arena(struct session *session)
{
    int error = mapping_open(&session->mapping, &session->view, -1);
    if (!error) {
        struct arena *header = session->view.header;
        header->magic = ARENA_MAGIC;
        header->version = ARENA_VERSION;
        header->layout = session->view.layout;
        header->config = session->config;
    }
    return error;
}

static void fill_row(struct session *session, uint32_t index)
{
    struct arena_process *row = arena_process(&session->view, index);
    struct stat namespace = {0};
    sys(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &namespace, 0);
    row->runtime_version = CONTROL_VERSION;
    long parent = sys(SYS_getppid);
    row->parent_pid = parent > 0 ? (uint32_t)parent : session->pid;
    row->pid = session->pid = page.pid;
    // A sandbox may forbid asking, and most children share their parent's.
    row->pid_namespace = namespace.st_ino ?: session->pid_namespace;
    session->pid_namespace = row->pid_namespace;
    row->control = (uintptr_t)&control;
    row->started = clock_read(session->config.clock);
    sys(SYS_prctl, PR_GET_NAME, row->name);
    // Release: pairs with the recorder's acquire, which therefore sees the row filled in.
    atomic_store_explicit(&row->state, PROCESS_LIVE, memory_order_release);
    session->row = row;
    session->row_index = index;
    session->pool =
        (struct pool){.spare = NO_BUFFER, .ring_oldest = NO_BUFFER, .ring_newest = NO_BUFFER};
}

static int claim_row(struct session *session)
{
    struct arena *header = session->view.header;
    const struct arena_layout *layout = &session->view.layout;
    uint32_t index = arena_claim(header->rows_claimed, layout->process_count);
    if (index == layout->process_count) {
        atomic_fetch_or(&header->faults, FAULT_PROCESSES);
        return EAGAIN;
    }
    if (!mapping_add_table(&session->mapping, &session->view,
                           layout->processes_at + index * sizeof(struct arena_process),
                           sizeof(struct arena_process))) {
        arena_unclaim(header->rows_claimed, index);
        atomic_fetch_or(&header->faults, FAULT_MEMORY);
        return ENOSPC;
    }
    arena_raise(&header->processes_used, index + 1);
    fill_row(session, index);
    arena_post(header);
    return 0;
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
    *error =
        fd < 0 ? map_private_arena(session) : mapping_open(&session->mapping, &session->view, fd);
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

int session_move(struct session *session, long fd)
{
    struct arena_view view = {.layout = session->view.layout};
    struct mapping mapping = {0};
    int error = mapping_open(&mapping, &view, fd);
    if (error) {
        mapping_close(&mapping, &view);
        return error;
    }
    memcpy(view.header, session->view.header, view.layout.slots_at);
    mapping_close(&session->mapping, &session->view);
    session->mapping = mapping;
    session->view = view;
    session->row = arena_process(&view, session->row_index);
    return 0;
}

static bool header_fits(const struct arena *header, uint64_t nonce, uint64_t file_size)
{
    const struct arena_layout *layout = &header->layout;
    if (header->magic != ARENA_MAGIC || header->version != ARENA_VERSION ||
        layout->buffer_size < ARENA_MIN_BUFFER || layout->process_count > ARENA_MAX_PROCESSES)
        return false;
    struct arena_layout planned =
        arena_plan(layout->process_count, layout->buffer_count, layout->buffer_size);
    return header->nonce == nonce && header->config.mode <= ARENA_FLIGHT &&
           header->config.ticks_per_second && layout->size == planned.size &&
           layout->processes_at == planned.processes_at && layout->slots_at == planned.slots_at &&
           layout->buffers_at == planned.buffers_at &&
           layout->segment_buffers == planned.segment_buffers &&
           ARENA_ALIGNMENT % layout->buffer_size == 0 && layout->size <= file_size &&
           layout->size <= ARENA_MAX_SIZE;
}

// A dying recorder's word changes before its files close.
static bool is_alive(uint32_t recorder)
{
    return recorder && !(recorder & FUTEX_OWNER_DIED);
}

// Returns a descriptor or -errno. The recorder may have gone, and the path may lead to anything, so
// this looks before it opens.
static long open_arena(const char *path)
{
    struct stat file = {0};
    long error = sys(SYS_newfstatat, AT_FDCWD, path, &file, 0);
    if (error || !S_ISREG(file.st_mode))
        return error ? error : -ESTALE;
    return sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
}

// Takes a result of open_arena(), and closes it.
static struct session *join_file(long fd, uint64_t nonce, const struct session_traits *traits,
                                 int *error)
{
    static struct arena header; // too large for a small stack
    struct stat file = {0};
    struct session *session = NULL;
    *error = fd < 0 ? (int)-fd : ESTALE;
    if (fd < 0)
        return NULL;
    if (sys(SYS_newfstatat, fd, "", &file, AT_EMPTY_PATH) == 0 &&
        sys(SYS_pread64, fd, &header, sizeof header, 0) == sizeof header &&
        header_fits(&header, nonce, (uint64_t)file.st_size) && is_alive(header.recorder)) {
        // The mapping keeps this lock alive, in forked children too, so the recorder can tell when
        // the last traced process has gone.
        sys(SYS_flock, fd, LOCK_SH);
        *error = ENOTSUP;
        if (clock_prepare(&header.config))
            session = build(&header.config, header.layout, fd, traits, error);
    }
    sys(SYS_close, fd);
    if (session)
        session->recorder = header.recorder;
    return session;
}

struct session *session_join(const char *path, uint64_t nonce, const struct session_traits *traits,
                             int *error)
{
    struct session *session = join_file(open_arena(path), nonce, traits, error);
    long fd = session ? -1 : handover_ask(nonce, *error);
    return fd < 0 ? session : join_file(fd, nonce, traits, error);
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
    if (session->traits->wants == FUNCTION_RECORDED)
        counters_forget();
    probes_reconfigure();
    session->stopped_at = page.shared.gate;
}

void session_release(struct session *session)
{
    session_stop(session);
    // A straggler reads zeros from now on, which it survives as it would any damage.
    if (!session->recorder)
        mapping_discard_all(&session->mapping, &session->view);
    straggler = NULL;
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
    session->users = session->tiers_buffer = 0;
    if (session->config.clock == ARENA_CLOCK_MONOTONIC)
        clock_notice_namespace();
    if (session->fibers_changing)
        session->fibers = NULL;
    while (mapping_drop_segment(&session->mapping, &session->view))
        continue;
    if (session->recorder)
        return !session_orphaned(session) && claim_row(session) == 0;
    mapping_close(&session->mapping, &session->view);
    return map_private_arena(session) == 0 && claim_row(session) == 0;
}

void sessions_notice_fork(void)
{
    if (page.pid)
        return;
    // A child's first thread has the id of the process.
    long pid = sys(SYS_getpid);
    page.pid = pid > 0 ? (uint32_t)pid : thread_own_id();
    for (size_t i = 0; i < MAX_SESSIONS; i++) {
        struct session *session = process.sessions[i];
        if (session && !separate_from_parent(session))
            give_up(session);
        else if (session && session->traits->forked)
            session->traits->forked(session);
    }
    gate_advance();
}
