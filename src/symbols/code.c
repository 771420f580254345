// The functions of symbols/code.h, but for the scopes.
#include "symbols/code.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/index.h"
#include "base/text.h"
#include "format/sled.h"
#include "symbols/binary.h"
#include "symbols/names.h"

#define RUNTIME_LIBRARY "libfluoro.so"

static const char plt[] = "(plt)";

// A stretch of code. Tables of these are sorted by `start`.
struct extent {
    uint64_t start, end;
    uint64_t function; // where its function begins
    const char *symbol, *unit;
    uint8_t binding;
};

struct extents {
    VECTOR(struct extent) all;
};

struct code_index {
    struct extents symbols, probes;
    struct cursor entries; // of .eh_frame_hdr's table
    uint64_t entries_base;
};

bool binary_address_of_offset(const struct binary *binary, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    return false;
}

// Of the symbols at one address, the name that a programmer would have written sorts last.
static int by_start(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    if (a->start != b->start || !a->symbol)
        return COMPARE(a->start, b->start);
    int order = COMPARE(!strchr(a->symbol, '@'), !strchr(b->symbol, '@'));
    order = order ? order : COMPARE(strspn(b->symbol, "_"), strspn(a->symbol, "_"));
    order = order ? order : COMPARE(a->binding != STB_LOCAL, b->binding != STB_LOCAL);
    order = order ? order : COMPARE(strlen(b->symbol), strlen(a->symbol));
    return order ? order : strcmp(b->symbol, a->symbol);
}

static const struct extent *extent_at(const struct extents *table, uint64_t address)
{
    size_t low = COUNT_LEADING(i, table->all.count, table->all.items[i].start <= address);
    return low && address < table->all.items[low - 1].end ? &table->all.items[low - 1] : NULL;
}

static bool read_symbols(struct binary *binary, const struct elf_file *file, uint32_t type)
{
    if (elf_file_changed(file))
        return false;
    const char *source = "";
    struct symbol_walk walk = symbol_walk(file, type);
    while (symbol_next(&walk)) {
        const GElf_Sym symbol = walk.symbol;
        const char *name = walk.name;
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            source = name;
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !*name || !symbol.st_size)
            continue;
        const char *version = strstr(name, "@@");
        name = version ? pool_text(&binary->strings, name, (size_t)(version - name)) : name;
        vector_push(&binary->code->symbols.all,
                    (struct extent){symbol.st_value, symbol.st_value + symbol.st_size,
                                    symbol.st_value, name, symbol_unit(name, &symbol, source),
                                    GELF_ST_BIND(symbol.st_info)});
    }
    return walk.table.count > 0;
}

static uint64_t name_key(const char *symbol, size_t size, const char *unit)
{
    return XXH3_64bits_withSeed(symbol, size, unit ? XXH3_64bits(unit, strlen(unit)) : 0);
}

// A cold part is local even if its function is not.
static void join_cold_parts(struct extents *table)
{
    SCOPED(index_free) struct index named = {0};
    struct extent *all = table->all.items;
    for (size_t i = 0; i < table->all.count; i++)
        index_put(&named, name_key(all[i].symbol, strlen(all[i].symbol), all[i].unit), i);
    for (size_t i = 0; i < table->all.count; i++) {
        const char *suffix = strstr(all[i].symbol, ".cold");
        if (!suffix)
            continue;
        size_t size = (size_t)(suffix - all[i].symbol);
        uint32_t whole = index_get(&named, name_key(all[i].symbol, size, all[i].unit));
        whole = whole == NO_INDEX ? index_get(&named, name_key(all[i].symbol, size, NULL)) : whole;
        if (whole != NO_INDEX)
            all[i].function = all[whole].start;
    }
}

static void add_sections(const struct binary *binary, const char *name, const char *symbol,
                         struct extents *table)
{
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = section_named(&binary->file, at, name, &header));)
        vector_push(&table->all, (struct extent){header.sh_addr, header.sh_addr + header.sh_size,
                                                 header.sh_addr, .symbol = symbol});
}

static void list_probes(const struct binary *binary, struct extents *probes)
{
    if (strncmp(path_base(binary->object.path), RUNTIME_LIBRARY, strlen(RUNTIME_LIBRARY)) == 0)
        vector_push(&probes->all, (struct extent){.end = UINT64_MAX});
    add_sections(binary, RUNTIME_SECTION, NULL, probes);
    // A sample on a function's first instruction mostly stands for the call that led there.
    for (size_t i = 0; i < binary->sleds.count; i++) {
        const struct binary_sled *sled = &binary->sleds.items[i];
        vector_push(&probes->all, (struct extent){.start = sled->address + 1,
                                                  .end = sled->address + sled_size(sled->kind)});
    }
    vector_sort(&probes->all, by_start);
}

// Linkers write one encoding of the table: pairs of 32-bit offsets from the section's start.
static void find_unwind_entries(const struct binary *binary, struct code_index *index)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Shdr header;
    struct cursor cursor =
        section_bytes(section_named(&binary->file, NULL, ".eh_frame_hdr", &header));
    const uint8_t *encodings = cursor_take(&cursor, sizeof usual + sizeof(uint32_t));
    if (!encodings || memcmp(encodings, usual, sizeof usual) != 0)
        return;
    index->entries = cursor_slice(&cursor, (uint64_t)cursor_u32(&cursor) * 8);
    index->entries_base = header.sh_addr;
}

static struct code_index *index_of(struct binary *binary)
{
    if (binary->code)
        return binary->code;
    struct code_index *index = binary->code = xcalloc(1, sizeof *index);
    if (!binary->functions.count && !has_debug_info(&binary->file))
        debug_file_find(binary);
    if (!read_symbols(binary, &binary->file, SHT_SYMTAB) &&
        !read_symbols(binary, &binary->debug_file, SHT_SYMTAB))
        read_symbols(binary, &binary->file, SHT_DYNSYM);
    join_cold_parts(&index->symbols);
    add_sections(binary, ".plt", plt, &index->symbols);
    add_sections(binary, ".plt.sec", plt, &index->symbols);
    add_sections(binary, ".plt.got", plt, &index->symbols);
    vector_sort(&index->symbols.all, by_start);
    list_probes(binary, &index->probes);
    find_unwind_entries(binary, index);
    return index;
}

static uint64_t entry_start(const struct code_index *index, size_t entry)
{
    struct cursor cursor = index->entries;
    cursor_take(&cursor, entry * 8);
    return index->entries_base + (uint64_t)(int32_t)cursor_u32(&cursor);
}

uint64_t binary_function_start(struct binary *binary, uint64_t address)
{
    const struct code_index *index = index_of(binary);
    const struct extent *symbol = extent_at(&index->symbols, address);
    if (symbol)
        return symbol->function;
    size_t low = COUNT_LEADING(i, index->entries.size / 8, entry_start(index, i) <= address);
    // A function that has a symbol ends where that says.
    uint64_t start = low ? entry_start(index, low - 1) : 0;
    return extent_at(&index->symbols, start) ? 0 : start;
}

bool binary_is_near_entry(const struct binary *binary, uint64_t address)
{
    enum { LONGEST_ENTRY_CODE = 128 };
    uint64_t entry = binary->file.header.e_entry;
    return entry && address - entry < LONGEST_ENTRY_CODE;
}

uint32_t binary_id_at(const struct binary *binary, uint64_t start)
{
    return (uint32_t)map_get(&binary->ids, start);
}

struct trace_function binary_function_at(struct binary *binary, uint64_t start)
{
    const struct extent *symbol = extent_at(&index_of(binary)->symbols, start);
    const char *object = path_base(binary->object.path);
    SCOPED(free_pointer)
    char *name = symbol  ? name_demangle(symbol->symbol)
                 : start ? xasprintf("%s+0x%" PRIx64, object, start)
                         : xasprintf("(%s)", object);
    struct source_scope scopes[MAX_SCOPES];
    binary_scopes_at(binary, start, scopes);
    return (struct trace_function){.name = pool_string(&binary->strings, name),
                                   .symbol = symbol ? symbol->symbol : "",
                                   .file = scopes[0].declared_file,
                                   .line = scopes[0].declared_line,
                                   .unit = symbol ? symbol->unit : NULL,
                                   .address = start};
}

bool binary_is_probe(struct binary *binary, uint64_t address)
{
    return extent_at(&index_of(binary)->probes, address) != NULL;
}

static bool read_code(const struct binary *binary, uint64_t address, uint8_t *bytes, size_t size)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->file.elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return pread(binary->file.fd, bytes, size,
                         (off_t)(address - segment.p_vaddr + segment.p_offset)) == (ssize_t)size;
    return false;
}

bool binary_is_plt(struct binary *binary, uint64_t address)
{
    const struct extent *symbol = extent_at(&index_of(binary)->symbols, address);
    return symbol && symbol->symbol == plt;
}

uint64_t binary_call_target(struct binary *binary, uint64_t return_address)
{
    uint8_t code[5] = {0};
    if (!read_code(binary, return_address - sizeof code, code, sizeof code))
        return 0;
    struct cursor cursor = cursor_make(code + 1, sizeof code - 1);
    uint32_t word = cursor_u32(&cursor);
    uint64_t target = 0;
    if (binary_machine(binary) == EM_X86_64 && code[0] == 0xe8) // call
        target = return_address + (uint64_t)(int32_t)word;
    else if (binary_machine(binary) == EM_AARCH64 && word >> 26 == 0x25) // bl
        target = return_address - 4 + (uint64_t)((int32_t)(word << 6) >> 4);
    // The end of a longer instruction may look like a call, but hardly like one of a function.
    bool is_function = binary_function_start(binary, target) == target;
    return is_function && !binary_is_plt(binary, target) ? target : 0;
}

// Where the instruction that ends at `end` leads, if its last bytes are these and a displacement.
static uint64_t target_behind(const struct binary *binary, uint64_t end, const char *opcode)
{
    uint8_t code[6];
    size_t size = strlen(opcode);
    if (!read_code(binary, end - size - 4, code, size + 4) || memcmp(code, opcode, size) != 0)
        return 0;
    struct cursor cursor = cursor_make(code + size, 4);
    return end + (uint64_t)(int32_t)cursor_u32(&cursor);
}

static bool section_holds(const struct binary *binary, const char *name, uint64_t address)
{
    GElf_Shdr header;
    return section_named(&binary->file, NULL, name, &header) &&
           address - header.sh_addr < header.sh_size;
}

uint64_t binary_call_slot(const struct binary *binary, uint64_t return_address)
{
    // A PLT entry's jump may follow an endbr64 and a prefix.
    static const uint8_t jump_ends[] = {6, 10, 11};
    uint64_t entry = target_behind(binary, return_address, "\xe8");
    uint64_t slot = target_behind(binary, return_address, "\xff\x15");
    for (size_t i = 0; entry && !slot && i < COUNT_OF(jump_ends); i++)
        slot = target_behind(binary, entry + jump_ends[i], "\xff\x25");
    bool is_in_table =
        slot && (section_holds(binary, ".got.plt", slot) || section_holds(binary, ".got", slot));
    return is_in_table ? slot : 0;
}

const char *binary_call_import(const struct binary *binary, uint64_t return_address)
{
    uint64_t slot = binary_call_slot(binary, return_address);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         slot && (section = section_of_type(&binary->file, section, SHT_RELA, &header));) {
        struct symbol_table table = symbol_table_at(&binary->file, header.sh_link);
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela relocation;
        GElf_Sym symbol;
        size_t ignored;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
            if (relocation.r_offset == slot &&
                symbol_get(&table, GELF_R_SYM(relocation.r_info), &symbol, &ignored))
                return elf_strptr(binary->file.elf, table.names, symbol.st_name);
    }
    return NULL;
}

void binary_skip_system_lines(struct binary *binary)
{
    index_of(binary);
    binary->no_lines |= binary->debug_file_is_system && !has_debug_info(&binary->file);
}

void code_index_free(struct code_index *index)
{
    if (!index)
        return;
    free(index->symbols.all.items);
    free(index->probes.all.items);
    free(index);
}
