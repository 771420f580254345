// What the files behind symbols/symbols.h share.
//
// libelf reads with pread here and never maps the file, since a build may truncate it at any time.
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/pool.h"
#include "symbols/functions.h"

// The build moves the code of the static runtime into this section.
#define RUNTIME_SECTION ".fluoro.text"
#define RESOLVER_SUFFIX "_resolver"

// Zero-initialised, it is closed.
struct elf_file {
    Elf *elf;
    int fd;             // -1 if descriptors were scarce, and the whole file was read at once
    struct stat status; // when it was opened
    GElf_Ehdr header;
};

struct function {
    uint64_t address;
    uint32_t canonical; // the first id with this address, whose row holds the fields below
    uint32_t first_alias, alias_count;
    const char *symbol, *name, *unit, *file;
    uint32_t line;
    uint8_t binding;
    bool line_sought;
    bool added; // it has no sleds: see symbols/functions.h
};

struct alias {
    const char *symbol;
    uint32_t function; // its id
};

struct binary {
    struct trace_object object;
    struct elf_file file, debug_file;
    struct pool strings;
    bool has_symbols;

    VECTOR(struct binary_sled) sleds;
    VECTOR(struct function) functions; // by id, less one
    VECTOR(struct alias) aliases;      // by function
    struct map ids;                    // by place_key
    uint64_t last_place;               // of the function with the highest id
    struct line_index *lines;
    struct code_index *code;
    Dwarf_CFI *cfi; // of .eh_frame
    bool cfi_sought, debug_file_sought, debug_server_asked, debug_file_is_system;
    bool no_lines; // see binary_skip_system_lines()
};

// Tells places apart. In an object file, each section has addresses of its own.
static inline uint64_t place_key(const struct binary *binary, size_t section, uint64_t address)
{
    return binary->file.header.e_type == ET_REL ? address ^ (uint64_t)section << 40 : address;
}

// NULL for an id that the binary lacks.
static inline struct function *function_of(const struct binary *binary, uint64_t id)
{
    if (id - 1 >= binary->functions.count)
        return NULL;
    return &binary->functions.items[binary->functions.items[id - 1].canonical - 1];
}

// elf_file.c
// Takes over `fd`.
bool elf_file_open(struct elf_file *file, int fd, const char *path, struct error *err);
// For a file that need not be there.
bool elf_file_try(struct elf_file *file, const char *path);
void elf_file_close(struct elf_file *file);
bool elf_file_changed(const struct elf_file *file);
// The next section after `after`, which may be NULL, with that name or type. Fills `header`.
Elf_Scn *section_named(const struct elf_file *file, Elf_Scn *after, const char *name,
                       GElf_Shdr *header);
Elf_Scn *section_of_type(const struct elf_file *file, Elf_Scn *after, uint32_t type,
                         GElf_Shdr *header);
// A failed cursor if the section is NULL or cannot be read.
struct cursor section_bytes(Elf_Scn *section);
// In hexadecimal, or empty. The caller frees it.
char *elf_build_id(const struct elf_file *file);

// A symbol table, with the table that extends its section numbers. Zero is an empty one.
struct symbol_table {
    Elf_Data *symbols, *sections;
    size_t count, names;
};
struct symbol_table symbol_table_at(const struct elf_file *file, size_t section);
bool symbol_get(const struct symbol_table *table, size_t index, GElf_Sym *symbol, size_t *section);

// functions.c: walks the symbols that a file defines in its table of that type.
struct symbol_walk {
    Elf *elf;
    struct symbol_table table;
    size_t next;
    GElf_Sym symbol;
    const char *name;
};
struct symbol_walk symbol_walk(const struct elf_file *file, uint32_t type);
bool symbol_next(struct symbol_walk *walk);

// sleds.c
bool sleds_read(struct binary *binary, struct error *err);

// debug_file.c
// Opens `binary->debug_file` if there is one to be found.
void debug_file_find(struct binary *binary);
// The same, and if the file still has no symbols, asks the servers in DEBUGINFOD_URLS.
void debug_file_fetch(struct binary *binary);
// The folder that a file is in, past any links, with no slash at its end. The caller frees it.
char *path_real_folder(const char *path);

// symbol_names.c
// Gives each function its symbol, aliases and unit.
void symbols_read(struct binary *binary, const struct ifunc_choice *choices, size_t choice_count);
// The unit of a symbol that follows the file symbol `file`; NULL if it is not local to one.
const char *symbol_unit(const char *name, const GElf_Sym *symbol, const char *file);

// scopes.c
// An attribute of an entry or of its origin, or 0.
uint64_t die_number(Dwarf_Die *die, unsigned attribute);

// code.c
void code_index_free(struct code_index *index);

// lines.c
// Fills in the function's file and line, if they can be found.
void line_find(struct binary *binary, struct function *function);
// The line table's row for an instruction.
struct binary_location line_at(struct binary *binary, uint64_t address);
// Finds the entry of the function that holds an address.
bool subprogram_at(struct binary *binary, uint64_t address, Dwarf_Die *die);
// The whole path that an entry's attribute, such as DW_AT_decl_file, names; or NULL.
const char *source_file(struct binary *binary, Dwarf_Die *die, unsigned name);
// NULL if there is no debug information.
Dwarf *binary_dwarf(struct binary *binary);
bool has_debug_info(const struct elf_file *file);
void line_index_free(struct line_index *index);
