// Opens a file's DWARF with libdw, and first brings into a form that libdw reads what some or all
// of its releases do not: sections compressed with zstd, units of DWARF 6, and split units that
// were gathered into a package, PROGRAM.dwp. Only copies in memory are changed.
#pragma once

#include "symbols/binary.h"

// Zero-initialised, it is closed.
struct debug_info {
    Dwarf *dwarf;             // NULL: the file has none that can be read
    VECTOR(void *) buffers;   // the sections that we replaced
    Elf_Data *strings;        // .debug_str, with spare bytes after its end
    struct elf_file package;  // a copy in memory
    struct cursor unit_index; // its .debug_cu_index
};

// `path` is that of the program, beside which its package lies. All debug sections are read here,
// so later changes to the file do not matter.
void debug_info_open(struct debug_info *info, const struct elf_file *file, const char *path);
void debug_info_close(struct debug_info *info);
// The entry that holds a unit's functions: that of its split unit, if it has one that can be found.
Dwarf_Die debug_info_unit(struct debug_info *info, Dwarf_Die *unit);
