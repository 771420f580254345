#include "runtime/engine/objects.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "format/counter.h"
#include "format/notes.h"
#include "runtime/engine/session.h"
#include "runtime/engine/sites/landing.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

struct lookup {
    struct object found;
    const char *name;
    size_t seen;
};

static void add_segment(struct object *object, uintptr_t start, size_t size, int protection)
{
    if (object->segment_count < MAX_CODE_SEGMENTS)
        object->segments[object->segment_count++] =
            (struct code_segment){start, start + size, protection};
    // Segments come in the order of their addresses.
    object->shared.code = object->bias + object->segments[0].start;
    object->shared.code_end = object->bias + start + size;
}

static int look_at(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct lookup *lookup = argument;
    struct object *found = &lookup->found;
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum;
    bool holds_map = false;
    found->is_program = lookup->seen++ == 0;
    for (const ElfW(Phdr) *segment = first; segment < end; segment++)
        holds_map |= segment->p_type == PT_LOAD &&
                     found->shared.table - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
    if (!holds_map)
        return 0;
    lookup->name = found->is_program && !*info->dlpi_name ? "/proc/self/exe" : info->dlpi_name;
    found->bias = info->dlpi_addr;
    int protection = PROT_READ | PROT_EXEC | arch_code_protection(info);
    for (const ElfW(Phdr) *segment = first; segment < end; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            add_segment(found, segment->p_vaddr, segment->p_memsz,
                        protection | (segment->p_flags & PF_W ? PROT_WRITE : 0));
    return found->segment_count != 0;
}

#pragma weak dladdr

// dl_iterate_phdr lists only our own namespace, and so no library that dlmopen loaded.
static bool look_in_other_namespaces(struct lookup *lookup)
{
    Dl_info library;
    if (!dladdr || !dladdr((const void *)lookup->found.shared.table, &library))
        return false;
    const ElfW(Ehdr) *file = library.dli_fbase;
    struct dl_phdr_info info = {.dlpi_name = library.dli_fname,
                                .dlpi_phdr = (const void *)((const char *)file + file->e_phoff),
                                .dlpi_phnum = file->e_phnum};
    const ElfW(Phdr) *first = info.dlpi_phdr;
    while (first->p_type != PT_LOAD)
        first++;
    info.dlpi_addr = (uintptr_t)file - (first->p_vaddr - first->p_offset);
    return look_at(&info, sizeof info, lookup);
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
           a->modified == b->modified && a->shared.site_count == b->shared.site_count &&
           a->shared.source == b->shared.source;
}

// The row that the file had before, or a new one at the end of the list.
static struct object *row_for(const struct object *found, const char *name)
{
    _Atomic uint64_t *end = &control.objects;
    uint64_t base = 0, count = found->shared.site_count;
    EACH_OBJECT (object) {
        if (object->shared.loaded ? object->shared.table == found->shared.table
                                  : same_file(object, found))
            return object;
        end = &object->shared.next;
        base = object->shared.base + object->shared.site_count;
    }
    // An id for each site is more than enough, and spares a dormant program reading its map.
    size_t states_size = (count + 1) * sizeof(struct function_state);
    size_t size = states_size + (count + 1) * sizeof(uint16_t);
    struct object *object = base + count < SPAN_FIRST_ID ? heap_take(sizeof *object) : NULL;
    char *functions = object ? heap_take(size) : NULL;
    char *path = functions ? absolute_path(name) : NULL;
    if (!path) {
        heap_give(functions, size);
        heap_give(object, sizeof *object);
        return NULL;
    }
    *object = *found;
    object->path = path;
    object->shared.base = (uint32_t)base;
    object->shared.states = (uintptr_t)functions;
    object->shared.flags = (uintptr_t)functions + states_size;
    // Release: pairs with objects_next().
    atomic_store_explicit(end, (uintptr_t)object, memory_order_release);
    return object;
}

static struct object *add(struct object *found, const char *name)
{
    struct stat file = {0};
    if (!found->is_program)
        sys(SYS_newfstatat, AT_FDCWD, name, &file, 0);
    found->device = file.st_dev;
    found->inode = file.st_ino;
    found->size = (uint64_t)file.st_size;
    found->modified =
        (uint64_t)file.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)file.st_ctim.tv_nsec;

    HOLD_LOCK();
    sessions_notice_fork();
    HOLD_PATCHING();
    struct object *object = row_for(found, name);
    if (object && !object->shared.loaded) {
        object->bias = found->bias;
        memcpy(object->segments, found->segments, sizeof found->segments);
        object->shared.table = found->shared.table;
        object->shared.code = found->shared.code;
        object->shared.code_end = found->shared.code_end;
        object->shared.stubs = found->shared.stubs;
        object->shared.text = found->shared.text;
        object->shared.text_end = found->shared.text_end;
        object->shared.landing = landing_near(found->shared.code, found->shared.code_end);
        object->shared.loaded = true;
        gate_advance(); // for tracer.untraced
    }
    return object;
}

struct object *objects_add(const void *map, const void *map_end)
{
    struct lookup lookup = {.found.shared.table = (uintptr_t)map};
    struct object *found = &lookup.found;
    found->shared.site_count =
        ((uintptr_t)map_end - (uintptr_t)map) / sizeof(struct sled_map_entry);
    if (!found->shared.site_count ||
        !(dl_iterate_phdr(look_at, &lookup) || look_in_other_namespaces(&lookup)))
        return NULL;
    return add(found, lookup.name);
}

struct object *objects_add_stubs(const struct stubs_header *header, const char *path)
{
    uintptr_t start = (uintptr_t)header;
    struct object found = {.shared = {.table = start + header->sites.at,
                                      .site_count = header->sites.count,
                                      .source = SITES_FROM_ROWS,
                                      .stubs = start,
                                      .text = header->text,
                                      .text_end = header->text_end}};
    add_segment(&found, start + header->code.at, header->code.count, PROT_READ | PROT_EXEC);
    return header->sites.count ? add(&found, path) : NULL;
}

void objects_remove(const void *table)
{
    HOLD_LOCK();
    HOLD_PATCHING();
    EACH_OBJECT (object)
        if (object->shared.table == (uintptr_t)table) {
            object->shared.loaded = false;
            object->shared.turns++;
        }
}
