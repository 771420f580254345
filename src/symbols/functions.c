#include "symbols/functions.h"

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

struct symbol_walk symbol_walk(const struct elf_file *file, uint32_t type)
{
    GElf_Shdr header;
    Elf_Scn *found = section_of_type(file, NULL, type, &header);
    return found
               ? (struct symbol_walk){file->elf, .table = symbol_table_at(file, elf_ndxscn(found))}
               : (struct symbol_walk){0};
}

bool symbol_next(struct symbol_walk *walk)
{
    for (size_t section; symbol_get(&walk->table, walk->next++, &walk->symbol, &section);)
        if (section != SHN_UNDEF &&
            (walk->name = elf_strptr(walk->elf, walk->table.names, walk->symbol.st_name)))
            return true;
    return false;
}

bool binary_find_symbol(struct binary *binary,
                        bool (*accept)(void *context, const struct trace_function *), void *context)
{
    struct symbol_walk walks[] = {symbol_walk(&binary->file, SHT_DYNSYM),
                                  symbol_walk(&binary->file, SHT_SYMTAB),
                                  symbol_walk(&binary->debug_file, SHT_SYMTAB)};
    for (struct symbol_walk *walk = walks; walk < walks + COUNT_OF(walks); walk++) {
        while (symbol_next(walk)) {
            unsigned kind = GELF_ST_TYPE(walk->symbol.st_info);
            if (kind != STT_FUNC && kind != STT_GNU_IFUNC)
                continue;
            SCOPED(free_pointer) char *symbol = xstrdup(walk->name);
            *strchrnul(symbol, '@') = '\0';
            SCOPED(free_pointer) char *name = name_demangle(symbol);
            if (accept(context, &(struct trace_function){.name = name,
                                                         .symbol = symbol,
                                                         .address = walk->symbol.st_value}))
                return true;
        }
    }
    return false;
}

static bool matches(void *pattern, const struct trace_function *function)
{
    return function_matches(pattern, function, "");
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
    return binary_find_symbol(binary, matches, (void *)pattern);
}
