#include "runtime/os/elf_file.h"

#include <fcntl.h>

#include "runtime/os/sys.h"
#include "runtime/os/text.h"

bool elf_file_open(struct elf_file *file, const char *path)
{
    *file = (struct elf_file){.fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)};
    if (file->fd < 0)
        return false;
    if (sys(SYS_pread64, file->fd, &file->header, sizeof file->header, 0) == sizeof file->header &&
        text_after((const char *)file->header.e_ident, ELFMAG) &&
        file->header.e_shentsize == sizeof(Elf64_Shdr))
        return true;
    elf_file_close(file);
    return false;
}

void elf_file_close(const struct elf_file *file)
{
    sys(SYS_close, file->fd);
}

bool elf_file_section(const struct elf_file *file, unsigned index, Elf64_Shdr *section)
{
    *section = (Elf64_Shdr){0};
    return index < file->header.e_shnum &&
           sys(SYS_pread64, file->fd, section, sizeof *section,
               file->header.e_shoff + index * sizeof *section) == sizeof *section;
}

bool elf_file_find(const struct elf_file *file, const char *name, Elf64_Shdr *section)
{
    Elf64_Shdr names;
    if (!elf_file_section(file, file->header.e_shstrndx, &names))
        return false;
    for (unsigned index = 1; elf_file_section(file, index, section); index++) {
        char found[33] = {0};
        sys(SYS_pread64, file->fd, found, sizeof found - 1, names.sh_offset + section->sh_name);
        if (text_equal(found, name))
            return true;
    }
    return false;
}
