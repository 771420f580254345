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
static pid_t local_pid(const struct recorder *recorder, const struct image *image)
{
    const struct arena_process *facts = &image->facts;
    if (!facts->pid_namespace || facts->pid_namespace == recorder->pid_namespace)
        return facts->pid <= INT_MAX ? (pid_t)facts->pid : 0;
    return recorder->collector.total_images == 1 ? recorder->request->pid : 0;
}

// Two rows with one id are an exec: the earlier image ended as the later began.
static void end_predecessors(struct recorder *recorder, struct image *image)
{
    EACH_IMAGE (other, &recorder->collector) {
        if (other == image || other->facts.pid != image->facts.pid ||
            other->facts.pid_namespace != image->facts.pid_namespace)
            continue;
        bool earlier = other->facts.started < image->facts.started;
        recorder_end_image(recorder, earlier ? other : image,
                           MAX(image->facts.started, other->facts.started));
        return;
    }
}

void recorder_admit(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    uint32_t used = MIN(atomic_load(&collector->view.header->processes_used),
                        collector->view.layout.process_count);
    for (uint32_t row = 0; row < used; row++) {
        struct image *image = collector_admit(collector, row);
        if (!image)
            continue;
        host_unlink(&recorder->host);
        image->pid = local_pid(recorder, image);
        if (image->pid)
            image->pidfd = (int)syscall(SYS_pidfd_open, image->pid, 0);
        end_predecessors(recorder, image);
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
        EACH_IMAGE (image, &recorder->collector)
            if (image->pid == pid)
                image->wait_status = status;
    }
    recorder->children_left = pid == 0;
}

static bool has_gone(const struct recorder *recorder, const struct image *image)
{
    if (image->wait_status != -1)
        return true;
    // Our own child counts only once reaped, so that its status is recorded.
    if (!image->pid || image->pid == recorder->child)
        return false;
    if (image->pidfd < 0)
        return kill(image->pid, 0) != 0 && errno == ESRCH;
    struct pollfd watch = {image->pidfd, POLLIN, 0};
    return poll(&watch, 1, 0) > 0;
}

void recorder_notice_ends(struct recorder *recorder)
{
    uint64_t now = timebase_now(&recorder->timebase);
    reap_children(recorder);
    EACH_IMAGE (image, &recorder->collector)
        if (has_gone(recorder, image))
            recorder_end_image(recorder, image, MAX(now, image->facts.started));
}

// A thread that is killed cannot say what its name had become.
static void read_names(struct recorder *recorder)
{
    SCOPED(pieces_free) struct pieces pieces = {0};
    pieces_scan(&pieces, &recorder->host.view, ANY_ROW, STATE_BIT(SLOT_HELD));
    pieces_sort(&pieces);
    for (size_t i = 0; i < pieces.all.count; i++) {
        const struct piece *piece = &pieces.all.items[i];
        const struct image *image = collector_image(&recorder->collector, piece->row);
        struct arena_buffer *buffer = arena_buffer(&recorder->host.view, piece->index);
        char name[sizeof buffer->name + 1] = "";
        if (image && !buffer->ended && !piece_successor(&pieces, i) &&
            proc_read(name, sizeof name, "/proc/%d/task/%u/comm", image->pid, buffer->tid) &&
            strncmp(name, buffer->name, sizeof buffer->name) != 0 &&
            buffer->thread == piece->thread)
            memcpy(buffer->name, name, sizeof buffer->name);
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
static bool has_moved_on(struct image *image)
{
    struct mapping mapping;
    ino_t executable = proc_stat(image->pid, "exe").st_ino;
    bool changed = executable && executable != image->executable;
    image->executable = executable;
    return changed && !proc_find_mapping(image->pid, is_arena, NULL, &mapping) &&
           proc_find_mapping(image->pid, any_mapping, NULL, &mapping);
}

void recorder_census(struct recorder *recorder)
{
    EACH_IMAGE (image, &recorder->collector)
        if (image->pid && has_moved_on(image))
            recorder_end_image(recorder, image, timebase_now(&recorder->timebase));
    read_names(recorder);
}
