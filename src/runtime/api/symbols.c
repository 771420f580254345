#include "runtime/api/symbols.h"

#include <sys/stat.h>

#include "runtime/engine/arena/notes.h"
#include "runtime/os/elf_file.h"
#include "runtime/os/heap.h"
#include "runtime/os/text.h"

enum { LONGEST_BUILD_ID = 64 };

// The content of an object's note.
struct listing {
    const struct object *object;
    struct listing *next;
    size_t size;
    char bytes[];
};

static struct listing *listings;

struct block {
    void *bytes; // followed by a NUL; NULL if it could not be read
    size_t size;
};

struct function {
    uint64_t address; // at link time
    uint32_t id;      // 0: the entry is free
};

struct sources {
    const struct object *object;
    struct block symbols, names, build_id;
    struct block functions; // a hash table
};

static void sources_free(const struct sources *sources)
{
    const struct block *blocks[] = {&sources->symbols, &sources->names, &sources->build_id,
                                    &sources->functions};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        heap_give(blocks[i]->bytes, blocks[i]->size + 1);
}

static struct block read_section(const struct elf_file *file, const Elf64_Shdr *section)
{
    size_t size = section->sh_size;
    void *bytes = size <= INT32_MAX ? heap_take(size + 1) : NULL;
    if (bytes && sys(SYS_pread64, file->fd, bytes, size, section->sh_offset) == (long)size)
        return (struct block){bytes, size};
    heap_give(bytes, size + 1);
    return (struct block){0};
}

static bool is_loaded_file(const struct elf_file *file, const struct object *object)
{
    struct stat status = {0};
    Elf64_Shdr map;
    sys(SYS_fstat, file->fd, &status);
    return (object->is_program ||
            (status.st_ino == object->inode && (uint64_t)status.st_size == object->size)) &&
           elf_file_find(file, "xray_instr_map", &map) &&
           map.sh_addr + object->bias == object->shared.table;
}

static bool read_file(struct sources *sources, const char *path)
{
    struct elf_file file;
    Elf64_Shdr section, names;
    if (!elf_file_open(&file, path))
        return false;
    bool loaded = is_loaded_file(&file, sources->object);
    if (loaded && elf_file_find(&file, ".note.gnu.build-id", &section))
        sources->build_id = read_section(&file, &section);
    if (loaded &&
        (elf_file_find(&file, ".symtab", &section) || elf_file_find(&file, ".dynsym", &section)) &&
        elf_file_section(&file, section.sh_link, &names)) {
        sources->symbols = read_section(&file, &section);
        sources->names = read_section(&file, &names);
    }
    elf_file_close(&file);
    return loaded;
}

// The entry that holds `address`, or the free one where it would go.
static struct function *function_at(const struct sources *sources, uint64_t address)
{
    struct function *table = sources->functions.bytes;
    size_t count = sources->functions.size / sizeof *table;
    size_t at = (address * UINT64_C(0x9e3779b97f4a7c15) >> 32) * count >> 32;
    while (table[at].id && table[at].address != address)
        at = at + 1 < count ? at + 1 : 0;
    return &table[at];
}

static void index_functions(struct sources *sources)
{
    const struct object *object = sources->object;
    struct sled_walk walk = object_sleds(object);
    while (sled_next(&walk))
        continue;
    size_t size = (2 * (size_t)walk.sled.id + 1) * sizeof(struct function);
    sources->functions = (struct block){heap_take(size + 1), size};
    for (walk = object_sleds(object); sources->functions.bytes && sled_next(&walk);) {
        struct function *entry = function_at(sources, walk.sled.function - object->bias);
        if (!entry->id)
            *entry = (struct function){walk.sled.function - object->bias, walk.sled.id};
    }
}

// With no `to`, these only count.
static size_t put(char *to, size_t at, const void *bytes, size_t size)
{
    if (to)
        memcpy(to + at, bytes, size);
    return at + size;
}

static size_t put_symbol(char *to, size_t at, struct note_symbol symbol, const char *name)
{
    return put(to, put(to, at, &symbol, sizeof symbol), name, text_length(name) + 1);
}

static size_t put_symbols(char *to, size_t at, const struct sources *sources)
{
    const Elf64_Sym *symbol = sources->symbols.bytes;
    const char *file = NULL; // until a symbol of its own has come
    for (size_t left = sources->symbols.size / sizeof *symbol; left--; symbol++) {
        if (symbol->st_name >= sources->names.size)
            continue;
        const char *name = (const char *)sources->names.bytes + symbol->st_name;
        file = ELF64_ST_TYPE(symbol->st_info) == STT_FILE ? name : file;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
            continue;
        uint32_t id = function_at(sources, symbol->st_value)->id;
        if (!id)
            continue;
        if (file)
            at = put_symbol(to, at, (struct note_symbol){0}, file);
        file = NULL;
        at = put_symbol(to, at,
                        (struct note_symbol){id, ELF64_ST_BIND(symbol->st_info), symbol->st_value},
                        name);
    }
    return at;
}

static size_t put_listing(char *to, const struct sources *sources)
{
    const struct object *object = sources->object;
    size_t id_at = sizeof(Elf64_Nhdr) + sizeof ELF_NOTE_GNU, size = sources->build_id.size;
    struct note_object head = {object->shared.base, (uint32_t)object->shared.site_count, 0};
    if (size > id_at && size - id_at <= LONGEST_BUILD_ID)
        head.build_id_size = (uint32_t)MIN(
            size - id_at, (size_t)((const Elf64_Nhdr *)sources->build_id.bytes)->n_descsz);
    size_t at = put(to, 0, &head, sizeof head);
    if (head.build_id_size)
        at = put(to, at, (const char *)sources->build_id.bytes + id_at, head.build_id_size);
    at = put(to, at, object->path, text_length(object->path) + 1);
    return sources->functions.bytes ? put_symbols(to, at, sources) : at;
}

static const struct listing *list(const struct object *object)
{
    SCOPED(sources_free) struct sources sources = {.object = object};
    if ((object->is_program && read_file(&sources, "/proc/self/exe")) ||
        read_file(&sources, object->path))
        index_functions(&sources);
    size_t size = put_listing(NULL, &sources);
    struct listing *listing = heap_take(sizeof *listing + size);
    if (!listing)
        return NULL;
    listing->object = object;
    listing->next = listings;
    listing->size = put_listing(listing->bytes, &sources);
    atomic_thread_fence(memory_order_release); // for a child that is forked meanwhile
    return listings = listing;
}

void symbols_publish(struct session *session, const struct object *object)
{
    const struct listing *listing = listings;
    while (listing && listing->object != object)
        listing = listing->next;
    listing = listing ? listing : list(object);
    if (listing)
        notes_add(session, NOTE_OBJECT, listing->bytes, listing->size, NULL);
}
