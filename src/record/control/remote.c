#include "record/control/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/proc.h"
#include "collect/timebase.h"
#include "format/sled.h"

#define LEASE_NS (20 * NS_PER_SECOND)
#define LEASE_MARGIN_NS (5 * NS_PER_SECOND)
#define LOCK_PATIENCE_NS (3 * NS_PER_SECOND)
#define LARGEST_CODE (UINT64_C(1) << 31)

enum { PAGE = 4096, LOCK_POLL_US = 100, MAX_OBJECTS = 1 << 20 };

static bool explain_refusal(pid_t pid, struct error *err)
{
    char scope[16] = "0";
    proc_read(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope");
    const char *fix = "run fluoro as the process's own user, or with sudo; a set-uid or undumpable "
                      "process takes CAP_SYS_PTRACE";
    if (scope[0] == '3')
        fix = "kernel.yama.ptrace_scope is 3, which forbids it until the next boot; start the "
              "program under `fluoro record`";
    else if (scope[0] > '0' && proc_stat(pid, "mem").st_uid == geteuid())
        fix = "kernel.yama.ptrace_scope forbids it; use sudo, or `sudo sysctl "
              "kernel.yama.ptrace_scope=0`, or have the program call prctl(PR_SET_PTRACER)";
    return error_set(err, ERR_IO, "no ptrace permission for process %d: %s", pid, fix);
}

bool remote_open(struct remote *remote, pid_t pid, struct error *err)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/mem", proc_living_thread(pid));
    *remote = (struct remote){.pid = pid, .memory = open(path, O_RDWR | O_CLOEXEC)};
    if (remote->memory >= 0)
        return true;
    if (errno == EACCES || errno == EPERM)
        return explain_refusal(pid, err);
    if (errno == ESRCH && proc_status(pid, "Tgid"))
        return error_set(err, ERR_IO, "process %d has ended, or is one of the kernel's threads",
                         pid);
    if (errno == ENOENT || errno == ESRCH)
        return error_set(err, ERR_IO,
                         "there is no process %d; `pidof PROGRAM` gives a program's id", pid);
    return error_errno(err, "cannot open %s", path);
}

static bool get(const struct remote *remote, uint64_t address, void *to, size_t size)
{
    return pread(remote->memory, to, size, (off_t)address) == (ssize_t)size;
}

// Had we been stopped until the lease ran out, the address might have another use by now.
static bool put(const struct remote *remote, uint64_t address, const void *from, size_t size)
{
    errno = ETIMEDOUT;
    return monotonic_ns() + LEASE_MARGIN_NS < remote->lease &&
           pwrite(remote->memory, from, size, (off_t)address) == (ssize_t)size;
}

static bool put_word(const struct remote *remote, uint64_t address, uint64_t value)
{
    return put(remote, address, &value, sizeof value);
}

static bool lost_touch(const struct remote *remote, struct error *err)
{
    return error_errno(err, "cannot change process %d through /proc/%d/mem", remote->pid,
                       remote->pid);
}

bool remote_peek(struct remote *remote, uint64_t control_at)
{
    remote->control_at = control_at;
    return get(remote, control_at, &remote->control, sizeof remote->control) &&
           remote->control.magic == CONTROL_MAGIC && remote->control.page;
}

bool remote_lock(struct remote *remote, uint64_t control_at, struct error *err)
{
    if (!remote_peek(remote, control_at))
        return error_set(err, ERR_IO, "the runtime in process %d is not running", remote->pid);
    if (remote->control.version > CONTROL_VERSION)
        return error_set(err, ERR_DATA,
                         "process %d has a newer runtime; use the fluoro that built it",
                         remote->pid);
    uint64_t at = remote->control.page, began = monotonic_ns();
    remote->lease = began + LEASE_NS;
    if (!put_word(remote, at + offsetof(struct control_page, recorder_lease), remote->lease))
        return lost_touch(remote, err);
    atomic_thread_fence(memory_order_seq_cst);
    for (struct control_page page; get(remote, at, &page, sizeof page); usleep(LOCK_POLL_US)) {
        if (!page.runtime_patching)
            return remote_peek(remote, control_at) || lost_touch(remote, err);
        if (monotonic_ns() - began > LOCK_PATIENCE_NS)
            return error_set(err, ERR_IO,
                             "process %d is stopped while patching itself; let it continue",
                             remote->pid);
    }
    return lost_touch(remote, err);
}

// Writes back the pages of `code` that differ from `before`, and brings that up to date.
static bool put_changes(const struct remote *remote, uint64_t address, const uint8_t *code,
                        uint8_t *before, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = MIN(size - at, PAGE - (address + at) % PAGE);
        if (memcmp(code + at, before + at, length) == 0)
            continue;
        if (!put(remote, address + at, code + at, length))
            return false;
        memcpy(before + at, code + at, length);
    }
    return true;
}

static bool patch(const struct remote *remote, const struct control_object *object,
                  const uint16_t *flags)
{
    size_t size = object->code_end - object->code,
           map_size = object->sled_count * sizeof(struct sled_map_entry);
    errno = ENOEXEC;
    if (size > LARGEST_CODE || !object->landing)
        return false;
    SCOPED(free_pointer) struct sled_map_entry *map = xmalloc(map_size);
    SCOPED(free_pointer) uint8_t *code = xmalloc(size);
    if (!get(remote, object->map, map, map_size) || !get(remote, object->code, code, size))
        return false;
    SCOPED(free_pointer) uint8_t *before = memcpy(xmalloc(size), code, size);
    struct sled_job job = {.object = object, .map = map, .flags = flags, .code = code};
    sleds_update(&job, STEP_PREPARE);
    if (!put_changes(remote, object->code, code, before, size))
        return false;
    sleds_update(&job, STEP_SWITCH);
    return put_changes(remote, object->code, code, before, size);
}

bool remote_edit_objects(struct remote *remote,
                         bool (*edit)(void *context, struct control_object *object,
                                      uint16_t *flags),
                         void *context, struct error *err)
{
    struct control_object object;
    size_t seen = 0;
    for (uint64_t at = remote->control.objects; at && seen++ < MAX_OBJECTS; at = object.next) {
        if (!get(remote, at, &object, sizeof object) || object.sled_count > WORD_ID_MASK)
            return lost_touch(remote, err);
        size_t size = (object.sled_count + 1) * sizeof(uint16_t);
        SCOPED(free_pointer) uint16_t *flags = xmalloc(size);
        if (!get(remote, object.flags, flags, size))
            return lost_touch(remote, err);
        if (!edit(context, &object, flags))
            continue;
        if (!put_word(remote, at + offsetof(struct control_object, token), object.token) ||
            !put(remote, object.flags, flags, size) ||
            (object.loaded && !patch(remote, &object, flags)))
            return lost_touch(remote, err);
    }
    return true;
}

bool remote_commit(struct remote *remote, struct error *err)
{
    struct control *control = &remote->control;
    control->generation++;
    return (put(remote, remote->control_at, control, sizeof *control) &&
            put_word(remote, control->page + offsetof(struct control_page, gate),
                     control->generation)) ||
           lost_touch(remote, err);
}

void remote_close(struct remote *remote)
{
    if (remote->lease)
        put_word(remote, remote->control.page + offsetof(struct control_page, recorder_lease), 0);
    close_fd(&remote->memory);
    *remote = REMOTE_CLOSED;
}
