#include "record/kernel/lives.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "format/control.h"

static struct life *begin(struct lives *lives, pid_t pid, uint64_t time)
{
    struct life *life = xcalloc(1, sizeof *life), *earlier = pointer_get(&lives->latest, pid);
    *life = (struct life){.pid = pid, .began = time};
    if (earlier)
        earlier->over = true;
    vector_push(&lives->all, life);
    pointer_put(&lives->latest, pid, life);
    return life;
}

struct life *lives_latest(struct lives *lives, pid_t pid)
{
    struct life *life = pointer_get(&lives->latest, pid);
    if (!life) {
        life = begin(lives, pid, 0);
        proc_read(life->name, sizeof life->name, "/proc/%d/comm", pid);
    }
    return life;
}

// A child's inherited files are accounted for with its parent.
static void take_fork(struct lives *lives, const struct kernel_record *record)
{
    struct life *parent = lives_latest(lives, (pid_t)record->parent.pid);
    if (record->pid != record->tid) {
        parent->started_thread = true;
        return;
    }
    parent->started_process = true;
    struct life *child = begin(lives, (pid_t)record->pid, record->time);
    child->parent_pid = parent->pid;
    memcpy(child->name, parent->name, sizeof child->name);
    child->program = parent->program;
    child->runtime = parent->runtime;
}

static void take_exec(struct lives *lives, const struct kernel_record *record)
{
    struct life *before = lives_latest(lives, (pid_t)record->pid);
    struct life *life = begin(lives, before->pid, record->time);
    before->replaced = record->time;
    life->unmapped = true;
    if (before->expected) {
        before->files.count = 0;
        life->program = before->program;
    }
    life->parent_pid = before->parent_pid;
    snprintf(life->name, sizeof life->name, "%s", record->name);
}

// Most mappings are of the same few libraries, so each is looked for once.
static struct catalog_file *file_behind(struct lives *lives, pid_t pid,
                                        const struct kernel_mapping *from)
{
    uint64_t key = XXH3_64bits_withSeed(from->path, strlen(from->path), from->inode);
    struct catalog_file *file = pointer_get(&lives->known_files, key);
    if (file && !file->sled_count)
        return file;
    // A file with sleds may have been rebuilt under the same inode, and is then another.
    struct mapping mapping = {.start = from->start, .end = from->end, .inode = from->inode};
    mapping_set_path(&mapping, from->path);
    file = catalog_open_mapping(lives->catalog, pid, &mapping);
    pointer_put(&lives->known_files, key, file);
    return file;
}

void life_add_file(struct life *life, struct catalog_file *file, uint64_t time)
{
    if (!life->runtime && binary_section(file->binary, CONTROL_SECTION, NULL))
        life->runtime = file;
    // Patching maps a file's code again.
    for (size_t i = life->files.count; file->sled_count && i-- > 0;)
        if (life->files.items[i].file == file)
            return;
    if (file->sled_count)
        vector_push(&life->files, (struct loaded_file){file, time});
}

// An exec maps the program first.
static void take_mapping(struct lives *lives, const struct kernel_record *record)
{
    struct life *life = lives_latest(lives, (pid_t)record->pid);
    struct catalog_file *file = file_behind(lives, life->pid, &record->mapping);
    if (life->unmapped)
        life->program = file;
    life->unmapped = false;
    if (file)
        life_add_file(life, file, record->time);
}

void lives_take(void *context, const struct kernel_record *record)
{
    struct lives *lives = context;
    if (record->kind == KERNEL_FORK) {
        take_fork(lives, record);
    } else if (record->kind == KERNEL_EXEC) {
        take_exec(lives, record);
    } else if (record->kind == KERNEL_MMAP && record->mapping.inode) {
        take_mapping(lives, record);
    } else if (record->kind == KERNEL_EXIT) {
        struct life *life = pointer_get(&lives->latest, record->pid);
        if (life && life->unmapped) {
            life->hidden = life->over = true;
        } else if (life) {
            life->last_exit = record->time;
            life->over |= record->pid == record->tid;
        }
    }
}

static void free_life(struct life *life)
{
    free(life->files.items);
    free(life->cause);
    free(life);
}

void lives_sweep(struct lives *lives)
{
    size_t kept = 0;
    for (size_t i = 0; i < lives->all.count; i++) {
        struct life *life = lives->all.items[i];
        if (!life->settled) {
            lives->all.items[kept++] = life;
            continue;
        }
        if (pointer_get(&lives->latest, life->pid) == life)
            pointer_put(&lives->latest, life->pid, NULL);
        free_life(life);
    }
    lives->all.count = kept;
}

void lives_free(struct lives *lives)
{
    for (size_t i = 0; i < lives->all.count; i++)
        free_life(lives->all.items[i]);
    free(lives->all.items);
    pointer_map_free(&lives->latest);
    pointer_map_free(&lives->known_files);
}
