// Reads XRay's map of sleds, and numbers the functions as its runtime does.
#include <stdlib.h>

#include "symbols/binary.h"

enum {
    ENTRY_SIZE = 32,
    FIELD_SIZE = 8,
    ENTRY_PADDING = 13,
    FIRST_RELATIVE_VERSION = 2,
};

// What a relocation makes an address field point at.
struct target {
    uint64_t address;
    size_t section;
    bool known;
};

struct sled_map {
    struct binary *binary;
    Elf_Scn *section;
    GElf_Shdr header;
    struct target *targets; // one for each field, once relocations have been read
};

struct relocations {
    struct map by_section; // in an object file: the section of relocations for each section
    struct symbol_table symbols;
    size_t symbols_section;
};

static bool is_relative(const struct binary *binary, uint64_t type)
{
    return type ==
           (binary->file.header.e_machine == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE);
}

static void apply(struct sled_map *map, struct relocations *relocations, Elf_Scn *section)
{
    GElf_Shdr header;
    Elf_Data *data = section && gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    if (!data)
        return;
    if (relocations->symbols_section != header.sh_link)
        relocations->symbols = symbol_table_at(&map->binary->file, header.sh_link);
    relocations->symbols_section = header.sh_link;

    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
        uint64_t offset = relocation.r_offset - map->header.sh_addr;
        if (offset >= map->header.sh_size || offset % FIELD_SIZE)
            continue;
        struct target target = {.address = (uint64_t)relocation.r_addend, .known = true};
        GElf_Sym symbol;
        if (!is_relative(map->binary, GELF_R_TYPE(relocation.r_info))) {
            if (!symbol_get(&relocations->symbols, GELF_R_SYM(relocation.r_info), &symbol,
                            &target.section))
                continue;
            target.address += symbol.st_value;
        }
        map->targets[offset / FIELD_SIZE] = target;
    }
}

static void relocate(struct sled_map *map, struct relocations *relocations)
{
    const struct elf_file *file = &map->binary->file;
    map->targets = xcalloc(map->header.sh_size / FIELD_SIZE, sizeof *map->targets);
    if (file->header.e_type == ET_REL) {
        size_t section = map_get(&relocations->by_section, elf_ndxscn(map->section));
        apply(map, relocations, section ? elf_getscn(file->elf, section) : NULL);
        return;
    }
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = section_of_type(file, section, SHT_RELA, &header));)
        if (header.sh_flags & SHF_ALLOC)
            apply(map, relocations, section);
}

static struct target resolve(const struct sled_map *map, size_t offset, uint64_t value,
                             uint8_t version)
{
    if (map->targets && map->targets[offset / FIELD_SIZE].known)
        return map->targets[offset / FIELD_SIZE];
    bool relative = version >= FIRST_RELATIVE_VERSION;
    return (struct target){.address = relative ? value + map->header.sh_addr + offset : value};
}

// An id goes up whenever the function differs from that of the entry before.
static uint32_t function_id(struct binary *binary, struct target function)
{
    uint32_t last = (uint32_t)binary->functions.count;
    uint64_t key = place_key(binary, function.section, function.address);
    if (last && key == binary->last_place)
        return last;
    binary->last_place = key;
    uint32_t canonical = (uint32_t)map_get(&binary->ids, key);
    if (!canonical)
        map_put(&binary->ids, key, canonical = last + 1);
    vector_push(&binary->functions,
                (struct function){.address = function.address, .canonical = canonical});
    return last + 1;
}

static bool read_map(struct sled_map *map, struct relocations *relocations, struct error *err)
{
    struct binary *binary = map->binary;
    if (map->header.sh_type == SHT_NOBITS)
        return error_set(err, ERR_DATA,
                         "%s holds only debug information: name the program that it belongs to",
                         binary->object.path);
    struct cursor cursor = section_bytes(map->section);
    if (cursor.failed || cursor.size != map->header.sh_size || cursor.size % ENTRY_SIZE ||
        (binary->sleds.count * ENTRY_SIZE) + cursor.size > (uint64_t)binary->file.status.st_size)
        return error_set(err, ERR_DATA, "%s has a damaged map of sleds: build it again",
                         binary->object.path);
    vector_reserve(&binary->sleds, binary->sleds.count + cursor.size / ENTRY_SIZE);
    while (cursor_left(&cursor)) {
        size_t offset = cursor.at;
        uint64_t address = cursor_u64(&cursor), function = cursor_u64(&cursor);
        struct binary_sled sled;
        sled.kind = cursor_u8(&cursor);
        sled.always_instrument = cursor_u8(&cursor);
        sled.version = cursor_u8(&cursor);
        cursor_take(&cursor, ENTRY_PADDING);
        if (!map->targets &&
            (binary->file.header.e_type == ET_REL || sled.version < FIRST_RELATIVE_VERSION))
            relocate(map, relocations);

        struct target target = resolve(map, offset + FIELD_SIZE, function, sled.version);
        sled.address = resolve(map, offset, address, sled.version).address;
        sled.function = target.address;
        sled.id = function_id(binary, target);
        vector_push(&binary->sleds, sled);
    }
    return true;
}

bool sleds_read(struct binary *binary, struct error *err)
{
    const struct elf_file *file = &binary->file;
    struct relocations relocations = {0};
    struct sled_map map = {.binary = binary};
    for (Elf_Scn *section = NULL;
         (section = section_of_type(file, section, SHT_RELA, &map.header));)
        map_put(&relocations.by_section, map.header.sh_info, elf_ndxscn(section));

    // An object file may have a map for each function.
    bool read = true;
    while (read &&
           (map.section = section_named(file, map.section, "xray_instr_map", &map.header))) {
        read = read_map(&map, &relocations, err);
        free(map.targets);
        map.targets = NULL;
    }
    map_free(&relocations.by_section);
    return read;
}
