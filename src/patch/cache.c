// Keeps plans in $XDG_CACHE_HOME/fluoro, or ~/.cache/fluoro, so that a file is analysed once.
//
// A plan decides what is written into a program's code, so it is used only if the user owns it, it
// is whole, and it was made from the same bytes by the same build of the tool. Anything else is
// analysed again, as is everything if the folder cannot be used.
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/bytes.h"
#include "base/output.h"
#include "patch/analysis.h"

#define SUFFIX ".plan"
#define MOST_BYTES (UINT64_C(256) << 20)

static bool is_ours(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

// NULL if there is no folder to use. The caller frees it.
static char *cache_folder(void)
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    struct stat status;
    if (base && *base != '/')
        base = NULL;
    // Under sudo, HOME may be another user's, in which nothing of root's belongs.
    if (!base && (!home || stat(home, &status) != 0 || status.st_uid != geteuid()))
        return NULL;
    SCOPED(free_pointer) char *parent = base ? xstrdup(base) : xasprintf("%s/.cache", home);
    char *folder = xasprintf("%s/fluoro", parent);
    mkdir(parent, 0700);
    mkdir(folder, 0700);
    if (stat(folder, &status) == 0 && is_ours(&status))
        return folder;
    free(folder);
    return NULL;
}

// The hash tells apart files that share a build id or have none, and builds of the analysis.
static char *cache_path(const char *folder, const struct code *code)
{
    struct stat tool = {0};
    stat("/proc/self/exe", &tool);
    uint64_t facts[] = {code_hash(code), (uint64_t)tool.st_size, (uint64_t)tool.st_mtim.tv_sec,
                        (uint64_t)tool.st_mtim.tv_nsec};
    return xasprintf("%s/%.64s-%016" PRIx64 SUFFIX, folder, code->binary->object.build_id,
                     (uint64_t)XXH3_64bits(facts, sizeof facts));
}

#define EACH_TABLE(X) X(functions) X(moves) X(detours) X(choices)

static void *take_table(struct cursor *cursor, size_t item_size, size_t *count)
{
    *count = cursor_count(cursor, item_size);
    void *items = xcalloc(*count + 1, item_size);
    const uint8_t *bytes = cursor_take(cursor, *count * item_size);
    return bytes ? memcpy(items, bytes, *count * item_size) : items;
}

bool cache_read(struct plan *plan)
{
    SCOPED(free_pointer) char *folder = cache_folder();
    SCOPED(free_pointer) char *path = folder ? cache_path(folder, plan->code) : NULL;
    SCOPED(close_fd) int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !is_ours(&status) ||
        (uint64_t)status.st_size - sizeof(uint64_t) > MOST_BYTES)
        return false;
    size_t size = (size_t)status.st_size;
    SCOPED(free_pointer) uint8_t *data = xmalloc(size);
    struct cursor cursor = cursor_make(data, size);
    if (read(fd, data, size) != (ssize_t)size ||
        cursor_u64(&cursor) != XXH3_64bits(data + sizeof(uint64_t), size - sizeof(uint64_t)))
        return false;
#define TAKE(name) \
    plan->name.items = take_table(&cursor, sizeof *plan->name.items, &plan->name.count);
    EACH_TABLE(TAKE)
#undef TAKE
    futimens(fd, NULL); // for make_room()
    return true;
}

// Removes the plans that were used longest ago, until the rest fit.
static void make_room(const char *folder)
{
    for (bool removed = true; removed;) {
        DIR *listing = opendir(folder);
        char oldest[NAME_MAX + 1] = "";
        time_t oldest_time = 0;
        uint64_t total = 0;
        for (const struct dirent *entry; listing && (entry = readdir(listing));) {
            const char *suffix = strrchr(entry->d_name, '.');
            struct stat status;
            if (!suffix || strcmp(suffix, SUFFIX) != 0 ||
                fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
                continue;
            total += (uint64_t)status.st_blocks * 512;
            if (!*oldest || status.st_mtime < oldest_time) {
                snprintf(oldest, sizeof oldest, "%s", entry->d_name);
                oldest_time = status.st_mtime;
            }
        }
        removed = total > MOST_BYTES && unlinkat(dirfd(listing), oldest, 0) == 0;
        if (listing)
            closedir(listing);
    }
}

void cache_write(const struct plan *plan)
{
    SCOPED(free_pointer) char *folder = cache_folder();
    if (!folder)
        return;
    SCOPED(bytes_free) struct bytes bytes = {0};
#define PUT(name)                           \
    bytes_varint(&bytes, plan->name.count); \
    bytes_append(&bytes, plan->name.items, plan->name.count * sizeof *plan->name.items);
    EACH_TABLE(PUT)
#undef PUT
    uint64_t hash = htole64(XXH3_64bits(bytes.data, bytes.size));
    SCOPED(free_pointer) char *path = cache_path(folder, plan->code);
    SCOPED(output_discard) struct output out = {0};
    if (!output_open(&out, path, NULL, 0, IGNORE_ERROR))
        return;
    fwrite(&hash, sizeof hash, 1, out.file);
    fwrite(bytes.data, 1, bytes.size, out.file);
    if (output_commit(&out, IGNORE_ERROR))
        make_room(folder);
}
