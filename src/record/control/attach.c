#include "record/control/attach.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "record/control/remote.h"

// A process that was started a moment ago may not have reached its runtime yet.
enum { START_TRIES = 30, START_POLL_US = 10000 };

static bool starts_file(const struct mapping *mapping, const void *path)
{
    return mapping->offset == 0 && strncmp(mapping->path, path, strlen(mapping->path)) == 0 &&
           strchr(" ", ((const char *)path)[strlen(mapping->path)]);
}

static bool starts_runtime(const struct mapping *mapping, const void *unused)
{
    (void)unused;
    static const char name[] = "libfluoro.so";
    return mapping->offset == 0 && strncmp(path_base(mapping->path), name, sizeof name - 1) == 0;
}

static bool find_control(struct catalog *catalog, struct remote *remote, uint64_t *control_at)
{
    SCOPED(free_pointer) char *link = xasprintf("/proc/%d/exe", remote->pid);
    char program[PATH_MAX] = "";
    if (readlink(link, program, sizeof program - 1) < 0)
        return false;
    bool (*const places[])(const struct mapping *, const void *) = {starts_file, starts_runtime};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct mapping mapping;
        const struct catalog_file *file =
            proc_find_mapping(remote->pid, places[i], program, &mapping)
                ? catalog_open_mapping(catalog, remote->pid, &mapping)
                : NULL;
        if (file && binary_section(file->binary, CONTROL_SECTION, control_at)) {
            *control_at += mapping.start;
            return remote_peek(remote, *control_at);
        }
    }
    return false;
}

bool attach_locate(struct catalog *catalog, pid_t pid, uint64_t *control_at, struct error *err)
{
    for (int i = 0; i < START_TRIES; i++, usleep(START_POLL_US)) {
        SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
        if (!remote_open(&remote, pid, err))
            return false;
        if (find_control(catalog, &remote, control_at))
            return true;
    }
    return error_set(err, ERR_DATA,
                     "process %d has no Fluoro runtime; build its program with `fluoro cc`, or "
                     "start it under `fluoro record`",
                     pid);
}

struct entering {
    const struct host *host;
    struct catalog *catalog;
    struct choice *choice;
    pid_t pid;
};

static bool switch_off(void *unused, struct control_object *object, uint16_t *flags)
{
    (void)unused;
    if (!object->token)
        return false;
    object->token = 0;
    for (size_t id = 1; id <= object->sled_count; id++)
        flags[id] &= FUNCTION_XRAY;
    return true;
}

static bool switch_on(void *context, struct control_object *object, uint16_t *flags)
{
    const struct entering *entering = context;
    bool changed = switch_off(NULL, object, flags); // after a recorder that was killed
    if (!object->loaded)
        return changed;
    object->token = atomic_fetch_add(&entering->host->view.header->serial, 1) + 1;
    struct arena_object announced = {object->token, object->base, (uint32_t)object->sled_count};
    struct catalog_file *file =
        catalog_announce(entering->catalog, entering->pid, object->code, "", &announced);
    const uint16_t *chosen = choice_flags(entering->choice, file);
    for (size_t id = 1; id <= object->sled_count; id++)
        flags[id] |= chosen[id] & ~CHOICE_PROTECTED;
    return true;
}

static bool request(struct remote *remote, const char *path, uint64_t nonce, struct error *err)
{
    struct control *control = &remote->control;
    control->request++;
    control->owner = *path ? OWNER_RECORDER : OWNER_NONE;
    control->nonce = nonce;
    control->join_error = 0;
    control->mute_count = 0;
    snprintf(control->path, sizeof control->path, "%s", path);
    return remote_commit(remote, err);
}

bool attach_enter(const struct host *host, struct catalog *catalog, struct choice *choice,
                  pid_t pid, uint64_t control_at, struct error *err)
{
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    if (!remote_open(&remote, pid, err) || !remote_lock(&remote, control_at, err))
        return false;
    if (remote.control.owner == OWNER_PROGRAM)
        return error_set(err, ERR_DATA,
                         "process %d is recording itself; `fluoro snapshot %d` gives what it holds",
                         pid, pid);
    struct entering entering = {host, catalog, choice, pid};
    if (remote_edit_objects(&remote, switch_on, &entering, err))
        return request(&remote, host->path, host->nonce, err);
    struct error ignored;
    remote_edit_objects(&remote, switch_off, NULL, &ignored);
    return false;
}

int attach_refusal(pid_t pid, uint64_t control_at)
{
    struct error ignored;
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    return remote_open(&remote, pid, &ignored) && remote_peek(&remote, control_at)
               ? (int)remote.control.join_error
               : 0;
}

void attach_leave(const struct host *host, pid_t pid, uint64_t control_at)
{
    struct error ignored;
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    if (remote_open(&remote, pid, &ignored) && remote_peek(&remote, control_at) &&
        remote.control.nonce == host->nonce && remote_lock(&remote, control_at, &ignored) &&
        remote.control.owner == OWNER_RECORDER &&
        remote_edit_objects(&remote, switch_off, NULL, &ignored))
        request(&remote, "", 0, &ignored);
}
