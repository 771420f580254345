// Follows the lives of the traced processes.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/namespaces.h"
#include "record/channel.h"
#include "record/control/attach.h"
#include "record/control/obstacles.h"
#include "record/control/signals.h"
#include "record/crash.h"
#include "record/recorder.h"

// A process with no /proc cannot name its namespace, and is taken to share the program's.
static void identify(const struct recorder *recorder, struct tracee *tracee)
{
    const struct arena_process *facts = &tracee->facts;
    ino_t namespace = facts->pid_namespace ? facts->pid_namespace : recorder->program_namespace;
    tracee->in_container = namespace && namespace != recorder->pid_namespace;
    if (!tracee->in_container) {
        tracee->pid = facts->pid <= INT_MAX ? (pid_t)facts->pid : 0;
    } else if ((tracee->pid = namespace_find_process(namespace, facts->pid))) {
        tracee->parent_pid = (pid_t)proc_status(tracee->pid, "PPid");
        namespace_learn_threads(&tracee->tids, tracee->pid);
    }
    if (tracee->pid)
        tracee->pidfd = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
    struct epoll_event end = {EPOLLIN | EPOLLONESHOT, {.u32 = tracee->row}};
    if (tracee->pidfd >= 0 && epoll_ctl(recorder->ends, EPOLL_CTL_ADD, tracee->pidfd, &end) != 0) {
        close(tracee->pidfd);
        tracee->pidfd = -1;
    }
}

static void find_life(struct recorder *recorder, struct tracee *tracee)
{
    recorder_drain_kernel(recorder);
    const struct life *life = account_admit(&recorder->account, tracee);
    if (life && !tracee->pid) {
        tracee->pid = life->pid;
        tracee->parent_pid = life->parent_pid;
    }
}

// Two rows with one id are an exec: the earlier tracee ended as the later began.
static void end_predecessors(struct recorder *recorder, struct tracee *tracee)
{
    EACH_TRACEE (other, &recorder->collector) {
        if (other == tracee || other->facts.pid != tracee->facts.pid ||
            other->facts.pid_namespace != tracee->facts.pid_namespace)
            continue;
        bool earlier = other->facts.started < tracee->facts.started;
        recorder_end_tracee(recorder, earlier ? other : tracee,
                            MAX(tracee->facts.started, other->facts.started));
        return;
    }
}

void recorder_admit(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    uint32_t used = MIN(atomic_load(&collector->view.header->processes_used),
                        collector->view.layout.process_count);
    for (uint32_t row = 0; row < used; row++) {
        struct tracee *tracee = collector_admit(collector, row);
        if (!tracee)
            continue;
        host_unlink(&recorder->host);
        identify(recorder, tracee);
        find_life(recorder, tracee);
        end_predecessors(recorder, tracee);
    }
}

// NULL if the kernel has not told all of it.
static const struct life *whole_life(const struct recorder *recorder, const struct tracee *tracee)
{
    const struct life *life = account_life(&recorder->account, tracee);
    return life && !life->hidden && !rings_status(recorder->rings).lost_records ? life : NULL;
}

static void note_status(const struct recorder *recorder, struct tracee *tracee, int status)
{
    tracee->wait_status = status;
    if (!status_is_crash(status))
        return;
    const struct life *life = whole_life(recorder, tracee);
    if (life && life->began && !life->started_thread) {
        tracee->crashed_tid = (uint32_t)tracee->pid;
        return;
    }
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    SCOPED(map_free) struct map tids = {0};
    buffers_scan(&buffers, &recorder->host.view, tracee->row, STATE_BIT(SLOT_HELD));
    for (size_t i = 0; i < buffers.all.count; i++)
        map_put(&tids, tracee_tid(tracee, buffers.all.items[i].header->tid), true);
    tracee->crashed_tid = crash_find_thread(tracee->pid, &tids);
}

// When the kernel says that the tracee ran another program, or 0.
static uint64_t replaced_at(const struct recorder *recorder, const struct tracee *tracee)
{
    const struct life *life = account_life(&recorder->account, tracee);
    return life ? life->replaced : 0;
}

// A child is looked at before it is reaped, while /proc still has it. Returns whether there was
// one.
static bool reap_children(struct recorder *recorder)
{
    for (bool any = false;; any = true) {
        siginfo_t end = {0};
        if (waitid(P_ALL, 0, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || !end.si_pid)
            return any;
        int status = end.si_code == CLD_EXITED ? W_EXITCODE(end.si_status, 0) : end.si_status;
        status |= end.si_code == CLD_DUMPED ? WCOREFLAG : 0;
        recorder_admit(recorder);
        recorder_drain_kernel(recorder);
        EACH_TRACEE (tracee, &recorder->collector)
            if (tracee->pid == end.si_pid && !replaced_at(recorder, tracee))
                note_status(recorder, tracee, status);
        on_close_ended(&recorder->rotation.on_close, end.si_pid, status);
        if (end.si_pid == recorder->child) {
            recorder->result->wait_status = status;
            recorder->child = 0;
            signals_handle(0, &recorder->host.view.header->doorbell);
        }
        waitpid(end.si_pid, NULL, 0);
    }
}

// `suspected` if its pidfd has fired. That of an earlier tracee in its row may have, if a snapshot
// still holds it open.
static bool has_gone(const struct recorder *recorder, const struct tracee *tracee, bool suspected)
{
    if (tracee->wait_status != -1 || (tracee->in_container && !tracee->pid) ||
        replaced_at(recorder, tracee))
        return true;
    // Our own child counts only once reaped, so that its status is recorded.
    if (!tracee->pid || tracee->pid == recorder->child)
        return false;
    if (tracee->pidfd < 0)
        return kill(tracee->pid, 0) != 0 && errno == ESRCH;
    struct pollfd watch = {tracee->pidfd, POLLIN, 0};
    return suspected && poll(&watch, 1, 0) > 0;
}

// Whether nobody else would notice if it had crashed. A parent does, and the middle process of a
// daemon's two forks leaves by _exit at once.
static bool ended_unwatched(const struct recorder *recorder, const struct tracee *tracee)
{
    const struct life *life = whole_life(recorder, tracee);
    if (!life || !life->began)
        return recorder->request->pid ? tracee->pid == recorder->request->pid : !recorder->child;
    const struct life *parent = pointer_get(&recorder->account.lives.latest, life->parent_pid);
    return (!parent || (parent->over && parent->last_exit < life->last_exit)) &&
           (tracee->pidfd >= 0 || !life->started_process);
}

// The kernel's records have the moment, which we may have noticed much later.
static void end_gone(struct recorder *recorder, struct tracee *tracee)
{
    uint64_t end = timebase_now(&recorder->timebase);
    recorder_drain_kernel(recorder);
    const struct life *life = whole_life(recorder, tracee);
    uint64_t replaced = replaced_at(recorder, tracee);
    if (replaced || (life && life->over))
        end = timebase_tick_at(&recorder->timebase, replaced ? replaced : life->last_exit);
    if (tracee->wait_status == -1 && tracee->pid && !replaced) {
        note_status(recorder, tracee, proc_wait_status(tracee->pid, tracee->pidfd));
        collector_refresh(&recorder->collector, tracee);
        tracee->vanished =
            tracee->wait_status == -1 && !tracee->facts.exited && ended_unwatched(recorder, tracee);
    }
    recorder_end_tracee(recorder, tracee, MAX(end, tracee->facts.started));
}

void recorder_look_for_ends(struct recorder *recorder)
{
    EACH_TRACEE (tracee, &recorder->collector)
        if (has_gone(recorder, tracee, false))
            end_gone(recorder, tracee);
}

void recorder_notice_ends(struct recorder *recorder)
{
    if (reap_children(recorder))
        recorder_look_for_ends(recorder);
    for (struct epoll_event end; epoll_wait(recorder->ends, &end, 1, 0) > 0;) {
        struct tracee *tracee = collector_tracee(&recorder->collector, end.data.u32);
        if (tracee && has_gone(recorder, tracee, true))
            end_gone(recorder, tracee);
    }
}

void recorder_take_thread(void *context, const struct kernel_record *record)
{
    struct recorder *recorder = context;
    if (record->kind == KERNEL_EXIT)
        collector_note_exit(&recorder->collector, record->tid,
                            timebase_tick_at(&recorder->timebase, record->time));
    if (record->kind != KERNEL_FORK || record->pid == record->tid)
        return;
    const struct life *life = pointer_get(&recorder->account.lives.latest, record->pid);
    if (life && life->tracee && life->tracee->in_container)
        namespace_learn_thread(&collector_tracee(&recorder->collector, life->tracee->row)->tids,
                               (pid_t)record->tid);
}

// Another user's process gets no arena, since it could then write into the buffers of all the
// others.
void recorder_serve_latecomers(struct recorder *recorder)
{
    struct handover_request request;
    while (handover_accept(recorder->handover, &request)) {
        recorder_drain_kernel(recorder);
        account_refusal(&recorder->account, request.pid,
                        obstacle_in_joining(request.error, request.user));
        bool lacks_path = request.error == EACCES || request.error == EPERM ||
                          request.error == ENOENT || request.error == ESTALE;
        SCOPED(close_fd)
        int arena = lacks_path && request.user == geteuid()
                        ? open(recorder->host.path, O_RDWR | O_CLOEXEC)
                        : -1;
        handover_answer(&request, arena);
    }
}

// A thread that is killed cannot say what its name had become.
static void read_names(struct recorder *recorder)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    buffers_scan(&buffers, &recorder->host.view, ANY_ROW, STATE_BIT(SLOT_HELD));
    buffers_sort(&buffers);
    for (size_t i = 0; i < buffers.all.count; i++) {
        const struct buffer *buffer = &buffers.all.items[i];
        const struct tracee *tracee = collector_tracee(&recorder->collector, buffer->row);
        struct arena_buffer *header = arena_buffer(&recorder->host.view, buffer->index);
        char name[sizeof header->name + 1] = "";
        if (tracee && !header->ended && !buffer_successor(&buffers, i) &&
            proc_read(name, sizeof name, "/proc/%d/task/%u/comm", tracee->pid,
                      tracee_tid(tracee, header->tid)) &&
            strncmp(name, header->name, sizeof header->name) != 0 &&
            header->thread == buffer->thread)
            memcpy(header->name, name, sizeof header->name);
    }
}

static bool is_arena(const struct mapping *mapping, const void *unused)
{
    (void)unused;
    return strstr(mapping->path, "fluoro-");
}

static bool any_mapping(const struct mapping *mapping, const void *unused)
{
    (void)mapping;
    (void)unused;
    return true;
}

// A process that is running, and no longer has the arena, has become a program without a runtime.
static bool has_moved_on(struct tracee *tracee)
{
    struct mapping mapping;
    ino_t executable = proc_stat(tracee->pid, "exe").st_ino;
    bool changed = executable && executable != tracee->executable;
    tracee->executable = executable;
    return changed && !proc_find_mapping(tracee->pid, is_arena, NULL, &mapping) &&
           proc_find_mapping(tracee->pid, any_mapping, NULL, &mapping);
}

void recorder_census(struct recorder *recorder)
{
    EACH_TRACEE (tracee, &recorder->collector)
        if (tracee->pid && has_moved_on(tracee))
            recorder_end_tracee(recorder, tracee, timebase_now(&recorder->timebase));
        else if (tracee->in_container && tracee->pid && !recorder->rings)
            namespace_learn_threads(&tracee->tids, tracee->pid);
    if (recorder->control_at && !recorder->collector.total_tracees)
        recorder->refusal = attach_refusal(recorder->request->pid, recorder->control_at);
    read_names(recorder);
}
