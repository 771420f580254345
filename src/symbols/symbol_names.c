// Chooses each function's symbol, and tells local functions of one name apart.
#include <xxhash.h>

#include "symbols/binary.h"
#include "symbols/names.h"

#define LINK_TIME_UNIT "<lto>"

// Of several symbols at an address, the name is that of the most public, and the same in every
// build.
static bool is_better(const char *symbol, uint8_t binding, const struct function *function)
{
    static const uint8_t ranks[16] = {[STB_GLOBAL] = 2, [STB_WEAK] = 1};
    size_t underscores = strspn(symbol, "_"), other = strspn(function->symbol, "_");
    // A C library's public names are often weak aliases of its private ones, as `puts` is.
    if (function->added && underscores != other)
        return underscores < other;
    if (ranks[binding] != ranks[function->binding])
        return ranks[binding] > ranks[function->binding];
    if (function->added && strlen(symbol) != strlen(function->symbol))
        return strlen(symbol) < strlen(function->symbol);
    return underscores != other ? underscores < other : strcmp(symbol, function->symbol) < 0;
}

static void add_alias(struct binary *binary, struct function *function, const char *symbol)
{
    vector_push(&binary->aliases, (struct alias){symbol, function->canonical});
    function->alias_count++;
}

ORDERING(by_function, struct alias,
         COMPARE(a->function, b->function) ?: strcmp(a->symbol, b->symbol));

static void group_aliases(struct binary *binary)
{
    vector_sort(&binary->aliases, by_function);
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
                  const GElf_Sym *symbol, const char *file, bool obsolete)
{
    uint8_t binding = obsolete ? STB_LOCAL : GELF_ST_BIND(symbol->st_info);
    if (function->symbol && strcmp(name, function->symbol) == 0) {
        function->binding = binding == STB_LOCAL ? function->binding : binding;
        return;
    }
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

struct choices {
    const struct ifunc_choice *items;
    size_t count;
};

static void offer_indirect(struct binary *binary, const struct choices *choices, const char *name,
                           const GElf_Sym *symbol, bool obsolete)
{
    for (size_t i = 0; i < choices->count; i++) {
        struct function *chosen =
            choices->items[i].resolver == symbol->st_value
                ? function_of(binary, map_get(&binary->ids, choices->items[i].function))
                : NULL;
        if (chosen && chosen->added)
            offer(binary, chosen, name, symbol, "", obsolete);
    }
    struct function *resolver = function_of(binary, map_get(&binary->ids, symbol->st_value));
    SCOPED(free_pointer) char *own = xasprintf("%s" RESOLVER_SUFFIX, name);
    if (resolver && resolver->added)
        offer(binary, resolver, pool_string(&binary->strings, own), symbol, "", obsolete);
}

// Takes a version, as in `memcpy@@GLIBC_2.14`, off the name. Returns whether the symbol is kept
// only for old programs.
static bool drop_version(struct binary *binary, const char **name, Elf_Data *versions, size_t index)
{
    const uint16_t hidden = 0x8000;
    const char *sign = strchr(*name, '@');
    GElf_Versym version = 0;
    if (sign)
        *name = pool_text(&binary->strings, *name, (size_t)(sign - *name));
    return sign ? sign[1] != '@'
                : gelf_getversym(versions, (int)index, &version) && version & hidden;
}

static bool read_table(struct binary *binary, const struct elf_file *file, uint32_t type,
                       const struct choices *choices)
{
    GElf_Shdr header;
    Elf_Scn *found = section_of_type(file, NULL, type, &header);
    if (!found)
        return false;
    struct symbol_table table = symbol_table_at(file, elf_ndxscn(found));
    Elf_Data *versions =
        type == SHT_DYNSYM ? elf_getdata(section_of_type(file, NULL, SHT_GNU_versym, &header), NULL)
                           : NULL;
    const char *source = "";
    GElf_Sym symbol;
    size_t section;
    for (size_t i = 0; binary->functions.count && symbol_get(&table, i, &symbol, &section); i++) {
        unsigned kind = GELF_ST_TYPE(symbol.st_info);
        struct function *function = NULL;
        if (kind == STT_FUNC && section != SHN_UNDEF)
            function = function_of(
                binary, map_get(&binary->ids, place_key(binary, section, symbol.st_value)));
        bool indirect = kind == STT_GNU_IFUNC && section != SHN_UNDEF;
        if (!function && !indirect && kind != STT_FILE)
            continue;
        const char *name = elf_strptr(file->elf, table.names, symbol.st_name);
        if (kind == STT_FILE)
            source = name ? name : "";
        if (kind == STT_FILE || !name || !*name)
            continue;
        bool obsolete = (indirect || function->added) && drop_version(binary, &name, versions, i);
        if (indirect)
            offer_indirect(binary, choices, name, &symbol, obsolete);
        else
            offer(binary, function, name, &symbol, source, obsolete);
    }
    return table.count > 0;
}

// Units are named by the base names of their files, which may repeat: a/util.c and b/util.c become
// `util.c` and `util.c#2` for a function that both have.
static void number_namesakes(struct binary *binary)
{
    SCOPED(map_free) struct map seen = {0};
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
}

void symbols_read(struct binary *binary, const struct ifunc_choice *choices, size_t choice_count)
{
    const struct choices all = {choices, choice_count};
    binary->aliases.count = 0;
    for (size_t i = 0; i < binary->functions.count; i++) {
        binary->functions.items[i].symbol = NULL;
        binary->functions.items[i].alias_count = 0;
    }
    binary->has_symbols = read_table(binary, &binary->file, SHT_SYMTAB, &all) ||
                          read_table(binary, &binary->debug_file, SHT_SYMTAB, &all);
    if (!binary->has_symbols)
        read_table(binary, &binary->file, SHT_DYNSYM, &all);
    group_aliases(binary);
    number_namesakes(binary);
}
