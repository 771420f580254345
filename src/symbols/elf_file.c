// Small steps over libelf.
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "format/signature.h"
#include "symbols/binary.h"

static bool check_kind(const struct elf_file *file, const char *path, struct error *err)
{
    if (S_ISDIR(file->status.st_mode))
        return error_set(err, ERR_DATA, "%s is a directory: name a program or a library", path);
    if (!S_ISREG(file->status.st_mode))
        return error_set(err, ERR_DATA, "%s is not a regular file: name a program or a library",
                         path);
    char head[EI_NIDENT] = {0};
    ssize_t size = pread(file->fd, head, sizeof head, 0);
    if (size < 0)
        return error_errno(err, "cannot read %s", path);
    if (size == 0)
        return error_set(err, ERR_DATA, "%s is empty: name a program or a library", path);
    if (memcmp(head, "#!", 2) == 0)
        return error_set(err, ERR_DATA, "%s is a script: name the program that it runs", path);
    if (memcmp(head, "!<arch>", 7) == 0)
        return error_set(err, ERR_DATA, "%s is an archive: name a program that links it", path);
    if (memcmp(head, NATIVE_MAGIC, NATIVE_MAGIC_SIZE) == 0)
        return error_set(err, ERR_DATA, "%s is a recording: name the program that it is of", path);
    if (memcmp(head, ELFMAG, SELFMAG) != 0)
        return error_set(err, ERR_DATA, "%s is not a program or a library: it is no ELF file",
                         path);
    if (head[EI_CLASS] == ELFCLASS32 || head[EI_DATA] == ELFDATA2MSB)
        return error_set(err, ERR_DATA,
                         "%s is for a 32-bit or big-endian machine: Fluoro traces x86-64 and "
                         "AArch64 programs",
                         path);
    return true;
}

// A process may have more libraries than we may have descriptors.
static void spare_descriptor(struct elf_file *file)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)file->fd > limit.rlim_cur / 2 &&
        elf_cntl(file->elf, ELF_C_FDREAD) == 0) {
        close(file->fd);
        file->fd = -1;
    }
}

static bool read_headers(struct elf_file *file, const char *path, struct error *err)
{
    elf_version(EV_CURRENT);
    file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
    spare_descriptor(file);
    size_t sections = 0;
    if (!file->elf || !gelf_getehdr(file->elf, &file->header) ||
        elf_getshdrnum(file->elf, &sections) != 0 || (file->header.e_shoff && !sections))
        return error_set(err, ERR_DATA, "%s is a damaged or incomplete ELF file: build it again",
                         path);
    return true;
}

bool elf_file_open(struct elf_file *file, int fd, const char *path, struct error *err)
{
    *file = (struct elf_file){.fd = fd};
    if (fstat(fd, &file->status) != 0)
        error_errno(err, "cannot read %s", path);
    else if (check_kind(file, path, err) && read_headers(file, path, err))
        return true;
    elf_end(file->elf);
    file->elf = NULL;
    close_fd(&file->fd);
    return false;
}

bool elf_file_try(struct elf_file *file, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && elf_file_open(file, fd, path, IGNORE_ERROR);
}

void elf_file_close(struct elf_file *file)
{
    if (!file->elf)
        return;
    elf_end(file->elf);
    close_fd(&file->fd);
    file->elf = NULL;
}

bool elf_file_changed(const struct elf_file *file)
{
    struct stat now;
    if (file->fd < 0)
        return false;
    return fstat(file->fd, &now) != 0 || now.st_size != file->status.st_size ||
           now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec;
}

Elf_Scn *section_named(const struct elf_file *file, Elf_Scn *after, const char *name,
                       GElf_Shdr *header)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    while ((after = elf_nextscn(file->elf, after)) && gelf_getshdr(after, header)) {
        const char *found = elf_strptr(file->elf, names, header->sh_name);
        if (found && strcmp(found, name) == 0)
            return after;
    }
    return NULL;
}

Elf_Scn *section_of_type(const struct elf_file *file, Elf_Scn *after, uint32_t type,
                         GElf_Shdr *header)
{
    while (file->elf && (after = elf_nextscn(file->elf, after)) && gelf_getshdr(after, header))
        if (header->sh_type == type)
            return after;
    return NULL;
}

struct cursor section_bytes(Elf_Scn *section)
{
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    if (!data || (data->d_size && !data->d_buf))
        return (struct cursor){.failed = true};
    return cursor_make(data->d_buf, data->d_size);
}

static char *hexadecimal(const uint8_t *bytes, size_t size)
{
    char *text = xcalloc(size + 1, 2);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}

char *elf_build_id(const struct elf_file *file)
{
    GElf_Shdr header;
    for (Elf_Scn *notes = NULL; (notes = section_of_type(file, notes, SHT_NOTE, &header));) {
        Elf_Data *data = elf_getdata(notes, NULL);
        GElf_Nhdr note;
        size_t at = 0, name, value;
        while (data && (at = gelf_getnote(data, at, &note, &name, &value))) {
            const uint8_t *bytes = data->d_buf;
            if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
                memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
                return hexadecimal(bytes + value, note.n_descsz);
        }
    }
    return xstrdup("");
}

struct symbol_table symbol_table_at(const struct elf_file *file, size_t section)
{
    struct symbol_table table = {0};
    GElf_Shdr header;
    Elf_Scn *symbols = elf_getscn(file->elf, section);
    if (!symbols || !gelf_getshdr(symbols, &header) ||
        !(table.symbols = elf_getdata(symbols, NULL)))
        return table;
    table.count = table.symbols->d_size / sizeof(Elf64_Sym);
    table.names = header.sh_link;
    for (Elf_Scn *more = NULL; (more = section_of_type(file, more, SHT_SYMTAB_SHNDX, &header));)
        if (header.sh_link == section)
            table.sections = elf_getdata(more, NULL);
    return table;
}

bool symbol_get(const struct symbol_table *table, size_t index, GElf_Sym *symbol, size_t *section)
{
    Elf32_Word extended = 0;
    if (index >= table->count ||
        !gelf_getsymshndx(table->symbols, table->sections, (int)index, symbol, &extended))
        return false;
    *section = symbol->st_shndx == SHN_XINDEX ? extended : symbol->st_shndx;
    return true;
}
