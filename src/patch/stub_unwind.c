// Writes the stubs' unwind information, in an ELF file that a debugger can read from memory.
//
// A stub is described as a frame of no size that was called from the instruction it stands for. An
// unwinder that is stopped in one therefore goes on with the function's own rules, personality and
// landing pads, exactly as if nothing had moved, and none of those has to be copied.
#include <dwarf.h>
#include <elf.h>

#include "patch/stubs.h"

enum { DWARF_RSP = 7, DWARF_RETURN_ADDRESS = 16, ENTRY_ALIGNMENT = 8, ENTRY_CODE_AT = 8 };
enum { NO_SECTION, TEXT, EH_FRAME, SYMBOLS, NAMES, SECTION_COUNT };

static const char names[] = "\0.text\0.eh_frame\0.symtab\0.strtab\0fluoro_stub";

struct writer {
    struct bytes *bytes;
    struct stubs *stubs;
    size_t common;                  // where the one CIE is
    VECTOR(struct unwind_row) rows; // as offsets from the area's start
};

static uint32_t name_at(const char *name)
{
    return (uint32_t)((const char *)memmem(names, sizeof names, name, strlen(name)) - names);
}

static void pad(struct bytes *bytes)
{
    while (bytes->size % ENTRY_ALIGNMENT)
        bytes_fixed(bytes, DW_CFA_nop, 1);
}

static void overwrite(struct bytes *bytes, size_t at, uint64_t value)
{
    uint32_t word = htole32((uint32_t)value);
    memcpy(bytes->data + at, &word, sizeof word);
}

static void end_entry(struct bytes *bytes, size_t start)
{
    pad(bytes);
    overwrite(bytes, start, bytes->size - start - 4);
}

static void put_common(struct writer *writer)
{
    static const uint8_t body[] = {1,
                                   'z',
                                   'R',
                                   0, // the version and the augmentation
                                   1,
                                   0x78, // code and data alignment: 1 and -8
                                   DWARF_RETURN_ADDRESS,
                                   1,
                                   DW_EH_PE_pcrel | DW_EH_PE_sdata4,
                                   DW_CFA_def_cfa,
                                   DWARF_RSP,
                                   0};
    writer->common = writer->bytes->size;
    bytes_fixed(writer->bytes, 0, 8);
    bytes_append(writer->bytes, body, sizeof body);
    end_entry(writer->bytes, writer->common);
}

static size_t begin_entry(struct writer *writer, uint64_t code, uint32_t size)
{
    struct bytes *bytes = writer->bytes;
    size_t start = bytes->size;
    vector_push(&writer->rows, (struct unwind_row){(int32_t)code, (int32_t)start});
    bytes_fixed(bytes, 0, 4);
    bytes_fixed(bytes, bytes->size - writer->common, 4);
    bytes_fixed(bytes, code - bytes->size, 4);
    bytes_fixed(bytes, size, 4);
    bytes_fixed(bytes, 0, 1); // no augmentation data
    return start;
}

// An unwinder looks up the byte before a return address, so that is one past the instruction.
static void put_caller(struct writer *writer, uint32_t original)
{
    static const uint8_t rule[] = {DW_CFA_val_expression, DWARF_RETURN_ADDRESS, 9, DW_OP_const8u};
    bytes_append(writer->bytes, rule, sizeof rule);
    vector_push(&writer->stubs->file_addresses, (uint32_t)writer->bytes->size);
    bytes_fixed(writer->bytes, original + 1, 8);
}

static void put_row(struct writer *writer, const struct stub_row *row, uint8_t pushed_before)
{
    if (row->pushed != pushed_before)
        bytes_fixed(writer->bytes, DW_CFA_def_cfa_offset | row->pushed << 8, 2);
    put_caller(writer, row->original);
}

static void put_functions(struct writer *writer, const struct stubs *stubs)
{
    const struct stub_row *row = stubs->rows.items, *end = row + stubs->rows.count;
    while (row < end) {
        const struct stub_row *next = row + 1;
        while (next < end && !next->starts_function)
            next++;
        uint32_t limit = next < end ? next->at : stubs->header.code.at + stubs->header.code.count;
        size_t start = begin_entry(writer, row->at, limit - row->at);
        put_row(writer, row, 0);
        for (const struct stub_row *last = row++; row < next; row++) {
            if (row->original == last->original && row->pushed == last->pushed)
                continue;
            bytes_fixed(writer->bytes, DW_CFA_advance_loc1 | (row->at - last->at) << 8, 2);
            put_row(writer, row, last->pushed);
            last = row;
        }
        end_entry(writer->bytes, start);
    }
}

ORDERING(by_address, struct stub_slot, COMPARE(a->address, b->address));

static struct stubs_span put_table(struct writer *writer)
{
    static const uint8_t encodings[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                        DW_EH_PE_datarel | DW_EH_PE_sdata4};
    struct bytes *bytes = writer->bytes;
    struct stubs_span span = {(uint32_t)bytes->size, (uint32_t)writer->rows.count};
    bytes_append(bytes, encodings, sizeof encodings);
    bytes_fixed(bytes, writer->common - bytes->size, 4);
    bytes_fixed(bytes, span.count, 4);
    for (size_t i = 0; i < span.count; i++) {
        bytes_fixed(bytes, (uint32_t)writer->rows.items[i].code - span.at, 4);
        bytes_fixed(bytes, (uint32_t)writer->rows.items[i].entry - span.at, 4);
    }
    return span;
}

static Elf64_Shdr put_section(struct bytes *bytes, size_t file, const char *name, uint32_t type,
                              const void *data, size_t size)
{
    pad(bytes);
    Elf64_Shdr header = {.sh_name = name_at(name),
                         .sh_type = type,
                         .sh_offset = bytes->size - file,
                         .sh_size = size};
    bytes_append(bytes, data, size);
    return header;
}

static void note_area_address(struct stubs *stubs, size_t at)
{
    vector_push(&stubs->area_addresses, (uint32_t)at);
}

void stubs_add_unwind_info(struct stubs *stubs)
{
    struct bytes *bytes = &stubs->bytes;
    struct stubs_header *header = &stubs->header;
    struct writer writer = {.bytes = bytes, .stubs = stubs};
    Elf64_Ehdr elf = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof elf,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = NAMES};
    pad(bytes);
    size_t file = bytes->size;
    bytes_append(bytes, &elf, sizeof elf);

    put_common(&writer);
    put_functions(&writer, stubs);
    vector_sort(&stubs->slots, by_address);
    for (size_t i = 0; i < stubs->slots.count; i++) {
        const struct stub_slot *slot = &stubs->slots.items[i];
        size_t start = begin_entry(&writer, slot->address, 1);
        vector_push(&stubs->displacements, (uint32_t)start + ENTRY_CODE_AT);
        put_caller(&writer, slot->original);
        end_entry(bytes, start);
    }
    bytes_fixed(bytes, 0, 4);

    Elf64_Shdr sections[SECTION_COUNT] = {
        [TEXT] = {name_at(".text"), SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, header->code.at,
                  .sh_size = header->code.count},
        [EH_FRAME] = {name_at(".eh_frame"), SHT_PROGBITS, SHF_ALLOC, writer.common,
                      writer.common - file, .sh_size = bytes->size - writer.common}};
    header->unwind_table = put_table(&writer);
    const Elf64_Sym symbols[] = {{0},
                                 {name_at("fluoro_stub"), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0,
                                  TEXT, sections[TEXT].sh_addr, header->code.count}};
    sections[SYMBOLS] = put_section(bytes, file, ".symtab", SHT_SYMTAB, symbols, sizeof symbols);
    note_area_address(stubs, file + sections[SYMBOLS].sh_offset + sizeof *symbols +
                                 offsetof(Elf64_Sym, st_value));
    sections[SYMBOLS].sh_link = NAMES;
    sections[SYMBOLS].sh_info = 1;
    sections[SYMBOLS].sh_entsize = sizeof *symbols;
    sections[NAMES] = put_section(bytes, file, ".strtab", SHT_STRTAB, names, sizeof names);
    pad(bytes);
    elf.e_shoff = bytes->size - file;
    for (size_t i = TEXT; i <= EH_FRAME; i++)
        note_area_address(stubs,
                          bytes->size + i * sizeof *sections + offsetof(Elf64_Shdr, sh_addr));
    bytes_append(bytes, sections, sizeof sections);
    memcpy(bytes->data + file, &elf, sizeof elf);
    header->elf = (struct stubs_span){(uint32_t)file, (uint32_t)(bytes->size - file)};
    free(writer.rows.items);
}
