#include "collect/catalog.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "format/event.h"
#include "symbols/names.h"

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

struct catalog_file *catalog_add(struct catalog *catalog, const char *name, size_t id_count)
{
    struct catalog_file *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(name);
    file->sled_count = file->id_count = (uint32_t)MIN(id_count, (size_t)WORD_ID_MASK);
    file->object = TRACE_NONE;
    vector_push(&catalog->files, file);
    return file;
}

// Takes any file if `inode` is 0.
static struct catalog_file *open_inode(struct catalog *catalog, const char *path, const char *name,
                                       uint64_t inode)
{
    struct stat identity, opened;
    if (stat(path, &identity) != 0 || !S_ISREG(identity.st_mode) ||
        (inode && identity.st_ino != inode))
        return NULL;
    for (size_t i = 0; i < catalog->files.count; i++)
        if (same_file(&catalog->files.items[i]->identity, &identity))
            return catalog->files.items[i];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    // An exec or a rename can change where the path leads at any moment.
    if (fd < 0 || fstat(fd, &opened) != 0 || opened.st_ino != identity.st_ino) {
        close_fd(&fd);
        return NULL;
    }
    struct binary *binary = binary_open_fd(fd, name, IGNORE_ERROR);
    if (!binary)
        return NULL;
    size_t sled_count;
    binary_sleds(binary, &sled_count);
    struct catalog_file *file = catalog_add(catalog, name, sled_count);
    file->binary = binary;
    file->identity = opened;
    return file;
}

struct catalog_file *catalog_open(struct catalog *catalog, const char *path, const char *name)
{
    return open_inode(catalog, path, name, 0);
}

// By now the process may run another program, and the path may lead to another file. So each way
// to the file counts only if it leads to the inode that was mapped.
struct catalog_file *catalog_open_mapping(struct catalog *catalog, pid_t pid,
                                          const struct mapping *mapping)
{
    pid = proc_living_thread(pid);
    SCOPED(free_pointer) char *in_its_root = xasprintf("/proc/%d/root%s", pid, mapping->path);
    SCOPED(free_pointer) char *program = xasprintf("/proc/%d/exe", pid);
    SCOPED(free_pointer) char *mapped = proc_mapping_link(pid, mapping);
    // The kernel spells the path from our root if it can, as for a process in a chroot.
    const char *ways[] = {mapped, in_its_root, mapping->path, program};
    struct catalog_file *file = NULL;
    for (size_t i = 0; !file && i < COUNT_OF(ways); i++)
        file = open_inode(catalog, ways[i], mapping->path, mapping->inode);
    // A file that has gone with its process may have been opened in time.
    for (size_t i = 0; !file && i < catalog->files.count; i++) {
        struct catalog_file *known = catalog->files.items[i];
        if (known->binary && known->identity.st_ino == mapping->inode &&
            strcmp(known->path, mapping->path) == 0)
            file = known;
    }
    // An overlay file system may number a file in one way for stat() and in another for mappings.
    if (!file && proc_still_maps(pid, mapping))
        file = catalog_open(catalog, in_its_root, mapping->path);
    return file;
}

// By the name that the process used, for when its mappings are closed to us.
static struct catalog_file *open_by_name(struct catalog *catalog, pid_t pid, const char *name)
{
    static const char self[] = "/proc/self/";
    if (strncmp(name, self, sizeof self - 1) != 0)
        return catalog_open(catalog, name, name);
    SCOPED(free_pointer) char *path = xasprintf("/proc/%d/%s", pid, name + sizeof self - 1);
    return catalog_open(catalog, path, name);
}

struct catalog_file *catalog_locate(struct catalog *catalog, pid_t pid, uint64_t address,
                                    const char *path)
{
    struct mapping mapping;
    // The vDSO has no file, and its name has no slash.
    if (!strchr(path, '/'))
        return NULL;
    struct catalog_file *file = pid && proc_mapping_from(&catalog->mappings, pid, address, &mapping)
                                    ? catalog_open_mapping(catalog, pid, &mapping)
                                    : NULL;
    return file ? file : open_by_name(catalog, pid, path);
}

void catalog_grow(struct catalog_file *file, size_t id_count)
{
    id_count = MIN(id_count, (size_t)WORD_ID_MASK);
    if (id_count <= file->id_count)
        return;
    if (file->choices) {
        file->choices = xrealloc(file->choices, id_count + 1, sizeof *file->choices);
        memset(file->choices + file->id_count + 1, 0,
               (id_count - file->id_count) * sizeof *file->choices);
    }
    file->id_count = (uint32_t)id_count;
}

// An object has an id for each of its sleds, or if it is the file's stubs, all of the file's ids.
static bool fits(const struct catalog_file *file, const struct arena_object *object)
{
    return file && (object->id_count == file->sled_count || object->id_count == file->id_count);
}

// `mapping` is NULL if the process's mappings could not be read.
static char *explain_unread(const struct mapping *mapping, const char *path)
{
    struct error err;
    if (mapping && mapping->deleted)
        return xstrdup("it had been deleted or replaced, and only root can read it then");
    SCOPED(binary_close) struct binary *binary = binary_open(path, &err);
    return xstrdup(binary ? "the file at that path has other sleds than the one that was loaded"
                          : err.message);
}

struct catalog_file *catalog_announce(struct catalog *catalog, pid_t pid, uint64_t address,
                                      const char *path, const struct arena_object *object)
{
    struct catalog_file *file = NULL;
    struct mapping mapping;
    // Code that was moved to huge pages has no file behind it, but the data after it still has.
    bool mapped = pid && proc_mapping_from(&catalog->mappings, pid, address, &mapping);
    if (mapped)
        file = catalog_open_mapping(catalog, pid, &mapping);
    if (!fits(file, object))
        file = open_by_name(catalog, pid, path);
    if (!fits(file, object)) {
        file = catalog_add(catalog,
                           mapped && (mapping.start <= address || !*path) ? mapping.path : path,
                           object->id_count);
        file->why_unread = explain_unread(mapped ? &mapping : NULL, file->path);
    }
    file->announced = true;
    map_put(&catalog->tokens, object->token, (uintptr_t)file);
    return file;
}

uint32_t catalog_object(struct catalog_file *file, struct trace_writer *writer)
{
    if (file->object == TRACE_NONE) {
        const char *build_id =
            file->binary ? binary_object(file->binary)->build_id : file->build_id;
        struct trace_object object = {file->path, build_id ? build_id : ""};
        file->object = trace_writer_add_object(writer, &object);
    }
    return file->object;
}

uint32_t catalog_function(struct catalog_file *file, uint32_t id, struct trace_writer *writer)
{
    uint32_t number = index_get(&file->functions, id), listed = index_get(&file->listed_at, id);
    if (number != NO_INDEX)
        return number;
    SCOPED(free_pointer) char *stand_in = NULL;
    struct trace_function function;
    if (file->binary && id <= binary_function_count(file->binary)) {
        function = binary_function(file->binary, id);
    } else if (listed != NO_INDEX) {
        function = file->listed.items[listed];
        function.name = stand_in = name_demangle(function.symbol);
    } else {
        stand_in = xasprintf("%s#%" PRIu32, path_base(file->path), id);
        function = (struct trace_function){.name = stand_in, .symbol = "", .xray_id = id};
    }
    function.object = catalog_object(file, writer);
    number = trace_writer_add_function(writer, &function);
    index_put(&file->functions, id, number);
    return number;
}

void catalog_note_run(struct catalog_file *file, uint32_t id, enum evidence evidence)
{
    if (!file->binary || id > binary_function_count(file->binary))
        return;
    id = binary_function_first_id(file->binary, id);
    map_put(&file->evidence, id, map_get(&file->evidence, id) | evidence);
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->files.count; i++) {
        struct catalog_file *file = catalog->files.items[i];
        binary_close(&file->binary);
        free(file->path);
        index_free(&file->functions);
        map_free(&file->evidence);
        free(file->why_unread);
        free(file->choices);
        free(file->build_id);
        free(file->listed.items);
        index_free(&file->listed_at);
        free(file);
    }
    free(catalog->files.items);
    map_free(&catalog->tokens);
    mapping_cache_free(&catalog->mappings);
}
