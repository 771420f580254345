#include "patch/code.h"

#include <stdlib.h>
#include <xxhash.h>

// Leaves room for stubs within reach of a 32-bit displacement, and bounds the analysis's memory.
#define HIGHEST_ADDRESS (UINT64_C(1) << 31)
#define MOST_CODE (UINT64_C(512) << 20)

ORDERING(by_address, struct section, COMPARE(a->address, b->address));

static bool has_text_relocations(const struct section *dynamic)
{
    for (struct cursor cursor = cursor_make(dynamic->bytes, dynamic->size); cursor_left(&cursor);) {
        uint64_t tag = cursor_u64(&cursor), value = cursor_u64(&cursor);
        if (tag == DT_TEXTREL || (tag == DT_FLAGS && value & DF_TEXTREL))
            return true;
    }
    return false;
}

// Returns what is wrong with the file, or NULL.
static const char *read_sections(struct code *code, const struct elf_file *file)
{
    size_t names = 0;
    uint64_t total = 0;
    elf_getshdrstrndx(file->elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
        if (!(header.sh_flags & SHF_ALLOC) || header.sh_type == SHT_NOBITS || !header.sh_size)
            continue;
        bool executable = header.sh_flags & SHF_EXECINSTR;
        if (header.sh_addr > HIGHEST_ADDRESS || header.sh_size > HIGHEST_ADDRESS - header.sh_addr)
            return "it has addresses above 2 GiB";
        total += header.sh_size;
        struct cursor bytes =
            total <= (uint64_t)file->status.st_size ? section_bytes(at) : (struct cursor){0};
        if (bytes.size != header.sh_size || !header.sh_addr)
            return "its sections are damaged";
        const char *name = elf_strptr(file->elf, names, header.sh_name);
        struct section section = {.address = (uint32_t)header.sh_addr,
                                  .size = (uint32_t)header.sh_size,
                                  .bytes = bytes.base,
                                  .name = name ? name : "",
                                  .type = header.sh_type,
                                  .executable = executable};
        vector_push(&code->sections, section);
        code->changes |= executable && header.sh_flags & SHF_WRITE;
        code->changes |= section.type == SHT_DYNAMIC && has_text_relocations(&section);
    }
    return NULL;
}

static const char *read_segments(struct code *code, const struct elf_file *file)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_DYNAMIC)
            code->dynamic = segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
            continue;
        if (code->segment_count == STUBS_SEGMENTS)
            return "it has more than four segments of code";
        code->changes |= segment.p_flags != (PF_R | PF_X);
        code->segments[code->segment_count].start = segment.p_vaddr;
        code->segments[code->segment_count++].end = segment.p_vaddr + segment.p_memsz;
    }
    return NULL;
}

static bool is_executable(const struct code *code, const struct section *section)
{
    for (size_t i = 0; i < code->segment_count; i++)
        if (section->address >= code->segments[i].start &&
            section->address + section->size <= code->segments[i].end)
            return true;
    return false;
}

static const char *read_code(struct code *code, const struct elf_file *file)
{
    if (file->header.e_machine != EM_X86_64)
        return "it is not for x86-64";
    if (file->header.e_type != ET_EXEC && file->header.e_type != ET_DYN)
        return "it is not an executable or a shared library";
    code->position_dependent = file->header.e_type == ET_EXEC;
    const char *problem = read_segments(code, file);
    problem = problem ? problem : read_sections(code, file);
    if (problem || !code->sections.count)
        return problem ? problem : "it has no section headers";
    vector_sort(&code->sections, by_address);
    for (size_t i = 0; i < code->sections.count; i++) {
        const struct section *section = &code->sections.items[i];
        if (i && section->address < section[-1].address + section[-1].size)
            return "its sections overlap";
        if (section->executable && !is_executable(code, section))
            return "its sections and its segments disagree";
        if (section->executable) {
            code->start = code->start ? code->start : section->address;
            code->end = section->address + section->size;
        }
    }
    if (code->end - code->start > MOST_CODE)
        return "its code spans more than 512 MiB";
    return code->start ? NULL : "it holds no code";
}

struct code *code_open(const struct binary *binary, struct error *err)
{
    struct code *code = xcalloc(1, sizeof *code);
    code->binary = binary;
    const char *problem = read_code(code, &binary->file);
    if (!problem && elf_file_changed(&binary->file))
        problem = "it changed while it was being read";
    if (!problem)
        return code;
    error_set(err, ERR_DATA, "%s cannot be patched: %s", binary->object.path, problem);
    code_close(code);
    return NULL;
}

void code_close(struct code *code)
{
    if (code)
        free(code->sections.items);
    free(code);
}

const struct section *code_section(const struct code *code, uint64_t address)
{
    size_t after =
        COUNT_LEADING(i, code->sections.count, code->sections.items[i].address <= address);
    size_t low = after ? after - 1 : 0;
    const struct section *section = &code->sections.items[low];
    return address - section->address < section->size ? section : NULL;
}

const struct section *code_section_named(const struct code *code, const char *name)
{
    for (size_t i = 0; i < code->sections.count; i++)
        if (strcmp(code->sections.items[i].name, name) == 0)
            return &code->sections.items[i];
    return NULL;
}

struct cursor code_at(const struct code *code, uint64_t address)
{
    const struct section *section = code_section(code, address);
    if (!section)
        return (struct cursor){.failed = true};
    size_t offset = address - section->address;
    return cursor_make(section->bytes + offset, section->size - offset);
}

uint64_t code_hash(const struct code *code)
{
    // A stripped copy has the same loaded bytes and fewer symbols, so the file's size counts too.
    uint64_t hash = (uint64_t)code->binary->file.status.st_size;
    for (size_t i = 0; i < code->sections.count; i++) {
        const struct section *section = &code->sections.items[i];
        hash = XXH3_64bits_withSeed(section->bytes, section->size, hash + section->address);
    }
    return hash;
}
