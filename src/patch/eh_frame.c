// Reads the unwind information: which code makes a function, where exceptions land, and how deep
// the stack is. libdw splits .eh_frame into entries and runs their programs, but does not give out
// the addresses in them, so those are decoded here.
#include <dwarf.h>
#include <stdlib.h>

#include "patch/analysis.h"

enum { DWARF_RSP = 7, DWARF_RETURN_ADDRESS = 16, FORMAT_MASK = 0x0f, BASE_MASK = 0x70 };

// Bytes, with the address of their first.
struct reader {
    struct cursor cursor;
    uint64_t address;
};

static uint64_t read_signed_varint(struct cursor *cursor)
{
    size_t start = cursor->at;
    uint64_t value = cursor_varint(cursor);
    size_t bits = (cursor->at - start) * 7;
    return bits && bits < 64 && value >> (bits - 1) ? value | ~UINT64_C(0) << bits : value;
}

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_uleb128:
        return cursor_varint(cursor);
    case DW_EH_PE_sleb128:
        return read_signed_varint(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static uint64_t read_address(struct reader *reader, uint8_t encoding)
{
    uint64_t here = reader->address + reader->cursor.at;
    uint64_t value = read_number(&reader->cursor, encoding);
    if ((encoding & BASE_MASK) > DW_EH_PE_pcrel || encoding & DW_EH_PE_indirect)
        cursor_fail(&reader->cursor);
    return value && encoding & DW_EH_PE_pcrel ? here + value : value;
}

// How the entries that share a CIE encode their addresses.
struct encodings {
    uint8_t code, exceptions;
    bool augmented;
};

static bool read_encodings(const Dwarf_CIE *cie, struct encodings *encodings)
{
    *encodings = (struct encodings){DW_EH_PE_absptr, DW_EH_PE_omit, *cie->augmentation == 'z'};
    struct cursor cursor = cursor_make(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation + encodings->augmented; *letter; letter++) {
        if (*letter == 'R')
            encodings->code = cursor_u8(&cursor);
        else if (*letter == 'L')
            encodings->exceptions = cursor_u8(&cursor);
        else if (*letter == 'P')
            read_number(&cursor, cursor_u8(&cursor));
        else if (*letter != 'S')
            return false;
    }
    return !cursor.failed;
}

static void add_part(struct analysis *analysis, struct reader *reader,
                     const struct encodings *encodings)
{
    uint64_t start = read_address(reader, encodings->code);
    uint64_t size = read_number(&reader->cursor, encodings->code), exceptions = 0;
    if (encodings->augmented && cursor_varint(&reader->cursor) &&
        encodings->exceptions != DW_EH_PE_omit)
        exceptions = read_address(reader, encodings->exceptions);
    const struct section *section = code_section(analysis->code, start);
    if (reader->cursor.failed || !size || !section || !section->executable ||
        size > section->address + section->size - start || strstr(section->name, ".plt"))
        return;
    vector_push(&analysis->parts, (struct part){.start = (uint32_t)start,
                                                .end = (uint32_t)(start + size),
                                                .order = (uint32_t)analysis->parts.count,
                                                .exceptions = (uint32_t)MIN(exceptions, UINT32_MAX),
                                                .next = NO_INDEX,
                                                .jumper = NO_INDEX});
}

static void read_entries(struct analysis *analysis, const struct section *section)
{
    const unsigned char *ident = analysis->code->binary->file.header.e_ident;
    Elf_Data data = {.d_buf = (void *)section->bytes, .d_size = section->size};
    Dwarf_CFI_Entry entry, cie;
    for (Dwarf_Off at = 0, next = 0, ignored;
         dwarf_next_cfi(ident, &data, true, at, &next, &entry) == 0 && next > at; at = next) {
        struct encodings encodings;
        if (dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= section->size ||
            dwarf_next_cfi(ident, &data, true, entry.fde.CIE_pointer, &ignored, &cie) != 0 ||
            !dwarf_cfi_cie_p(&cie) || !read_encodings(&cie.cie, &encodings) ||
            entry.fde.end < entry.fde.start)
            continue;
        struct reader reader = {cursor_make(entry.fde.start, entry.fde.end - entry.fde.start),
                                section->address + (entry.fde.start - section->bytes)};
        add_part(analysis, &reader, &encodings);
    }
}

ORDERING(by_start, struct part, COMPARE(a->start, b->start) ?: COMPARE(a->order, b->order));

void parts_read(struct analysis *analysis)
{
    const struct section *section = code_section_named(analysis->code, ".eh_frame");
    if (section)
        read_entries(analysis, section);
    if (!analysis->parts.count)
        return;
    analysis->cfi = dwarf_getcfi_elf(analysis->code->binary->file.elf);
    struct part *parts = analysis->parts.items;
    qsort(parts, analysis->parts.count, sizeof *parts, by_start);
    uint32_t kept = 0;
    for (size_t i = 0; i < analysis->parts.count; i++) {
        struct part *last = kept ? &parts[kept - 1] : NULL;
        if (!last || parts[i].start >= last->end) {
            parts[kept] = parts[i];
            parts[kept].owner = kept;
            parts[kept].starts_frame = stack_state_at(analysis, parts[i].start) == STACK_AT_RETURN;
            kept++;
        } else if (parts[i].start != last->start || parts[i].end != last->end) {
            last->refusal = REFUSAL_ENTERED_INSIDE;
        }
    }
    analysis->parts.count = kept;
}

struct part *part_at(const struct analysis *analysis, uint64_t address)
{
    size_t low = 0, high = analysis->parts.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct part *part = &analysis->parts.items[middle];
        if (address < part->start)
            high = middle;
        else if (address >= part->end)
            low = middle + 1;
        else
            return part;
    }
    return NULL;
}

// The table is that of the C++ ABI, which GCC's C, Rust and others use too.
bool part_landing_pads(struct analysis *analysis, struct part *part,
                       void (*visit)(struct analysis *, struct part *, uint64_t))
{
    if (!part->exceptions)
        return true;
    struct reader reader = {code_at(analysis->code, part->exceptions), part->exceptions};
    uint8_t encoding = cursor_u8(&reader.cursor);
    uint64_t base = encoding == DW_EH_PE_omit ? part->start : read_address(&reader, encoding);
    if (cursor_u8(&reader.cursor) != DW_EH_PE_omit)
        cursor_varint(&reader.cursor); // where the types are
    encoding = cursor_u8(&reader.cursor);
    struct cursor sites = cursor_slice(&reader.cursor, cursor_varint(&reader.cursor));
    while (cursor_left(&sites)) {
        uint64_t start = read_number(&sites, encoding), size = read_number(&sites, encoding);
        uint64_t pad = read_number(&sites, encoding);
        cursor_varint(&sites); // the action
        if (start > part->end - part->start || size > part->end - part->start - start)
            return false;
        if (pad)
            visit(analysis, part, base + pad);
    }
    return !sites.failed;
}

static bool returns_normally(Dwarf_Frame *frame)
{
    Dwarf_Op storage[3], *ops;
    size_t count;
    bool signal_frame;
    return dwarf_frame_info(frame, NULL, NULL, &signal_frame) == DWARF_RETURN_ADDRESS &&
           !signal_frame &&
           dwarf_frame_register(frame, DWARF_RETURN_ADDRESS, storage, &ops, &count) == 0 &&
           count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
           ops[1].number == (Dwarf_Word)-8;
}

enum stack_state stack_state_at(const struct analysis *analysis, uint64_t address)
{
    SCOPED(free_pointer) Dwarf_Frame *frame = NULL;
    Dwarf_Op *ops;
    size_t count;
    if (!analysis->cfi || dwarf_cfi_addrframe(analysis->cfi, address, &frame) != 0 ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || !count || !returns_normally(frame))
        return STACK_UNKNOWN;
    if (count > 1 || ops->atom != DW_OP_bregx || ops->number != DWARF_RSP)
        return STACK_FRAME_POINTER;
    return ops->number2 == 8 ? STACK_AT_RETURN : STACK_DEEPER;
}
