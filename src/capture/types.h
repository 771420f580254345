// What --capture needs to know about a type in DWARF: its kind, its size and its members.
#pragma once

#include <elfutils/libdw.h>

#include "base/memory.h"
#include "symbols/binary.h"

enum type_kind {
    TYPE_UNKNOWN, // a vector, a complex number, or a struct that is only declared
    TYPE_VOID,
    TYPE_SIGNED,
    TYPE_UNSIGNED,
    TYPE_BOOL,
    TYPE_FLOAT,
    TYPE_ENUM,
    TYPE_POINTER,
    TYPE_REFERENCE,
    TYPE_ARRAY,
    TYPE_STRUCT,     // also a class or a union
    TYPE_STD_STRING, // libstdc++'s, whose layout is known even where it is only declared
};

// Past any typedefs and qualifiers.
struct type {
    enum type_kind kind;
    uint64_t size; // 0 if unknown
    Dwarf_Die die;
    unsigned dimension; // of an array, how many of its subscripts have been applied
};

struct member {
    const char *name; // NULL for a base class, or an anonymous struct or union
    struct type type;
    uint64_t bit_offset;
    unsigned bit_size; // 0 unless it is a bit field
};

struct members {
    VECTOR(struct member);
    bool incomplete; // a virtual base or a variant was left out, since it has no fixed place
};

// The type that `die` has: a parameter's, a function's result, what a pointer points to, or the
// integer under an enum. A struct that is only declared here is looked for in the other units.
struct type type_of(Dwarf_Die *die);
// What a pointer points to, or an array's element.
struct type type_element(struct type *type);
// Whether it is plain `char`. Pointers to the other bytes mostly lead to binary data.
bool type_is_char(struct type *type);
// For messages.
const char *type_name(struct type *type);

// A struct's own data members and bases, in order. The caller frees `items`.
struct members type_members(struct type *type);
// Looks in bases and anonymous members too.
bool type_find_member(struct type *type, const char *name, struct member *found);

bool die_flag(Dwarf_Die *die, unsigned attribute);

#define EACH_CHILD(child, parent)                                                          \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &(child)) ? NULL : &(child); \
         more_##child; more_##child = dwarf_siblingof(&(child), &(child)) ? NULL : &(child))
