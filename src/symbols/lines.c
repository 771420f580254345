// Finds where functions were declared. Each compilation unit is walked once, when a function in it
// is first asked for. Units are found by their own ranges, since clang writes no .debug_aranges.
#include <dwarf.h>
#include <stdlib.h>

#include "base/index.h"
#include "symbols/binary.h"
#include "symbols/debug_info.h"

// Code that belongs to a unit or a function.
struct range {
    uint64_t start, end;
    size_t owner;
};

struct ranges {
    VECTOR(struct range) all; // by start
};

struct unit {
    Dwarf_Die die;
    bool walked;
    VECTOR(Dwarf_Die) subprograms; // those with code
    struct ranges ranges;          // of the subprograms
};

struct line_index {
    struct debug_info info;
    VECTOR(struct unit) units;
    struct ranges ranges;     // of the units
    struct pointer_map paths; // from libdw's string for a file to its whole path
};

// Inline functions are in many units; the search finds the last range, so that is the first's.
ORDERING(by_start, struct range, COMPARE(a->start, b->start) ?: COMPARE(b->owner, a->owner));

// Returns whether the entry has code.
static bool ranges_add(struct ranges *ranges, Dwarf_Die *die, size_t owner)
{
    size_t before = ranges->all.count;
    Dwarf_Addr base, start, end;
    // The linker moves the code that it discards to address 0 or 1.
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            vector_push(&ranges->all, (struct range){start, end, owner});
    return ranges->all.count > before;
}

static const struct range *range_at(const struct ranges *ranges, uint64_t address)
{
    size_t low = COUNT_LEADING(i, ranges->all.count, ranges->all.items[i].start <= address);
    return low && address < ranges->all.items[low - 1].end ? &ranges->all.items[low - 1] : NULL;
}

static void list_units(struct line_index *index)
{
    struct unit unit = {0};
    uint8_t type;
    Dwarf_CU *cu = NULL;
    while (dwarf_get_units(index->info.dwarf, cu, &cu, NULL, &type, &unit.die, NULL) == 0) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        ranges_add(&index->ranges, &unit.die, index->units.count);
        vector_push(&index->units, unit);
    }
    vector_sort(&index->ranges.all, by_start);
}

Dwarf *binary_dwarf(struct binary *binary)
{
    if (!binary->lines) {
        binary->lines = xcalloc(1, sizeof *binary->lines);
        bool is_stripped = !has_debug_info(&binary->file);
        if (is_stripped)
            debug_file_find(binary);
        bool apart = is_stripped && binary->debug_file.elf;
        debug_info_open(&binary->lines->info, apart ? &binary->debug_file : &binary->file,
                        binary->object.path);
        if (binary->lines->info.dwarf)
            list_units(binary->lines);
    }
    return binary->lines->info.dwarf;
}

static struct unit *unit_at(struct binary *binary, uint64_t address)
{
    const struct range *range =
        binary_dwarf(binary) ? range_at(&binary->lines->ranges, address) : NULL;
    return range ? &binary->lines->units.items[range->owner] : NULL;
}

// Drops `./` and doubled slashes in place. `..` stays, since it may pass through a link.
static void tidy_path(char *path)
{
    char *out = path;
    for (const char *at = path; *at; at++) {
        bool at_component = out == path ? at == path || at[-1] == '/' : out[-1] == '/';
        if (at_component && at[0] == '.' && at[1] == '/')
            at++;
        else if (at[0] != '/' || at == path || !at_component)
            *out++ = *at;
    }
    *out = '\0';
}

static const char *whole_path(struct binary *binary, Dwarf_Die *unit, const char *file)
{
    if (!file)
        return NULL;
    const char *known = pointer_get(&binary->lines->paths, (uintptr_t)file);
    if (known)
        return known;
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
    bool join = file[0] != '/' && folder && folder[0] == '/';
    SCOPED(free_pointer) char *path = join ? xasprintf("%s/%s", folder, file) : xstrdup(file);
    tidy_path(path);
    const char *kept = pool_string(&binary->strings, path);
    pointer_put(&binary->lines->paths, (uintptr_t)file, kept);
    return kept;
}

// Not dwarf_decl_file, which in some releases refuses DWARF 5's file 0.
const char *source_file(struct binary *binary, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Half version;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        (number == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return whole_path(binary, &unit, dwarf_filesrc(files, number, NULL, NULL));
}

static bool is_named(Dwarf_Die *die, const char *symbol)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    if (!name)
        name = dwarf_diename(die);
    return name && symbol && strcmp(name, symbol) == 0;
}

static void take_subprogram(struct binary *binary, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        struct function *function = function_of(binary, map_get(&binary->ids, start));
        // Folded functions share an address: the one that gave its name gives its line.
        if (!function ||
            (function->file && !(function->alias_count && is_named(die, function->symbol))))
            continue;
        int line;
        const char *file = source_file(binary, die, DW_AT_decl_file);
        if (file && dwarf_decl_line(die, &line) == 0 && line > 0) {
            function->file = file;
            function->line = (uint32_t)line;
        }
    }
}

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
           tag == DW_TAG_class_type || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void walk_unit(struct binary *binary, struct unit *unit)
{
    unit->walked = true;
    Dwarf_Die die;
    SCOPED(vector_free) VECTOR(Dwarf_Die) parents = {0};
    vector_push(&parents, debug_info_unit(&binary->lines->info, &unit->die));
    while (parents.count) {
        int status = dwarf_child(&parents.items[--parents.count], &die);
        for (; status == 0; status = dwarf_siblingof(&die, &die)) {
            int tag = dwarf_tag(&die);
            if (tag == DW_TAG_subprogram &&
                ranges_add(&unit->ranges, &die, unit->subprograms.count)) {
                vector_push(&unit->subprograms, die);
                take_subprogram(binary, &die);
            }
            if (may_hold_functions(tag) && dwarf_haschildren(&die) > 0)
                vector_push(&parents, die);
        }
    }
    vector_sort(&unit->ranges.all, by_start);
}

bool subprogram_at(struct binary *binary, uint64_t address, Dwarf_Die *die)
{
    struct unit *unit = unit_at(binary, address);
    if (unit && !unit->walked)
        walk_unit(binary, unit);
    const struct range *range = unit ? range_at(&unit->ranges, address) : NULL;
    if (range)
        *die = unit->subprograms.items[range->owner];
    return range != NULL;
}

static struct binary_location row_at(struct binary *binary, struct unit *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line = 0, column = 0;
    if (!row || dwarf_lineno(row, &line) != 0 || dwarf_linecol(row, &column) != 0)
        return (struct binary_location){0};
    return (struct binary_location){whole_path(binary, &unit->die, dwarf_linesrc(row, NULL, NULL)),
                                    (uint32_t)line, (uint32_t)column};
}

void line_find(struct binary *binary, struct function *function)
{
    if (function->line_sought)
        return;
    function->line_sought = true;
    struct unit *unit = unit_at(binary, function->address);
    if (unit && !unit->walked)
        walk_unit(binary, unit);
    if (unit && !function->file) {
        struct binary_location location = row_at(binary, unit, function->address);
        function->file = location.file;
        function->line = location.line;
    }
}

struct binary_location line_at(struct binary *binary, uint64_t address)
{
    struct unit *unit = unit_at(binary, address);
    return unit ? row_at(binary, unit, address) : (struct binary_location){0};
}

bool has_debug_info(const struct elf_file *file)
{
    GElf_Shdr header;
    return (section_named(file, NULL, ".debug_info", &header) ||
            section_named(file, NULL, ".zdebug_info", &header)) &&
           header.sh_type != SHT_NOBITS;
}

void line_index_free(struct line_index *index)
{
    if (!index)
        return;
    debug_info_close(&index->info);
    for (size_t i = 0; i < index->units.count; i++) {
        free(index->units.items[i].subprograms.items);
        free(index->units.items[i].ranges.all.items);
    }
    free(index->units.items);
    free(index->ranges.all.items);
    pointer_map_free(&index->paths);
    free(index);
}
