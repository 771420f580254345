// Reads section headers from an ELF file on disk, with no memory but the caller's.
#pragma once

#include <elf.h>
#include <stdbool.h>

struct elf_file {
    long fd;
    Elf64_Ehdr header;
};

bool elf_file_open(struct elf_file *file, const char *path);
void elf_file_close(const struct elf_file *file);
bool elf_file_section(const struct elf_file *file, unsigned index, Elf64_Shdr *section);
// `name` is under 32 bytes long.
bool elf_file_find(const struct elf_file *file, const char *name, Elf64_Shdr *section);
