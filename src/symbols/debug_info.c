#include "symbols/debug_info.h"

#include <dwarf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <zstd.h>

enum {
    COMPRESSED_BY_ZSTD = 2, // ELFCOMPRESS_ZSTD, which older headers lack
    LARGEST_RATIO = 4096,   // of a section to its compressed size; real ones stay below 100
    SPARE_BYTES = 32,       // room for the path of a descriptor
};

// Gives a section other bytes, which are followed by SPARE_BYTES of zeros.
static Elf_Data *replace_bytes(struct debug_info *info, Elf_Scn *section, size_t size)
{
    Elf_Data *raw = elf_rawdata(section, NULL), *data = elf_getdata(section, NULL);
    if (!raw || !data)
        return NULL;
    vector_push(&info->buffers, xcalloc(size + SPARE_BYTES, 1));
    raw->d_buf = data->d_buf = info->buffers.items[info->buffers.count - 1];
    raw->d_size = data->d_size = size;
    return data;
}

static void decompress(struct debug_info *info, Elf_Scn *section, GElf_Shdr *header)
{
    GElf_Chdr compression;
    if (!gelf_getchdr(section, &compression))
        return;
    if (compression.ch_type != COMPRESSED_BY_ZSTD) {
        elf_compress(section, 0, 0);
        return;
    }
    struct cursor packed = section_bytes(section);
    if (!cursor_take(&packed, sizeof compression) ||
        compression.ch_size / LARGEST_RATIO > packed.size)
        return;
    Elf_Data *data = replace_bytes(info, section, compression.ch_size);
    if (!data || ZSTD_decompress(data->d_buf, data->d_size, packed.base + packed.at,
                                 cursor_left(&packed)) != data->d_size)
        return;
    header->sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    gelf_update_shdr(section, header);
}

// Each unit of the section begins with its length and its version. What compilers write as DWARF 6
// differs from DWARF 5 only in attributes that we do not read. Returns whether there was such a
// unit.
static bool lower_versions(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    struct cursor units = section_bytes(section_named(file, NULL, name, &header));
    bool found = false;
    while (cursor_left(&units)) {
        uint64_t length = cursor_u32(&units);
        struct cursor unit =
            cursor_slice(&units, length == UINT32_MAX ? cursor_u64(&units) : length);
        if (cursor_u16(&unit) == 6) {
            ((uint8_t *)unit.base)[0] = 5;
            found = true;
        }
    }
    return found;
}

// Some releases of libdw read past a table of strings whose last has no end.
static bool strings_end(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = section_named(file, NULL, name, &header);
    const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    return !data || !data->d_buf || !data->d_size || !((const char *)data->d_buf)[data->d_size - 1];
}

static void open_package(struct debug_info *info, const struct elf_file *file, const char *program)
{
    SCOPED(free_pointer) char *real = realpath(program, NULL);
    SCOPED(free_pointer) char *path = xasprintf("%s.dwp", real ? real : program);
    SCOPED(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    GElf_Shdr header;
    Elf_Scn *section = section_named(file, NULL, ".debug_str", &header);
    struct cursor strings = fd < 0 ? (struct cursor){0} : section_bytes(section);
    struct stat status;
    if (!strings.size || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    int copy = memfd_create("dwp", MFD_CLOEXEC);
    while (sendfile(copy, fd, NULL, INT32_MAX) > 0)
        continue;
    if (!elf_file_open(&info->package, copy, path, IGNORE_ERROR) ||
        !strings_end(&info->package, ".debug_str.dwo") ||
        !(info->strings = replace_bytes(info, section, strings.size)))
        return;
    memcpy(info->strings->d_buf, strings.base, strings.size);
    info->unit_index =
        section_bytes(section_named(&info->package, NULL, ".debug_cu_index", &header));
}

void debug_info_open(struct debug_info *info, const struct elf_file *file, const char *path)
{
    if (!file->elf || file->header.e_type == ET_REL || elf_file_changed(file))
        return;
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = section_of_type(file, at, SHT_PROGBITS, &header));)
        if (header.sh_flags & SHF_COMPRESSED)
            decompress(info, at, &header);
    static const char *const tables[] = {".debug_line", ".debug_addr", ".debug_rnglists",
                                         ".debug_loclists", ".debug_str_offsets"};
    if (lower_versions(file, ".debug_info"))
        for (size_t i = 0; i < COUNT_OF(tables); i++)
            lower_versions(file, tables[i]);
    open_package(info, file, path);
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (!elf_file_changed(file) && strings_end(file, ".debug_str") &&
        strings_end(file, ".debug_line_str"))
        info->dwarf = dwarf;
    else
        dwarf_end(dwarf);
}

void debug_info_close(struct debug_info *info)
{
    dwarf_end(info->dwarf);
    elf_file_close(&info->package);
    vector_free_each(&info->buffers);
    *info = (struct debug_info){0};
}

// The `n`th number of `size` bytes in a table.
static uint64_t number_at(struct cursor table, uint64_t n, size_t size)
{
    cursor_take(&table, n * size);
    return cursor_fixed(&table, size);
}

// Rewrites a section's header in our copy of the package, so that it covers one unit's share. An
// empty share hides the section.
static bool narrow_section(const struct elf_file *package, const char *name, uint64_t offset,
                           uint64_t size)
{
    GElf_Shdr header; // libelf keeps the headers as they were when it first read them
    Elf_Scn *section = name ? section_named(package, NULL, name, &header) : NULL;
    if (!section)
        return true;
    header.sh_offset += offset;
    header.sh_size = size;
    header.sh_name = size ? header.sh_name : 0;
    off_t place = (off_t)(package->header.e_shoff + elf_ndxscn(section) * sizeof header);
    return pwrite(package->fd, &header, sizeof header, place) == sizeof header;
}

// Makes our copy of the package look like the .dwo file of one unit. The index is a hash table from
// ids to rows, and then two tables, of offsets and of sizes, with a column for each section.
static bool narrow_package(const struct debug_info *info, uint64_t id)
{
    struct cursor index = info->unit_index;
    bool standard = (cursor_u32(&index) & UINT16_MAX) >= 5; // or else GNU's, for DWARF 4
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    struct cursor ids = cursor_slice(&index, slots * 8), rows = cursor_slice(&index, slots * 4);
    struct cursor kinds = cursor_slice(&index, columns * 4);
    struct cursor offsets = cursor_slice(&index, units * columns * 4);
    uint64_t row = 0;
    for (uint64_t probe = 0, slot = id; !index.failed && probe < slots;
         probe++, slot += id >> 32 | 1) {
        row = number_at(rows, slot & (slots - 1), 4);
        if (!row || number_at(ids, slot & (slots - 1), 8) == id)
            break;
    }
    const char *const names[] = {
        [DW_SECT_INFO] = ".debug_info.dwo",
        [DW_SECT_ABBREV] = ".debug_abbrev.dwo",
        [DW_SECT_LINE] = ".debug_line.dwo",
        [DW_SECT_LOCLISTS] = standard ? ".debug_loclists.dwo" : ".debug_loc.dwo",
        [DW_SECT_STR_OFFSETS] = ".debug_str_offsets.dwo",
        [DW_SECT_RNGLISTS] = standard ? ".debug_rnglists.dwo" : NULL,
    };
    bool narrowed = row && narrow_section(&info->package, ".debug_cu_index", 0, 0) &&
                    narrow_section(&info->package, ".debug_tu_index", 0, 0);
    for (uint64_t column = 0; narrowed && column < columns; column++) {
        uint64_t kind = number_at(kinds, column, 4), cell = (row - 1) * columns + column;
        narrowed = narrow_section(&info->package, kind < COUNT_OF(names) ? names[kind] : NULL,
                                  number_at(offsets, cell, 4), number_at(index, cell, 4));
    }
    return narrowed;
}

// The name of the unit's .dwo file, if it lies in our copy of the strings.
static char *split_file_name(const struct debug_info *info, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &attribute)
                                            ?: dwarf_attr(unit, DW_AT_GNU_dwo_name, &attribute));
    bool ours =
        info->strings && (uintptr_t)name - (uintptr_t)info->strings->d_buf < info->strings->d_size;
    return ours ? (char *)name : NULL;
}

// libdw opens a split unit's file by the name in its skeleton, once. For that moment, the name is
// that of the narrowed package.
Dwarf_Die debug_info_unit(struct debug_info *info, Dwarf_Die *unit)
{
    uint64_t id = 0;
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    char saved[SPARE_BYTES], *name = split_file_name(info, unit);
    bool packaged = name && narrow_package(info, id);
    if (packaged) {
        memcpy(saved, name, sizeof saved);
        snprintf(name, sizeof saved, "/proc/self/fd/%d", info->package.fd);
    }
    Dwarf_Die split = {0};
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    if (packaged)
        memcpy(name, saved, sizeof saved);
    return split.addr ? split : *unit;
}
