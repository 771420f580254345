#include "runtime/api/shared_arena.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "format/arena_image.h"
#include "runtime/os/clock.h"
#include "runtime/os/text.h"

enum {
    KEPT_PER_FAMILY = 4,
    KEPT_SECONDS = 7 * 24 * 3600,
    NOTES_ROOM = 128 << 20,
    THREAD_BUFFERS = 1 << 16, // for the small buffers that a large number of threads take
};

// The runs of one program are a family, and their forked children another: those often leave by
// exec or _exit, and must not push out the arena of a parent that crashed.
static uint64_t family_of(bool forked)
{
    static char program[256];
    static long length;
    if (length <= 0)
        length = sys(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program);
    uint32_t hash = forked;
    for (long i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)program[i];
    return hash;
}

struct leftover {
    uint64_t found_dead; // in nanoseconds since 1970; 0: the entry is free
    char name[SHARED_ARENA_PATH_SIZE];
};

// When the arena was first found dead, or 0 if it is alive or not ours. Marking it with the sticky
// bit sets its change time, which writes through a mapping do not.
static uint64_t time_found_dead(long folder, const char *name)
{
    struct stat file = {0};
    long fd = sys(SYS_openat, folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return 0;
    bool dead = sys(SYS_fstat, fd, &file) == 0 && S_ISREG(file.st_mode) &&
                file.st_uid == sys(SYS_geteuid) && sys(SYS_flock, fd, LOCK_EX | LOCK_NB) == 0;
    // An empty one may be about to get its lock.
    if (dead && file.st_size && !(file.st_mode & S_ISVTX) &&
        sys(SYS_fchmod, fd, S_ISVTX | 0600) == 0)
        sys(SYS_fstat, fd, &file);
    sys(SYS_close, fd);
    return dead ? (uint64_t)file.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)file.st_ctim.tv_nsec
                : 0;
}

static void consider(long folder, const char *name, uint64_t family, struct leftover *kept)
{
    const char *rest = text_after(name, SHARED_ARENA_PREFIX);
    struct leftover leftover = {rest ? time_found_dead(folder, name) : 0, ""};
    if (!leftover.found_dead)
        return;
    text_append(leftover.name, sizeof leftover.name, name);
    if (leftover.found_dead / NS_PER_SECOND + KEPT_SECONDS >= sys_wall_time() / NS_PER_SECOND) {
        if (text_number(&rest) != family)
            return;
        for (size_t i = 0; i < KEPT_PER_FAMILY; i++) {
            if (kept[i].found_dead < leftover.found_dead) {
                struct leftover older = kept[i];
                kept[i] = leftover;
                leftover = older;
            }
        }
    }
    if (leftover.found_dead)
        sys(SYS_unlinkat, folder, leftover.name, 0);
}

static void sweep(uint64_t family)
{
    static _Alignas(struct dirent64) char entries[4096];
    static struct leftover kept[KEPT_PER_FAMILY];
    long folder = sys(SYS_openat, AT_FDCWD, SHARED_ARENA_FOLDER, O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    memset(kept, 0, sizeof kept);
    for (long size; (size = sys(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            consider(folder, entry->d_name, family, kept);
            at += entry->d_reclen;
        }
    }
    sys(SYS_close, folder);
}

static long create(uint64_t family, char *path)
{
    uint64_t numbers[] = {family, page.pid, clock_monotonic()};
    sys(SYS_getrandom, &numbers[2], sizeof numbers[2], GRND_NONBLOCK);
    text_append(path, SHARED_ARENA_PATH_SIZE, SHARED_ARENA_FOLDER "/" SHARED_ARENA_PREFIX);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        text_append(path, SHARED_ARENA_PATH_SIZE, i ? "-" : "");
        text_append_number(path, SHARED_ARENA_PATH_SIZE, numbers[i]);
    }
    return sys(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

// Touching a page that the file system cannot back raises SIGBUS. The pool asks for each buffer
// before it does, but kernels before 5.14 cannot answer, and there all of it is reserved at once.
static bool commits_lazily(void)
{
    return sys(SYS_madvise, &page, 1, MADV_POPULATE_WRITE) == 0;
}

uint32_t shared_arena_buffers(uint64_t memory, uint32_t buffer_size)
{
    uint32_t least = (uint32_t)((memory + NOTES_ROOM) / buffer_size);
    bool roomy = commits_lazily() &&
                 arena_plan(1, least + THREAD_BUFFERS, buffer_size).size <= sys_limit(RLIMIT_FSIZE);
    return roomy ? least + THREAD_BUFFERS : least;
}

static long reserve(const struct session *session, long fd)
{
    const struct arena_layout *layout = &session->view.layout;
    if (sys_limit(RLIMIT_FSIZE) < layout->size)
        return -EFBIG;
    long error = sys(SYS_flock, fd, LOCK_SH);
    error = error ? error : sys(SYS_ftruncate, fd, layout->size);
    uint64_t size = commits_lazily() ? layout->slots_at : layout->size;
    return error ? error : sys(SYS_fallocate, fd, 0, 0, size);
}

long shared_arena_move(struct session *session, bool forked, char path[SHARED_ARENA_PATH_SIZE])
{
    uint64_t family = family_of(forked);
    sweep(family);
    path[0] = '\0';
    long fd = create(family, path), error = fd < 0 ? fd : reserve(session, fd);
    error = error ? error : -session_move(session, fd);
    if (fd >= 0)
        sys(SYS_close, fd); // the mapping keeps the lock
    if (error && fd >= 0)
        sys(SYS_unlinkat, AT_FDCWD, path, 0);
    if (error)
        path[0] = '\0';
    return error;
}
