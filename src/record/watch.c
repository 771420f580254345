// Follows the lives of the traced processes.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/control/signals.h"
#include "record/recorder.h"

// The process's id in our namespace, or 0 if we cannot tell.
static pid_t local_pid(const struct recorder *recorder, const struct tracee *tracee)
{
    const struct arena_process *facts = &tracee->facts;
    if (!facts->pid_namespace || facts->pid_namespace == recorder->pid_namespace)
        return facts->pid <= INT_MAX ? (pid_t)facts->pid : 0;
    return recorder->collector.total_tracees == 1 ? recorder->request->pid : 0;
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
        tracee->pid = local_pid(recorder, tracee);
        if (tracee->pid)
            tracee->pidfd = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
        end_predecessors(recorder, tracee);
    }
}

static void reap_children(struct recorder *recorder)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == recorder->child) {
            recorder->result->wait_status = status;
            recorder->child = 0;
            signals_handle(0, &recorder->host.view.header->doorbell);
        }
        recorder_admit(recorder);
        EACH_TRACEE (tracee, &recorder->collector)
            if (tracee->pid == pid)
                tracee->wait_status = status;
    }
}

static bool has_gone(const struct recorder *recorder, const struct tracee *tracee)
{
    if (tracee->wait_status != -1)
        return true;
    // Our own child counts only once reaped, so that its status is recorded.
    if (!tracee->pid || tracee->pid == recorder->child)
        return false;
    if (tracee->pidfd < 0)
        return kill(tracee->pid, 0) != 0 && errno == ESRCH;
    struct pollfd watch = {tracee->pidfd, POLLIN, 0};
    return poll(&watch, 1, 0) > 0;
}

void recorder_notice_ends(struct recorder *recorder)
{
    uint64_t now = timebase_now(&recorder->timebase);
    reap_children(recorder);
    EACH_TRACEE (tracee, &recorder->collector) {
        if (!has_gone(recorder, tracee))
            continue;
        if (tracee->wait_status == -1)
            tracee->wait_status = proc_wait_status(tracee->pid, tracee->pidfd);
        recorder_end_tracee(recorder, tracee, MAX(now, tracee->facts.started));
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
            proc_read(name, sizeof name, "/proc/%d/task/%u/comm", tracee->pid, header->tid) &&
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
    read_names(recorder);
}
