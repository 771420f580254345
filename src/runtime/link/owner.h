// Finds the runtime that owns the process, for code that the loader does not bind to it: a library
// under dlmopen or RTLD_DEEPBIND, or one that a static program loads.
//
// Each runtime has an ELF note that leads to its entry points. The owner is the executable's, or
// else the first libfluoro.so of the loader's first namespace. This goes into every library that
// `fluoro cc` links, so it calls nothing, and later releases must keep the note as it is.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#include "format/registration.h"

struct runtime_entries {
    void (*add)(const struct registration *registration);
    void (*remove)(const struct registration *registration);
};

// The note's content is the distance from there to a struct runtime_entries, as an int32_t.
#define RUNTIME_NOTE_NAME "Fluoro"
#define RUNTIME_NOTE(entries)                                                     \
    __asm__(".pushsection .note.fluoro, \"a\", %note\n.balign 4\n.long 7, 4, 1\n" \
            ".asciz \"" RUNTIME_NOTE_NAME "\"\n.balign 4\n.long " #entries " - .\n.popsection")

static inline bool owner_text_begins(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return !*start;
}

// The headers of a loaded executable or library, which its first segment begins with.
struct loaded_headers {
    const ElfW(Phdr) * first, *end;
    uintptr_t bias;
};

static inline struct loaded_headers loaded_headers_at(const ElfW(Ehdr) * file)
{
    const ElfW(Phdr) *first = (const ElfW(Phdr) *)((const char *)file + file->e_phoff);
    struct loaded_headers headers = {first, first + file->e_phnum, 0};
    while (first < headers.end && first->p_type != PT_LOAD)
        first++;
    headers.bias = first < headers.end ? (uintptr_t)file - (first->p_vaddr - first->p_offset) : 0;
    return headers;
}

static inline const struct runtime_entries *owner_in_notes(struct loaded_headers headers)
{
    for (const ElfW(Phdr) *segment = headers.first; segment < headers.end; segment++) {
        // Ours is aligned to four bytes, and linkers keep the others apart.
        if (segment->p_type != PT_NOTE || segment->p_align > 4)
            continue;
        const char *at = (const char *)(headers.bias + segment->p_vaddr);
        for (const char *end = at + segment->p_filesz; at + sizeof(ElfW(Nhdr)) <= end;) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)at;
            const char *name = (const char *)(note + 1);
            const char *content = name + (((size_t)note->n_namesz + 3) & ~(size_t)3);
            at = content + (((size_t)note->n_descsz + 3) & ~(size_t)3);
            if (at <= end && note->n_namesz == sizeof RUNTIME_NOTE_NAME &&
                owner_text_begins(name, RUNTIME_NOTE_NAME))
                return (const struct runtime_entries *)(content + *(const int32_t *)content);
        }
    }
    return NULL;
}

static inline const struct link_map *owner_first_library(struct loaded_headers program)
{
    for (const ElfW(Phdr) *segment = program.first; segment < program.end; segment++)
        for (const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(program.bias + segment->p_vaddr);
             segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
                return ((const struct r_debug *)entry->d_un.d_ptr)->r_map;
    return NULL;
}

// From a constructor, which holds the loader's lock. `program_headers` is AT_PHDR, or 0. Returns
// NULL if there is no runtime.
static inline const struct runtime_entries *owner_find(uintptr_t program_headers)
{
    enum { SMALLEST_PAGE = 4096 };
    const ElfW(Ehdr) *file = (const ElfW(Ehdr) *)(program_headers & -(uintptr_t)SMALLEST_PAGE);
    if (!file || !owner_text_begins((const char *)file->e_ident, ELFMAG) ||
        (uintptr_t)file + file->e_phoff != program_headers)
        return NULL;
    struct loaded_headers program = loaded_headers_at(file);
    const struct runtime_entries *owner = owner_in_notes(program);
    for (const struct link_map *library = owner_first_library(program); library && !owner;
         library = library->l_next)
        for (const char *at = library->l_name; at && *at && !owner; at++)
            if (owner_text_begins(at, "/libfluoro.so") && library->l_addr)
                owner = owner_in_notes(loaded_headers_at((const ElfW(Ehdr) *)library->l_addr));
    return owner;
}
