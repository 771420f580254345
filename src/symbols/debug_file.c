// Finds a stripped file's symbols and lines where debuggers look for them.
#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "symbols/binary.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

enum { CRC_BUFFER_SIZE = 256 << 10 };

struct search {
    struct binary *binary;
    const char *link; // the debug link's file name, or NULL
    uint32_t link_crc;
    const char *folder; // of the binary
};

static bool has_crc(int fd, uint32_t expected)
{
    SCOPED(free_pointer) uint8_t *buffer = xmalloc(CRC_BUFFER_SIZE);
    uLong crc = 0;
    ssize_t size;
    for (off_t at = 0; (size = pread(fd, buffer, CRC_BUFFER_SIZE, at)) > 0; at += size)
        crc = crc32(crc, buffer, (uInt)size);
    return size == 0 && crc == expected;
}

// The debug file of another build would give wrong names.
static bool belongs(const struct search *search, const struct elf_file *candidate)
{
    const struct binary *binary = search->binary;
    if (candidate->status.st_ino == binary->file.status.st_ino &&
        candidate->status.st_dev == binary->file.status.st_dev)
        return false;
    SCOPED(free_pointer) char *build_id = elf_build_id(candidate);
    if (*build_id && *binary->object.build_id)
        return strcmp(build_id, binary->object.build_id) == 0;
    return search->link && has_crc(candidate->fd, search->link_crc);
}

// Frees `path`.
static bool try_path(const struct search *search, char *path)
{
    struct elf_file *file = &search->binary->debug_file;
    if (elf_file_try(file, path) && !belongs(search, file))
        elf_file_close(file);
    free(path);
    return file->elf != NULL;
}

static bool try_root(const struct search *search, const char *root)
{
    const char *id = search->binary->object.build_id;
    if (strlen(id) > 2 &&
        try_path(search, xasprintf("%s/.build-id/%.2s/%s.debug", root, id, id + 2)))
        return true;
    return search->link &&
           (try_path(search, xasprintf("%s/%s/%s", root, search->folder, search->link)) ||
            try_path(search, xasprintf("%s/%s", root, search->link)));
}

static void read_link(struct search *search)
{
    GElf_Shdr header;
    struct cursor cursor =
        section_bytes(section_named(&search->binary->file, NULL, ".gnu_debuglink", &header));
    if (!cursor.size)
        return;
    // The name ends with a NUL, and is padded to a multiple of four bytes.
    size_t size = strnlen((const char *)cursor.base, cursor.size);
    const char *link = (const char *)cursor_take(&cursor, (size + 4) & ~(size_t)3);
    search->link_crc = cursor_u32(&cursor);
    search->link = cursor.failed || !size ? NULL : link;
}

void debug_file_find(struct binary *binary)
{
    if (binary->debug_file_sought)
        return;
    binary->debug_file_sought = true;
    SCOPED(free_pointer) char *folder = path_real_folder(binary->object.path);
    struct search search = {.binary = binary, .folder = folder};
    read_link(&search);
    if (search.link && (try_path(&search, xasprintf("%s/%s", folder, search.link)) ||
                        try_path(&search, xasprintf("%s/.debug/%s", folder, search.link))))
        return;
    const char *extra = secure_getenv("FLUORO_DEBUG_DIRS");
    SCOPED(free_pointer) char *roots = xasprintf("%s:" SYSTEM_FOLDER, extra ? extra : "");
    char *rest = NULL;
    for (char *root = strtok_r(roots, ":", &rest); root; root = strtok_r(NULL, ":", &rest))
        if (try_root(&search, root)) {
            binary->debug_file_is_system = strcmp(root, SYSTEM_FOLDER) == 0;
            return;
        }
}

// The client library brings in thirty others, so it is loaded only when it is wanted.
void debug_file_fetch(struct binary *binary)
{
    if (!binary->has_symbols || !has_debug_info(&binary->file))
        debug_file_find(binary);
    const char *servers = secure_getenv(DEBUGINFOD_URLS_ENV_VAR), *id = binary->object.build_id;
    if (binary->has_symbols || binary->debug_file.elf || binary->debug_server_asked || !servers ||
        !*servers || !*id)
        return;
    binary->debug_server_asked = true;
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))
    debuginfod_client *client = library ? CALL(debuginfod_begin)() : NULL;
    if (!client)
        return;
    char *path = NULL;
    SCOPED(close_fd)
    int fd = CALL(debuginfod_find_debuginfo)(client, (const unsigned char *)id, 0, &path);
    CALL(debuginfod_end)(client);
#undef CALL
    if (fd >= 0)
        try_path(&(struct search){.binary = binary}, path);
}

char *path_real_folder(const char *path)
{
    char *real = realpath(path, NULL);
    if (!real)
        real = xasprintf("%s%s", *path == '/' ? "" : "./", path);
    *strrchr(real, '/') = '\0';
    return real;
}
