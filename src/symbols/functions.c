#include "symbols/functions.h"

#include <stdlib.h>

#include "base/text.h"
#include "symbols/binary.h"
#include "symbols/names.h"

void binary_add_functions(struct binary *binary, const uint64_t *addresses, size_t count,
                          const struct ifunc_choice *choices, size_t choice_count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t id = (uint32_t)binary->functions.count + 1;
        if (map_get(&binary->ids, addresses[i]))
            continue;
        map_put(&binary->ids, addresses[i], id);
        vector_push(&binary->functions,
                    (struct function){.address = addresses[i], .canonical = id, .added = true});
    }
    debug_file_fetch(binary);
    symbols_read(binary, choices, choice_count);
}

bool binary_function_has_sleds(const struct binary *binary, uint32_t id)
{
    const struct function *function = function_of(binary, id);
    return function && !function->added;
}

static bool table_has_match(const struct elf_file *file, uint32_t type, const char *pattern)
{
    GElf_Shdr header;
    Elf_Scn *found = section_of_type(file, NULL, type, &header);
    struct symbol_table table =
        found ? symbol_table_at(file, elf_ndxscn(found)) : (struct symbol_table){0};
    GElf_Sym symbol;
    size_t section;
    for (size_t i = 0; symbol_get(&table, i, &symbol, &section); i++) {
        unsigned kind = GELF_ST_TYPE(symbol.st_info);
        const char *text = elf_strptr(file->elf, table.names, symbol.st_name);
        if ((kind != STT_FUNC && kind != STT_GNU_IFUNC) || section == SHN_UNDEF || !text)
            continue;
        SCOPED(free_pointer) char *plain = xasprintf("%.*s", (int)strcspn(text, "@"), text);
        SCOPED(free_pointer) char *name = name_demangle(plain);
        if (function_matches(pattern, &(struct trace_function){.name = name, .symbol = plain}, ""))
            return true;
    }
    return false;
}

bool binary_may_match(struct binary *binary, const char *pattern)
{
    const char *path = binary->object.path;
    SCOPED(free_pointer) char *nameless = xasprintf("%s+0x0", path_base(path));
    if (function_matches(pattern, &(struct trace_function){.name = nameless}, path) ||
        strstr(pattern, "+0x") || strstr(pattern, RESOLVER_SUFFIX))
        return true;
    if (strncmp(pattern, "lib:", strlen("lib:")) == 0 && pattern[strlen("lib:")] != ':')
        return false;
    debug_file_fetch(binary);
    if (pattern_needs_file(pattern))
        return binary->has_symbols || binary->debug_file.elf;
    return table_has_match(&binary->file, SHT_DYNSYM, pattern) ||
           table_has_match(&binary->file, SHT_SYMTAB, pattern) ||
           table_has_match(&binary->debug_file, SHT_SYMTAB, pattern);
}
