#include "record/kernel/spaces.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "symbols/code.h"

#define VDSO "[vdso]"

struct region {
    uint64_t start, end, offset;
    struct code_file *file;
};

struct space {
    uint32_t pid;
    long threads;
    VECTOR(struct region) regions; // by address, with no overlaps
};

static struct code_file *file_of(struct spaces *spaces, const char *path, uint64_t inode)
{
    path = inode || strcmp(path, VDSO) == 0 ? path : "";
    for (size_t i = 0; i < spaces->files.count; i++) {
        struct code_file *file = spaces->files.items[i];
        if (file->inode == inode && strcmp(file->path, path) == 0)
            return file;
    }
    struct code_file *file = xcalloc(1, sizeof *file);
    *file = (struct code_file){.path = xstrdup(path), .inode = inode};
    vector_push(&spaces->files, file);
    return file;
}

// A new mapping replaces whatever it overlaps, which is how an unloaded library goes.
static void add_mapping(struct spaces *spaces, struct space *space,
                        const struct kernel_mapping *mapping)
{
    struct region added = {mapping->start, mapping->end, mapping->offset,
                           file_of(spaces, mapping->path, mapping->inode)};
    added.file->is_program |= !space->regions.count;
    struct space old = *space;
    memset(&space->regions, 0, sizeof space->regions);
    for (size_t i = 0; i < old.regions.count && old.regions.items[i].start < added.start; i++) {
        struct region below = old.regions.items[i];
        below.end = MIN(below.end, added.start);
        vector_push(&space->regions, below);
    }
    vector_push(&space->regions, added);
    for (size_t i = 0; i < old.regions.count; i++) {
        struct region above = old.regions.items[i];
        uint64_t start = MAX(above.start, added.end);
        if (start < above.end)
            vector_push(
                &space->regions,
                (struct region){start, above.end, above.offset + start - above.start, above.file});
    }
    free(old.regions.items);
}

// A line reads START-END PERMISSIONS OFFSET DEVICE INODE PATH.
static void read_mappings(struct spaces *spaces, struct space *space)
{
    SCOPED(free_pointer) char *path = xasprintf("/proc/%" PRIu32 "/maps", space->pid);
    SCOPED(free_pointer) char *line = NULL;
    size_t capacity = 0;
    FILE *maps = fopen(path, "re");
    while (maps && getline(&line, &capacity, maps) > 0) {
        char *at;
        struct kernel_mapping mapping = {.start = strtoull(line, &at, 16)};
        mapping.end = strtoull(at + 1, &at, 16);
        if (at[3] != 'x')
            continue;
        mapping.offset = strtoull(at + 5, &at, 16);
        mapping.inode = strtoull(strchr(at + 1, ' '), &at, 10);
        at[strcspn(at, "\n")] = '\0';
        mapping.path = at + strspn(at, " ");
        add_mapping(spaces, space, &mapping);
    }
    if (maps)
        (void)fclose(maps);
}

static void forget(struct spaces *spaces, uint32_t pid)
{
    struct space *space = pointer_get(&spaces->by_pid, pid);
    if (space)
        free(space->regions.items);
    free(space);
    pointer_put(&spaces->by_pid, pid, NULL);
}

static struct space *begin(struct spaces *spaces, uint32_t pid)
{
    forget(spaces, pid);
    struct space *space = xcalloc(1, sizeof *space);
    *space = (struct space){.pid = pid, .threads = 1};
    pointer_put(&spaces->by_pid, pid, space);
    return space;
}

struct space *spaces_find(struct spaces *spaces, uint32_t pid)
{
    struct space *space = pointer_get(&spaces->by_pid, pid);
    if (space)
        return space;
    space = begin(spaces, pid);
    space->threads = proc_status((pid_t)pid, "Threads");
    read_mappings(spaces, space);
    return space;
}

void spaces_take(void *context, const struct kernel_record *record)
{
    struct spaces *spaces = context;
    struct space *space = NULL;
    if (record->kind == KERNEL_MMAP) {
        add_mapping(spaces, spaces_find(spaces, record->pid), &record->mapping);
    } else if (record->kind == KERNEL_EXEC) {
        begin(spaces, record->pid);
    } else if (record->kind == KERNEL_FORK && record->pid != record->tid) {
        spaces_find(spaces, record->pid)->threads++;
    } else if (record->kind == KERNEL_FORK) {
        const struct space *parent = spaces_find(spaces, record->parent.pid);
        space = begin(spaces, record->pid);
        for (size_t i = 0; parent != space && i < parent->regions.count; i++)
            vector_push(&space->regions, parent->regions.items[i]);
    } else if (record->kind == KERNEL_EXIT) {
        space = pointer_get(&spaces->by_pid, record->pid);
        if (space && --space->threads <= 0)
            forget(spaces, record->pid);
    } else if (record->kind == KERNEL_LOST) {
        for (size_t slot = 0; (space = pointer_next(&spaces->by_pid, &slot));)
            read_mappings(spaces, space);
    }
}

// Every process of this kernel has the same one, so ours stands in for it.
static struct catalog_file *open_vdso(struct catalog *catalog)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    SCOPED(close_fd) int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (!header || write(fd, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) < 0)
        return NULL;
    SCOPED(free_pointer) char *path = xasprintf("/proc/self/fd/%d", fd);
    return catalog_open(catalog, path, VDSO);
}

static struct catalog_file *open_file(struct catalog *catalog, const struct space *space,
                                      const struct region *region)
{
    const struct code_file *file = region->file;
    if (!file->inode)
        return *file->path ? open_vdso(catalog) : NULL;
    struct mapping mapping = {.start = region->start, .end = region->end, .inode = file->inode};
    mapping_set_path(&mapping, file->path);
    return catalog_open_mapping(catalog, (pid_t)space->pid, &mapping);
}

static struct code_point *add_point(struct spaces *spaces, struct code_file *file, uint64_t offset)
{
    struct code_point *point = xcalloc(1, sizeof *point);
    *point = (struct code_point){.file = file, .number = (uint32_t)spaces->points.count};
    struct binary *binary = file->entry ? file->entry->binary : NULL;
    if (binary && binary_address_of_offset(binary, offset, &point->address)) {
        point->function = binary_function_start(binary, point->address);
        point->rule = binary_unwind_rule(binary, point->address);
        point->is_probe = binary_is_probe(binary, point->address);
        point->is_plt = binary_is_plt(binary, point->address);
        point->has_sleds = binary_id_at(binary, point->function);
    }
    vector_push(&spaces->points, point);
    pointer_put(&file->points, offset, point);
    return point;
}

struct code_point *space_point(struct spaces *spaces, struct space *space, uint64_t address)
{
    size_t low = COUNT_LEADING(i, space->regions.count, space->regions.items[i].start <= address);
    if (!low || address >= space->regions.items[low - 1].end)
        return NULL;
    const struct region *region = &space->regions.items[low - 1];
    struct code_file *file = region->file;
    if (unlikely(!file->sought))
        file->entry = open_file(spaces->catalog, space, region);
    file->sought = true;
    // With no file to look into, one address is as good as another.
    uint64_t offset = file->entry ? address - region->start + region->offset : 0;
    struct code_point *point = pointer_get(&file->points, offset);
    return likely(point) ? point : add_point(spaces, file, offset);
}

void spaces_free(struct spaces *spaces)
{
    struct space *space;
    for (size_t slot = 0; (space = pointer_next(&spaces->by_pid, &slot)); free(space))
        free(space->regions.items);
    for (size_t i = 0; i < spaces->points.count; i++) {
        free(spaces->points.items[i]->rule);
        free(spaces->points.items[i]);
    }
    for (size_t i = 0; i < spaces->files.count; i++) {
        pointer_map_free(&spaces->files.items[i]->points);
        free(spaces->files.items[i]->path);
        free(spaces->files.items[i]);
    }
    pointer_map_free(&spaces->by_pid);
    free(spaces->points.items);
    free(spaces->files.items);
}
