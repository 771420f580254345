// Takes a demangled name apart, in the spelling of LLVM or of libiberty.
//
//     std::string ns::Box<int>::get[abi:cxx11]<char>(int) const requires C<T> [clone .isra.0]
//                 ^base         ^last               ^parameters^constraint   ^clone
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Offsets in the name. A part that it lacks is empty.
struct name_parts {
    size_t base;       // after the return type
    size_t last;       // the base's last component
    size_t parameters; // the end of the base
    size_t qualifiers; // after the parameter list
    size_t constraint; // after the qualifiers
    size_t clone;
};

struct name_parts name_split(const char *name);

enum name_omissions {
    OMIT_TAGS = 1,               // `[abi:cxx11]`, and the `@module` that a name is attached to
    OMIT_TEMPLATE_ARGUMENTS = 2, // with their brackets
    ELIDE_TEMPLATE_ARGUMENTS = 4,
    ELIDE_INNER_TEMPLATE_ARGUMENTS = 8,
    ELIDE_PARAMETERS = 16,
};

// Copies name[from, to) to `out`, less the omissions, and returns the end of the copy, where it
// puts a NUL. The copy is never longer than the original.
char *name_copy(char *out, const char *name, size_t from, size_t to, unsigned omissions);
