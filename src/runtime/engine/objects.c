#include "runtime/engine/objects.h"

#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "format/arena.h"
#include "format/counter.h"
#include "format/notes.h"
#include "format/sled.h"
#include "runtime/engine/landing.h"
#include "runtime/engine/session.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

struct lookup {
    struct object found;
    const char *name;
    size_t seen;
};

static int look_at(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct lookup *lookup = argument;
    struct object *found = &lookup->found;
    const ElfW(Phdr) *code = NULL;
    bool holds_map = false;
    found->is_program = lookup->seen++ == 0;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        holds_map |= found->shared.map - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
        if (segment->p_flags & PF_X && (!code || segment->p_memsz > code->p_memsz))
            code = segment;
    }
    if (!holds_map || !code)
        return 0;
    lookup->name = found->is_program && !*info->dlpi_name ? "/proc/self/exe" : info->dlpi_name;
    found->bias = info->dlpi_addr;
    found->shared.code = info->dlpi_addr + code->p_vaddr;
    found->shared.code_end = found->shared.code + code->p_memsz;
    found->protection = PROT_READ | PROT_EXEC | (code->p_flags & PF_W ? PROT_WRITE : 0);
    return 1;
}

static char *absolute_path(const char *name)
{
    static char path[PATH_MAX];
    long length = 0;
    if (text_equal(name, "/proc/self/exe")) {
        length = sys(SYS_readlinkat, AT_FDCWD, name, path, sizeof path - 1);
        name = "";
    } else if (name[0] != '/' && (length = sys(SYS_getcwd, path, sizeof path - 1)) > 0) {
        path[length - 1] = '/';
    }
    path[length > 0 ? length : 0] = '\0';
    text_append(path, sizeof path, name);
    char *copy = heap_take(text_length(path) + 1);
    return copy ? memcpy(copy, path, text_length(path)) : NULL;
}

static bool same_file(const struct object *a, const struct object *b)
{
    return a->inode && a->inode == b->inode && a->device == b->device && a->size == b->size &&
           a->modified == b->modified && a->shared.sled_count == b->shared.sled_count;
}

// The row that the file had before, or a new one at the end of the list.
static struct object *row_for(const struct object *found, const char *name)
{
    _Atomic uint64_t *end = &control.objects;
    uint64_t base = 0, count = found->shared.sled_count;
    EACH_OBJECT (object) {
        if (object->shared.loaded ? object->shared.map == found->shared.map
                                  : same_file(object, found))
            return object;
        end = &object->shared.next;
        base = object->shared.base + object->shared.sled_count;
    }
    // An id for each sled is more than enough, and spares a dormant program reading its map.
    struct object *object = base + count < SPAN_FIRST_ID ? heap_take(sizeof *object) : NULL;
    uint16_t *flags = object ? heap_take((count + 1) * sizeof *flags) : NULL;
    char *path = flags ? absolute_path(name) : NULL;
    if (!path) {
        heap_give(flags, (count + 1) * sizeof *flags);
        heap_give(object, sizeof *object);
        return NULL;
    }
    *object = *found;
    object->path = path;
    object->shared.base = (uint32_t)base;
    object->shared.flags = (uintptr_t)flags;
    // Release: pairs with objects_next().
    atomic_store_explicit(end, (uintptr_t)object, memory_order_release);
    return object;
}

struct object *objects_add(const void *map, const void *map_end)
{
    struct lookup lookup = {.found.shared.map = (uintptr_t)map};
    struct object *found = &lookup.found;
    found->shared.sled_count =
        ((uintptr_t)map_end - (uintptr_t)map) / sizeof(struct sled_map_entry);
    if (!found->shared.sled_count || !dl_iterate_phdr(look_at, &lookup))
        return NULL;
    struct stat file = {0};
    if (!found->is_program)
        sys(SYS_newfstatat, AT_FDCWD, lookup.name, &file, 0);
    found->device = file.st_dev;
    found->inode = file.st_ino;
    found->size = (uint64_t)file.st_size;
    found->modified =
        (uint64_t)file.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)file.st_ctim.tv_nsec;

    HOLD_LOCK();
    sessions_notice_fork();
    HOLD_PATCHING();
    struct object *object = row_for(found, lookup.name);
    if (object && !object->shared.loaded) {
        object->bias = found->bias;
        object->shared.map = found->shared.map;
        object->shared.code = found->shared.code;
        object->shared.code_end = found->shared.code_end;
        object->shared.landing = landing_near(found->shared.code, found->shared.code_end);
        object->shared.loaded = true;
    }
    return object;
}

void objects_remove(const void *map)
{
    HOLD_LOCK();
    HOLD_PATCHING();
    EACH_OBJECT (object)
        if (object->shared.map == (uintptr_t)map)
            object->shared.loaded = false;
}

uint32_t object_patch(const struct object *object, uint32_t only)
{
    const struct control_object *shared = &object->shared;
    uintptr_t start = shared->code & -sys_page_size();
    size_t size = shared->code_end - start;
    if (!shared->landing || sys(SYS_mprotect, start, size, object->protection | PROT_WRITE) < 0)
        return FAULT_PATCHING;
    struct sled_job job = {shared, object_sleds(object).entries, object_flags(object),
                           (uint8_t *)shared->code, only};
    size_t refused = sleds_update(&job, STEP_PREPARE);
    arch_code_changed(job.code, (const uint8_t *)shared->code_end);
    sleds_update(&job, STEP_SWITCH);
    arch_code_changed(job.code, (const uint8_t *)shared->code_end);
    sys(SYS_mprotect, start, size, object->protection);
    return refused ? FAULT_SLEDS : 0;
}
