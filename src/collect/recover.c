#include "collect/recover.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "collect/dump.h"
#include "collect/read_notes.h"
#include "collect/timebase.h"

#define ARENAS SHARED_ARENA_FOLDER "/" SHARED_ARENA_PREFIX

static bool is_live_arena(const struct mapping *mapping, const void *unused)
{
    (void)unused;
    return !mapping->deleted && strncmp(mapping->path, ARENAS, sizeof ARENAS - 1) == 0;
}

// Through the process's own view, since it may be in a container; or else by its id. Should several
// dead processes have had that, the latest is meant.
static char *locate(pid_t pid, bool *mapped)
{
    struct mapping mapping;
    if ((*mapped = proc_find_mapping(pid, is_live_arena, NULL, &mapping)))
        return xasprintf("/proc/%d/root%s", pid, mapping.path);
    SCOPED(free_pointer) char *pattern = xasprintf(ARENAS "*-%d-*", pid);
    SCOPED(globfree) glob_t found = {0};
    const char *latest = NULL;
    struct stat file, best = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (lstat(found.gl_pathv[i], &file) == 0 && S_ISREG(file.st_mode) &&
            (!latest || file.st_mtime > best.st_mtime)) {
            latest = found.gl_pathv[i];
            best = file;
        }
    }
    return latest ? xstrdup(latest) : NULL;
}

static void unmap(struct arena_view *view)
{
    if (view->header)
        munmap(view->header, view->layout.size);
}

static bool map_arena(int fd, const struct stat *file, struct arena_view *view, struct dump *dump)
{
    struct arena header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || header.magic != ARENA_MAGIC ||
        header.version != ARENA_VERSION || header.layout.buffer_size < ARENA_MIN_BUFFER)
        return false;
    view->layout = arena_plan(1, header.layout.buffer_count, header.layout.buffer_size);
    void *start = view->layout.size <= (uint64_t)file->st_size
                      ? mmap(NULL, view->layout.size, PROT_READ, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    if (start == MAP_FAILED)
        return false;
    view->header = start;
    struct image_start facts = image_start_of(view, &header.config);
    return dump_start(dump, &facts);
}

// The file to which the process moves its full buffers, or -1. It has to be that very file, and the
// same user's, since we may be able to read more than the process is.
static int open_output(const struct dump *dump, const char *root, uid_t owner)
{
    struct cursor content = note_find(&dump->notes, NOTE_OUTPUT);
    if (dump->start.mode == ARENA_FLIGHT || content.failed)
        return -1;
    uint64_t device = cursor_u64(&content), inode = cursor_u64(&content);
    const char *name = note_text(&content);
    // A restart moves the earlier file aside.
    for (int aside = 0; aside < 2; aside++) {
        SCOPED(free_pointer) char *path = xasprintf("%s%s%s", root, name, aside ? ".old" : "");
        struct stat file;
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_dev == device &&
            file.st_ino == inode && file.st_uid == owner)
            return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    }
    return -1;
}

// Under an emulator, our probes cost nothing like the process's.
static bool runs_natively(const struct dump *dump)
{
    struct cursor content = note_find(&dump->notes, NOTE_RUN);
    struct utsname machine;
    return cursor_take(&content, sizeof(struct note_run)) && uname(&machine) == 0 &&
           strcmp(note_text(&content), machine.machine) == 0;
}

static void take_end(struct dump *dump, const struct arena_view *view, bool dead)
{
    uint64_t ns = monotonic_ns();
    struct counter_reading now = {ns, ns};
    if (dump->start.clock == ARENA_CLOCK_COUNTER)
        now = counter_compare(monotonic_ns);
    dump->end = image_end_of(view);
    dump->end.ticks = dead ? 0 : now.ticks;
    dump->end.monotonic_ns = dead ? 0 : now.ns;
    dump->ended = true;
    dump->killed = dead;
}

bool recover_snapshot(pid_t pid, int file, struct recovery *recovery, struct error *err)
{
    bool mapped;
    *recovery = (struct recovery){.arena = locate(pid, &mapped)};
    if (!recovery->arena)
        return true;
    struct stat status;
    SCOPED(close_fd) int fd = open(recovery->arena, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 && errno == EACCES)
        return error_set(err, ERR_IO,
                         "process %d belongs to another user; run as that user, or with sudo", pid);
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno(err, "cannot open %s", recovery->arena);
    // A child that has made no traced call still holds its parent's lock. A zombie has no memory.
    recovery->dead = !mapped && (flock(fd, LOCK_EX | LOCK_NB) == 0 || !proc_status(pid, "VmSize"));

    SCOPED(dump_free) struct dump dump = {0};
    SCOPED(unmap) struct arena_view view = {0};
    if (!map_arena(fd, &status, &view, &dump))
        return error_set(err, ERR_DATA,
                         "%s is damaged, or comes from another release's runtime; use the fluoro "
                         "that built the program",
                         recovery->arena);
    // The notes come last, so that they name all that the calls need.
    buffers_capture(&dump.calls, &view, 0, dump.start.min_ticks);
    notes_gather(&dump.notes, &view, 0);
    // After the arena: a buffer that has left it meanwhile is in the output by now.
    SCOPED(free_pointer) char *root = mapped ? xasprintf("/proc/%d/root", pid) : xstrdup("");
    SCOPED(close_fd) int output = open_output(&dump, root, status.st_uid);
    if (output >= 0 && !dump_add_file(&dump, output, "the process's output", err))
        return false;
    take_end(&dump, &view, recovery->dead);
    return dump_write(&dump, file, "the snapshot", runs_natively(&dump), err);
}

void recovery_free(struct recovery *recovery)
{
    free(recovery->arena);
}
