#include "record/control/attach.h"

#include <unistd.h>

#include "record/control/remote_sites.h"
#include "record/control/running/detours.h"
#include "record/control/sandbox.h"

// A process that was started a moment ago may not have reached its runtime yet.
enum { START_TRIES = 30, START_POLL_US = 10000 };

struct search {
    struct catalog *catalog;
    struct remote *remote;
};

// The control block is writable data of the program or of libfluoro.so. Data stays where it is when
// code is moved to huge pages, and this does not ask which file the kernel ran, which may be ld.so.
static bool holds_control(const struct mapping *mapping, const void *context)
{
    const struct search *search = context;
    const struct catalog_file *file =
        mapping->writable ? catalog_open_mapping(search->catalog, search->remote->pid, mapping)
                          : NULL;
    uint64_t offset;
    return file && binary_section(file->binary, CONTROL_SECTION, &offset) &&
           offset - mapping->offset < mapping->end - mapping->start &&
           remote_peek(search->remote, mapping->start + offset - mapping->offset);
}

bool attach_locate(const struct patcher *patcher, pid_t pid, uint64_t *control_at,
                   struct error *err)
{
    for (int i = 0; i < START_TRIES; i++, usleep(START_POLL_US)) {
        SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
        if (!remote_open(&remote, pid, err))
            return false;
        struct mapping mapping;
        if (proc_find_mapping(pid, holds_control, &(struct search){patcher->catalog, &remote},
                              &mapping)) {
            *control_at = remote.control_at;
            unsigned extras = (patcher_wants_any(patcher) ? SANDBOX_PATCHING : 0) |
                              (choice_captures(patcher->choice) ? SANDBOX_CAPTURING : 0);
            return sandbox_allows_recording(pid, extras, err);
        }
    }
    *control_at = 0;
    return true;
}

struct entering {
    const struct host *host;
    struct patcher *patcher;
    pid_t pid;
};

static bool switch_off(void *unused, struct control_object *object, uint16_t *flags)
{
    (void)unused;
    if (!object->token)
        return false;
    object->token = 0;
    for (size_t id = 0; id <= object->site_count; id++)
        flags[id] &= FUNCTION_XRAY;
    return true;
}

static bool switch_on(void *context, struct control_object *object, uint16_t *flags)
{
    const struct entering *entering = context;
    bool changed = switch_off(NULL, object, flags); // after a recorder that was killed
    // Stubs that an earlier recording left have other ids, and nothing leads to them.
    const struct patched_area *area = patcher_find(entering->patcher, entering->pid, object->code);
    if (!object->loaded || (object->stubs && !area))
        return changed;
    object->token = atomic_fetch_add(&entering->host->view.header->serial, 1) + 1;
    struct arena_object announced = {object->token, object->base, (uint32_t)object->site_count};
    struct catalog_file *file = catalog_announce(entering->patcher->catalog, entering->pid,
                                                 control_object_origin(object), "", &announced);
    const uint16_t *chosen = choice_flags(entering->patcher->choice, file);
    for (size_t id = 1; id <= object->site_count; id++)
        flags[id] |= chosen[id] & ~CHOICE_PROTECTED;
    return true;
}

bool attach_enter(const struct host *host, struct patcher *patcher, pid_t pid, uint64_t control_at,
                  struct error *err)
{
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    detours_install(patcher, pid, control_at);
    if (!remote_open(&remote, pid, err) || !remote_lock(&remote, control_at, err))
        return false;
    if (remote.control.owner == OWNER_PROGRAM)
        return error_set(err, ERR_DATA,
                         "process %d is recording itself; `fluoro snapshot %d` gives what it holds",
                         pid, pid);
    struct entering entering = {host, patcher, pid};
    if (remote_request(&remote, host->path, host->nonce, switch_on, &entering, err)) {
        atomic_fetch_or(&host->view.header->faults, remote.refused_sites ? FAULT_SLEDS : 0);
        return true;
    }
    remote_request(&remote, "", 0, switch_off, NULL, IGNORE_ERROR);
    detours_remove(pid, control_at);
    return false;
}

int attach_refusal(pid_t pid, uint64_t control_at)
{
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    return remote_open(&remote, pid, IGNORE_ERROR) && remote_peek(&remote, control_at)
               ? (int)remote.control.join_error
               : 0;
}

// Fails if another recorder, or the program itself, has begun a recording since ours.
static bool lock_if_ours(struct remote *remote, const struct host *host, pid_t pid,
                         uint64_t control_at)
{
    return remote_open(remote, pid, IGNORE_ERROR) && remote_peek(remote, control_at) &&
           remote->control.nonce == host->nonce && remote_lock(remote, control_at, IGNORE_ERROR) &&
           remote->control.owner != OWNER_PROGRAM;
}

void attach_dismiss(const struct host *host, pid_t pid, uint64_t control_at)
{
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    if (lock_if_ours(&remote, host, pid, control_at))
        remote_request(&remote, "", host->nonce, NULL, NULL, IGNORE_ERROR);
}

void attach_leave(const struct host *host, pid_t pid, uint64_t control_at)
{
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    if (lock_if_ours(&remote, host, pid, control_at))
        remote_request(&remote, "", 0, switch_off, NULL, IGNORE_ERROR);
    if (!host->config.launched)
        detours_remove(pid, control_at);
}
