#include "capture/types.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

// Bounds every walk, since damaged debug information can hold a cycle.
enum { MOST_VISITS = 4096 };

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    bool value;
    return dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &value) == 0 && value;
}

static bool is_struct(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_named(Dwarf_Die *die, const char *name)
{
    return dwarf_diename(die) && strcmp(dwarf_diename(die), name) == 0;
}

static bool is_std_string(Dwarf_Die *die)
{
    static const char start[] = "basic_string<char,";
    const char *name = dwarf_diename(die);
    if (!name || strncmp(name, start, strlen(start)) != 0 || !strstr(name, "std::allocator<"))
        return false;
    SCOPED(free_pointer) Dwarf_Die *scopes = NULL;
    return dwarf_getscopes_die(die, &scopes) > 1 && is_named(&scopes[1], "__cxx11");
}

// Replaces a struct's declaration with its definition, unless the program has several that differ.
static bool find_definition(Dwarf_Die *declaration)
{
    const char *name = dwarf_diename(declaration);
    SCOPED(vector_free) VECTOR(Dwarf_Die) scopes = {0};
    Dwarf_Die unit, split, found = {0};
    Dwarf *dwarf = dwarf_cu_getdwarf(declaration->cu);
    for (Dwarf_CU *cu = NULL; name && !dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, &split);)
        vector_push(&scopes, split.addr ? split : unit);
    bool unique = true;
    while (scopes.count && unique) {
        Dwarf_Die scope = scopes.items[--scopes.count];
        EACH_CHILD (die, &scope) {
            if (dwarf_tag(&die) == DW_TAG_namespace)
                vector_push(&scopes, die);
            if (!is_struct(dwarf_tag(&die)) || dwarf_bytesize(&die) < 0 || !is_named(&die, name))
                continue;
            unique &= !found.addr ||
                      (dwarf_bytesize(&die) == dwarf_bytesize(&found) &&
                       die_number(&die, DW_AT_decl_line) == die_number(&found, DW_AT_decl_line));
            found = die;
        }
    }
    if (found.addr && unique)
        *declaration = found;
    return found.addr && unique;
}

static enum type_kind base_kind(Dwarf_Die *die)
{
    switch (die_number(die, DW_AT_encoding)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return TYPE_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return TYPE_UNSIGNED;
    case DW_ATE_boolean:
        return TYPE_BOOL;
    case DW_ATE_float:
        return TYPE_FLOAT;
    default:
        return TYPE_UNKNOWN;
    }
}

static enum type_kind kind_of(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    if (is_struct(tag)) {
        if (is_std_string(die))
            return TYPE_STD_STRING;
        return dwarf_bytesize(die) >= 0 || find_definition(die) ? TYPE_STRUCT : TYPE_UNKNOWN;
    }
    switch (tag) {
    case DW_TAG_base_type:
        return base_kind(die);
    case DW_TAG_enumeration_type:
        return TYPE_ENUM;
    case DW_TAG_pointer_type:
        return TYPE_POINTER;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return TYPE_REFERENCE;
    case DW_TAG_array_type:
        return die_flag(die, DW_AT_GNU_vector) ? TYPE_UNKNOWN : TYPE_ARRAY;
    default:
        return TYPE_UNKNOWN;
    }
}

struct type type_of(Dwarf_Die *die)
{
    struct type type = {.kind = TYPE_VOID};
    Dwarf_Attribute attribute;
    if (!dwarf_attr_integrate(die, DW_AT_type, &attribute))
        return type;
    int peeled =
        dwarf_formref_die(&attribute, &type.die) ? dwarf_peel_type(&type.die, &type.die) : -1;
    if (peeled)
        return (struct type){.kind = peeled > 0 ? TYPE_VOID : TYPE_UNKNOWN};
    // With -fdebug-types-section, the definition is in a unit of its own.
    if (dwarf_attr(&type.die, DW_AT_signature, &attribute))
        dwarf_formref_die(&attribute, &type.die);
    type.kind = kind_of(&type.die);
    Dwarf_Word size;
    if (type.kind == TYPE_POINTER || type.kind == TYPE_REFERENCE)
        type.size = sizeof(uint64_t);
    else if (type.kind == TYPE_STD_STRING)
        type.size = 4 * sizeof(uint64_t);
    else if (dwarf_aggregate_size(&type.die, &size) == 0)
        type.size = size;
    return type;
}

struct type type_element(struct type *type)
{
    struct type element = type_of(&type->die);
    if (type->kind != TYPE_ARRAY)
        return element;
    // One DIE holds all the dimensions of an array of arrays.
    struct type row = {TYPE_ARRAY, element.size, type->die, type->dimension + 1};
    unsigned dimensions = 0;
    EACH_CHILD (range, &type->die) {
        if (dimensions++ >= row.dimension)
            row.size *= dwarf_hasattr(&range, DW_AT_count)
                            ? die_number(&range, DW_AT_count)
                            : die_number(&range, DW_AT_upper_bound) +
                                  dwarf_hasattr(&range, DW_AT_upper_bound);
    }
    return dimensions > row.dimension ? row : element;
}

bool type_is_char(struct type *type)
{
    return type->size == 1 && type->kind != TYPE_ARRAY && is_named(&type->die, "char");
}

const char *type_name(struct type *type)
{
    const char *name = type->die.addr ? dwarf_diename(&type->die) : NULL;
    if (name)
        return name;
    return type->kind == TYPE_VOID      ? "void"
           : type->kind == TYPE_POINTER ? "a pointer"
           : type->kind == TYPE_ARRAY   ? "an array"
                                        : "a type with no name";
}

// Returns false if the place is computed at run time.
static bool place_member(Dwarf_Die *die, struct member *member)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    member->bit_size = (unsigned)die_number(die, DW_AT_bit_size);
    member->bit_offset = die_number(die, DW_AT_data_bit_offset);
    if (dwarf_attr(die, DW_AT_data_member_location, &attribute)) {
        if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1 ||
            ops[0].atom != DW_OP_plus_uconst)
            return false;
        member->bit_offset += ops[0].number * 8;
    }
    // Before DWARF 5, a bit field's offset counts down from the top of the integer that holds it.
    if (dwarf_hasattr(die, DW_AT_bit_offset))
        member->bit_offset += die_number(die, DW_AT_byte_size) * 8 -
                              die_number(die, DW_AT_bit_offset) - member->bit_size;
    return true;
}

struct members type_members(struct type *type)
{
    struct members members = {0};
    EACH_CHILD (die, &type->die) {
        int tag = dwarf_tag(&die);
        members.incomplete |= tag == DW_TAG_variant_part;
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            die_flag(&die, DW_AT_declaration))
            continue;
        struct member member = {dwarf_diename(&die), .type = type_of(&die)};
        if (place_member(&die, &member))
            vector_push(&members, member);
        else
            members.incomplete = true;
    }
    return members;
}

bool type_find_member(struct type *type, const char *name, struct member *found)
{
    // Breadth first, so that a class's own member hides those of its bases.
    SCOPED(vector_free) VECTOR(struct member) queue = {0};
    vector_push(&queue, (struct member){.type = *type});
    bool matched = false;
    for (size_t next = 0; !matched && next < MIN(queue.count, (size_t)MOST_VISITS); next++) {
        struct member outer = queue.items[next];
        struct members members = type_members(&outer.type);
        for (size_t i = 0; !matched && i < members.count; i++) {
            *found = members.items[i];
            found->bit_offset += outer.bit_offset;
            // Rust names a tuple's fields __0, __1 and so on.
            matched = found->name && (strcmp(found->name, name) == 0 ||
                                      (*name <= '9' && strncmp(found->name, "__", 2) == 0 &&
                                       strcmp(found->name + 2, name) == 0));
            if (!found->name && found->type.kind == TYPE_STRUCT)
                vector_push(&queue, *found);
        }
        free(members.items);
    }
    return matched;
}
