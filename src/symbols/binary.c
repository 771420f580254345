// The functions of symbols/symbols.h.
#include "symbols/binary.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "symbols/names.h"

static bool load(struct binary *binary, int fd, struct error *err)
{
    if (!elf_file_open(&binary->file, fd, binary->object.path, err) || !sleds_read(binary, err))
        return false;
    SCOPED(free_pointer) char *build_id = elf_build_id(&binary->file);
    binary->object.build_id = pool_string(&binary->strings, build_id);
    GElf_Shdr header;
    bool complete =
        section_of_type(&binary->file, NULL, SHT_SYMTAB, &header) && has_debug_info(&binary->file);
    if (binary->functions.count && !complete)
        debug_file_find(binary);
    symbols_read(binary, NULL, 0);
    return true;
}

struct binary *binary_open_fd(int fd, const char *path, struct error *err)
{
    struct binary *binary = xcalloc(1, sizeof *binary);
    binary->object.path = pool_string(&binary->strings, path);
    if (!load(binary, fd, err))
        binary_close(&binary);
    return binary;
}

struct binary *binary_open(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        error_errno(err, "cannot open %s", path);
        return NULL;
    }
    return binary_open_fd(fd, path, err);
}

void binary_close(struct binary **address)
{
    struct binary *binary = *address;
    if (!binary)
        return;
    line_index_free(binary->lines);
    code_index_free(binary->code);
    if (binary->cfi)
        dwarf_cfi_end(binary->cfi);
    elf_file_close(&binary->debug_file);
    elf_file_close(&binary->file);
    free(binary->sleds.items);
    free(binary->functions.items);
    free(binary->aliases.items);
    map_free(&binary->ids);
    pool_free(&binary->strings);
    free(binary);
    *address = NULL;
}

const struct trace_object *binary_object(const struct binary *binary)
{
    return &binary->object;
}

const struct binary_sled *binary_sleds(const struct binary *binary, size_t *count)
{
    *count = binary->sleds.count;
    return binary->sleds.items;
}

uint32_t binary_function_count(const struct binary *binary)
{
    return (uint32_t)binary->functions.count;
}

bool binary_has_symbols(const struct binary *binary)
{
    return binary->has_symbols;
}

uint16_t binary_machine(const struct binary *binary)
{
    return binary->file.header.e_machine;
}

const char *binary_function_name(struct binary *binary, uint32_t id)
{
    struct function *function = function_of(binary, id);
    if (function && function->name)
        return function->name;
    const char *object = path_base(binary->object.path);
    SCOPED(free_pointer) char *name = NULL;
    if (!function) {
        name = xasprintf("%s#%" PRIu32, object, id);
        return pool_string(&binary->strings, name);
    }
    name = function->symbol ? name_demangle(function->symbol)
                            : xasprintf("%s+0x%" PRIx64, object, function->address);
    bool unchanged = function->symbol && strcmp(name, function->symbol) == 0;
    function->name = unchanged ? function->symbol : pool_string(&binary->strings, name);
    return function->name;
}

uint32_t binary_function_first_id(const struct binary *binary, uint32_t id)
{
    const struct function *function = function_of(binary, id);
    return function ? function->canonical : id;
}

const char *binary_function_alias(const struct binary *binary, uint32_t id, size_t index)
{
    const struct function *function = function_of(binary, id);
    return function && index < function->alias_count
               ? binary->aliases.items[function->first_alias + index].symbol
               : NULL;
}

static struct trace_function describe(struct binary *binary, uint32_t id, bool with_line)
{
    struct trace_function row = {
        .name = binary_function_name(binary, id), .symbol = "", .xray_id = id};
    struct function *function = function_of(binary, id);
    if (!function)
        return row;
    if (with_line && !binary->no_lines)
        line_find(binary, function);
    if (function->symbol)
        row.symbol = function->symbol;
    row.file = function->file;
    row.line = function->line;
    row.unit = function->unit;
    row.address = function->address;
    row.xray_id = function->added ? 0 : id;
    return row;
}

struct trace_function binary_function(struct binary *binary, uint32_t id)
{
    return describe(binary, id, true);
}

bool binary_function_matches(struct binary *binary, uint32_t id, const char *pattern)
{
    struct trace_function row = describe(binary, id, pattern_needs_file(pattern));
    if (function_matches(pattern, &row, binary->object.path))
        return true;
    for (size_t i = 0; (row.symbol = binary_function_alias(binary, id, i)); i++) {
        SCOPED(free_pointer) char *name = name_demangle(row.symbol);
        row.name = name;
        if (function_matches(pattern, &row, binary->object.path))
            return true;
    }
    return false;
}

struct binary_location binary_function_location(struct binary *binary, uint32_t id)
{
    const struct function *function = function_of(binary, id);
    return function ? line_at(binary, function->address) : (struct binary_location){0};
}

bool binary_section(const struct binary *binary, const char *name, uint64_t *offset)
{
    GElf_Shdr header;
    if (!section_named(&binary->file, NULL, name, &header))
        return false;
    if (offset)
        *offset = header.sh_offset;
    return true;
}
