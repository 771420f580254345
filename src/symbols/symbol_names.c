// Chooses each function's symbol, and tells local functions of one name apart.
#include <stdlib.h>
#include <xxhash.h>

#include "symbols/binary.h"
#include "symbols/names.h"

#define LINK_TIME_UNIT "<lto>"

// Of several symbols at an address, the name is that of the most public, and the same in every
// build.
static bool is_better(const char *symbol, uint8_t binding, const struct function *function)
{
    static const uint8_t ranks[16] = {[STB_GLOBAL] = 2, [STB_WEAK] = 1};
    if (ranks[binding] != ranks[function->binding])
        return ranks[binding] > ranks[function->binding];
    size_t underscores = strspn(symbol, "_"), other = strspn(function->symbol, "_");
    return underscores != other ? underscores < other : strcmp(symbol, function->symbol) < 0;
}

static void add_alias(struct binary *binary, struct function *function, const char *symbol)
{
    vector_push(&binary->aliases, (struct alias){symbol, function->canonical});
    function->alias_count++;
}

static int by_function(const void *left, const void *right)
{
    const struct alias *a = left, *b = right;
    if (a->function != b->function)
        return a->function < b->function ? -1 : 1;
    return strcmp(a->symbol, b->symbol);
}

static void group_aliases(struct binary *binary)
{
    if (binary->aliases.count)
        qsort(binary->aliases.items, binary->aliases.count, sizeof(struct alias), by_function);
    for (size_t i = binary->aliases.count; i--;)
        function_of(binary, binary->aliases.items[i].function)->first_alias = (uint32_t)i;
}

const char *symbol_unit(const char *name, const GElf_Sym *symbol, const char *file)
{
    bool is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    // Link-time optimisation renames static functions, may make them global, and loses their file.
    bool renamed = name[symbol_stable_size(name)] == '.' && !strstr(name, ".localalias");
    if (symbol_is_rust(name))
        return NULL;
    if (is_local && *file && (renamed || GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT))
        return strstr(file, ".ltrans") ? LINK_TIME_UNIT : file;
    return renamed ? LINK_TIME_UNIT : NULL;
}

static void offer(struct binary *binary, struct function *function, const char *name,
                  const GElf_Sym *symbol, const char *file)
{
    uint8_t binding = GELF_ST_BIND(symbol->st_info);
    if (function->symbol && !is_better(name, binding, function)) {
        add_alias(binary, function, name);
        return;
    }
    if (function->symbol)
        add_alias(binary, function, function->symbol);
    function->symbol = name;
    function->binding = binding;
    function->unit = symbol_unit(name, symbol, file);
}

static bool read_table(struct binary *binary, const struct elf_file *file, uint32_t type)
{
    GElf_Shdr header;
    Elf_Scn *found = section_of_type(file, NULL, type, &header);
    if (!found)
        return false;
    struct symbol_table table = symbol_table_at(file, elf_ndxscn(found));
    const char *source = "";
    GElf_Sym symbol;
    size_t section;
    for (size_t i = 0; binary->functions.count && symbol_get(&table, i, &symbol, &section); i++) {
        unsigned kind = GELF_ST_TYPE(symbol.st_info);
        struct function *function = NULL;
        if (kind == STT_FUNC && section != SHN_UNDEF)
            function = function_of(
                binary, map_get(&binary->ids, place_key(binary, section, symbol.st_value)));
        if (!function && kind != STT_FILE)
            continue;
        const char *name = elf_strptr(file->elf, table.names, symbol.st_name);
        if (!function)
            source = name ? name : "";
        else if (name && *name)
            offer(binary, function, name, &symbol, source);
    }
    return table.count > 0;
}

// Units are named by the base names of their files, which may repeat: a/util.c and b/util.c become
// `util.c` and `util.c#2` for a function that both have.
static void number_namesakes(struct binary *binary)
{
    struct map seen = {0};
    for (size_t i = 0; i < binary->functions.count; i++) {
        struct function *function = &binary->functions.items[i];
        if (!function->unit)
            continue;
        uint64_t key = XXH3_64bits_withSeed(function->symbol, symbol_stable_size(function->symbol),
                                            XXH3_64bits(function->unit, strlen(function->unit)));
        uint64_t ordinal = map_get(&seen, key) + 1;
        map_put(&seen, key, ordinal);
        if (ordinal > 1) {
            SCOPED(free_pointer)
            char *unit = xasprintf("%s#%u", function->unit, (unsigned)ordinal);
            function->unit = pool_string(&binary->strings, unit);
        }
    }
    map_free(&seen);
}

void symbols_read(struct binary *binary)
{
    binary->has_symbols = read_table(binary, &binary->file, SHT_SYMTAB) ||
                          read_table(binary, &binary->debug_file, SHT_SYMTAB);
    if (!binary->has_symbols)
        read_table(binary, &binary->file, SHT_DYNSYM);
    group_aliases(binary);
    number_namesakes(binary);
}
