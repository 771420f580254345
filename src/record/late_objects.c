#include "record/late_objects.h"

#include <stdlib.h>

#include "base/units.h"
#include "format/counter.h"
#include "record/control/remote_sites.h"
#include "record/recorder.h"

struct arrival {
    uint64_t token;
    const uint16_t *chosen;
    uint32_t id_count;
};

// An object that has been unloaded meanwhile gets its flags too, for the next time.
static bool switch_on(void *context, struct control_object *object, uint16_t *flags)
{
    const struct arrival *arrival = context;
    if (object->token != arrival->token || object->site_count > arrival->id_count)
        return false;
    flags[0] = 0;
    for (size_t id = 1; id <= object->site_count; id++)
        flags[id] |= arrival->chosen[id] & ~CHOICE_PROTECTED;
    return true;
}

static bool patch(const struct recorder *recorder, const struct tracee *tracee,
                  struct arrival *arrival, struct error *err)
{
    SCOPED(remote_close) struct remote remote = REMOTE_CLOSED;
    bool done = remote_open(&remote, tracee->pid, err) &&
                remote_lock(&remote, tracee->facts.control, err) &&
                (remote.control.nonce != recorder->host.nonce ||
                 remote_edit_objects(&remote, switch_on, arrival, err));
    atomic_fetch_or(&recorder->host.view.header->faults, remote.refused_sites ? FAULT_SLEDS : 0);
    return done;
}

static struct late_file *entry_for(struct late_objects *late, const struct catalog_file *file)
{
    for (size_t i = 0; i < late->files.count; i++)
        if (late->files.items[i].file == file)
            return &late->files.items[i];
    vector_push(&late->files, (struct late_file){.file = file});
    return &late->files.items[late->files.count - 1];
}

// By now another library may lie at its address.
static struct catalog_file *find_file(struct catalog *catalog, pid_t pid,
                                      const struct arena_question *notice)
{
    struct catalog_file *file = catalog_find(catalog, notice->object.token);
    if (file)
        return file;
    struct mapping mapping;
    bool there = pid && proc_mapping_from(&catalog->mappings, pid, notice->address, &mapping) &&
                 (file = catalog_open_mapping(catalog, pid, &mapping)) &&
                 file->identity.st_ino == notice->inode;
    return catalog_announce(catalog, pid, there ? notice->address : UINT64_MAX, notice->path,
                            &notice->object);
}

void late_objects_take(struct recorder *recorder, struct tracee *tracee,
                       const struct arena_buffer *buffer)
{
    struct collector *collector = &recorder->collector;
    struct arena_question notice = *(const struct arena_question *)(buffer + 1);
    notice.path[sizeof notice.path - 1] = '\0';
    struct catalog_file *file = find_file(&collector->catalog, tracee->pid, &notice);
    tracee_place(collector, tracee, &notice.object);
    if (!notice.flag_count)
        return;
    struct arrival arrival = {notice.object.token, choice_flags(&recorder->request->choice, file),
                              file->id_count};
    struct error err;
    bool patched = patch(recorder, tracee, &arrival, &err), wanted = false;
    for (uint32_t id = 1; id <= file->id_count; id++)
        wanted |= arrival.chosen[id] & FUNCTION_RECORDED;
    // A launched process has waited meanwhile.
    if (!wanted || (patched && collector->config.launched))
        return;
    struct late_file *entry = entry_for(&recorder->late, file);
    uint64_t now = timebase_now(&recorder->timebase);
    entry->loads++;
    entry->has_stubs |= notice.object.id_count != file->sled_count;
    entry->untraced_ticks += now - MIN(buffer->started, now);
    if (!patched && !entry->failure)
        entry->failure = xstrdup(err.message);
}

void late_objects_write(struct late_objects *late, const struct collector *collector)
{
    for (size_t i = 0; i < late->files.count; i++) {
        const struct late_file *entry = &late->files.items[i];
        SCOPED(free_pointer)
        char *what =
            xasprintf("%s calls in %s", entry->failure ? "the" : "the first", entry->file->path);
        uint64_t ns =
            scale(entry->untraced_ticks, NS_PER_SECOND, collector->config.ticks_per_second);
        if (entry->failure)
            trace_writer_missing(collector->writer, what, "it could not be patched: %s",
                                 entry->failure);
        else if (entry->has_stubs)
            trace_writer_missing(collector->writer, what,
                                 "it was loaded after we attached, and --patch looks for new "
                                 "libraries once a second");
        else
            trace_writer_missing(collector->writer, what,
                                 "a process that was attached to does not wait for the recorder, "
                                 "which took %s to patch it after %s load%s",
                                 format_duration(ns).text, format_count(entry->loads).text,
                                 plural(entry->loads));
    }
    late_objects_free(late);
}

void late_objects_free(struct late_objects *late)
{
    for (size_t i = 0; i < late->files.count; i++)
        free(late->files.items[i].failure);
    free(late->files.items);
    *late = (struct late_objects){0};
}
