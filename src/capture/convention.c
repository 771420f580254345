#include "capture/convention.h"

#include <dwarf.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = 8, FLOAT_REGISTERS = 8, MOST_VISITS = 4096 };

// The first two eight-byte parts of a value each need a register of one class.
enum part_class { PART_EMPTY, PART_FLOAT, PART_INTEGER };

struct passing {
    enum { IN_REGISTERS, IN_MEMORY, BY_REFERENCE, NOT_KNOWN } how;
    enum part_class parts[2];
    bool wide; // it needs 16-byte alignment
};

// Whether a member function is a constructor of `owner` that copies or moves one.
static bool copies(Dwarf_Die *function, const char *name, struct type *owner)
{
    const char *class_name = type_name(owner);
    size_t size = strcspn(class_name, "<"), count = 0;
    if (strncmp(name, class_name, size) != 0 || name[size])
        return false;
    bool takes_own = false;
    EACH_CHILD (parameter, function) {
        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
            die_flag(&parameter, DW_AT_artificial))
            continue;
        struct type type = type_of(&parameter);
        if (!count++ && type.kind == TYPE_REFERENCE)
            takes_own = type_element(&type).die.addr == owner->die.addr;
    }
    return takes_own && count == 1;
}

// C++ passes an object by its address if copying or destroying it runs code. clang says so in the
// debug information; for GCC it follows from the member functions.
static bool runs_code_when_passed(struct type *type)
{
    if (dwarf_hasattr(&type->die, DW_AT_calling_convention))
        return die_number(&type->die, DW_AT_calling_convention) == DW_CC_pass_by_reference;
    bool deleted = false, usable = false;
    EACH_CHILD (die, &type->die) {
        const char *name = dwarf_diename(&die);
        if (die_number(&die, DW_AT_virtuality))
            return true;
        if (dwarf_tag(&die) != DW_TAG_subprogram || !name || die_flag(&die, DW_AT_artificial) ||
            (*name != '~' && !copies(&die, name, type)))
            continue;
        if (die_flag(&die, DW_AT_deleted))
            deleted = true;
        else if (die_number(&die, DW_AT_defaulted) != DW_DEFAULTED_in_class)
            return true;
        else
            usable |= *name != '~';
    }
    return deleted && !usable;
}

static void classify_scalar(struct passing *passing, struct member *scalar)
{
    uint64_t size = scalar->type.size, offset = scalar->bit_offset / 8;
    bool is_float = scalar->type.kind == TYPE_FLOAT;
    passing->wide |= size > WORD;
    // Compilers have not always agreed on 128-bit integers and floats.
    if (!size || (size > WORD && strcmp(type_name(&scalar->type), "long double") != 0))
        passing->how = NOT_KNOWN;
    else if (size > WORD || (!scalar->bit_size && offset % size))
        passing->how = passing->how == IN_REGISTERS ? IN_MEMORY : passing->how;
    else if (offset / WORD < COUNT_OF(passing->parts) &&
             passing->parts[offset / WORD] != PART_INTEGER)
        passing->parts[offset / WORD] = is_float ? PART_FLOAT : PART_INTEGER;
}

// Visits every scalar in the type, and of an array those in the first 16 bytes.
static struct passing classify(struct type *type)
{
    struct passing passing = {.how = type->size > 2 * WORD ? IN_MEMORY : IN_REGISTERS};
    SCOPED(vector_free) VECTOR(struct member) pending = {0};
    vector_push(&pending, (struct member){.type = *type});
    for (size_t visits = 0; pending.count && passing.how != BY_REFERENCE; visits++) {
        struct member part = pending.items[--pending.count];
        enum type_kind kind = part.type.kind;
        if (visits > MOST_VISITS) {
            passing.how = NOT_KNOWN;
            break;
        }
        if (kind == TYPE_STD_STRING || (kind == TYPE_STRUCT && runs_code_when_passed(&part.type))) {
            passing.how = BY_REFERENCE;
        } else if (kind == TYPE_STRUCT) {
            struct members members = type_members(&part.type);
            for (size_t i = 0; i < members.count; i++) {
                members.items[i].bit_offset += part.bit_offset;
                vector_push(&pending, members.items[i]);
            }
            free(members.items);
            if (members.incomplete || die_number(&part.type.die, DW_AT_alignment) > WORD)
                passing.how = NOT_KNOWN;
        } else if (kind == TYPE_ARRAY) {
            struct type element = type_element(&part.type);
            for (uint64_t at = 0; at < MIN(part.type.size, UINT64_C(2) * WORD);
                 at += MAX(element.size, UINT64_C(1)))
                vector_push(&pending, (struct member){.type = element,
                                                      .bit_offset = part.bit_offset + at * 8});
        } else if (kind == TYPE_UNKNOWN || kind == TYPE_VOID) {
            passing.how = NOT_KNOWN;
        } else {
            classify_scalar(&passing, &part);
        }
    }
    return passing;
}

static struct passing passing_of(const struct convention *convention, struct type *type)
{
    bool aggregate = type->kind == TYPE_STRUCT || type->kind == TYPE_ARRAY;
    bool slice = type->size == 2 * WORD && strchr("&*", *type_name(type));
    if (convention->rust && aggregate && !slice)
        return (struct passing){.how = NOT_KNOWN};
    struct passing passing = classify(type);
    if (convention->machine != EM_AARCH64 || passing.how == BY_REFERENCE)
        return passing;
    // A struct of floats alone has rules of its own, as has anything with 16-byte alignment.
    bool integers = passing.parts[0] == PART_INTEGER || passing.parts[1] == PART_INTEGER;
    if (passing.wide || (aggregate && !integers))
        passing.how = NOT_KNOWN;
    else if (passing.how != NOT_KNOWN)
        passing.how = type->size > 2 * WORD ? BY_REFERENCE : IN_REGISTERS;
    if (aggregate) {
        passing.parts[0] = PART_INTEGER;
        passing.parts[1] = type->size > WORD ? PART_INTEGER : PART_EMPTY;
    }
    return passing;
}

// Takes the next registers, if enough of them are left for the whole value.
static bool take_registers(struct convention *convention, const struct passing *passing,
                           struct place *place)
{
    struct convention after = *convention;
    for (size_t i = 0; i < COUNT_OF(passing->parts); i++) {
        bool is_float = passing->parts[i] == PART_FLOAT;
        place->parts[i].present = passing->parts[i] != PART_EMPTY;
        place->parts[i].base = is_float ? FETCH_FLOAT_REGISTER : FETCH_INTEGER_REGISTER;
        if (place->parts[i].present)
            place->parts[i].number = (uint8_t)(is_float ? after.floats++ : after.integers++);
    }
    unsigned integers = convention_integer_registers(convention->machine);
    if (after.integers > integers && convention->machine == EM_AARCH64)
        convention->integers = integers;
    if (after.integers > integers || after.floats > FLOAT_REGISTERS)
        return false;
    *convention = after;
    place->kind = PLACE_REGISTERS;
    return true;
}

static struct place not_known(struct convention *convention)
{
    convention->lost = true;
    return (struct place){
        .why_not = "the function takes or returns a type whose passing Fluoro does not know"};
}

struct place convention_result(struct convention *convention, struct type *type)
{
    if (type->kind == TYPE_VOID || (convention->rust && !type->size))
        return (struct place){.why_not = "the function returns nothing"};
    struct passing passing = passing_of(convention, type);
    // A struct that holds only a long double comes back in an x87 register, as the number does.
    if (passing.how == IN_MEMORY && passing.wide && type->size == 2 * WORD)
        return type->kind == TYPE_FLOAT ? (struct place){.why_not = "it is a long double"}
                                        : not_known(convention);
    if (passing.how == NOT_KNOWN)
        return not_known(convention);
    struct place place = {0};
    struct convention results = {.machine = convention->machine};
    if (passing.how == IN_REGISTERS && take_registers(&results, &passing, &place))
        return place;
    if (convention->machine == EM_AARCH64)
        return (struct place){.why_not = "its address is not kept until the function returns"};
    convention->integers++;
    return (struct place){PLACE_REGISTERS, {{true, FETCH_INTEGER_REGISTER, 0}}, .indirect = true};
}

struct place convention_argument(struct convention *convention, struct type *type)
{
    struct passing passing = passing_of(convention, type);
    if (convention->lost || passing.how == NOT_KNOWN)
        return not_known(convention);
    struct place place = {.indirect = passing.how == BY_REFERENCE};
    if (place.indirect)
        passing = (struct passing){IN_REGISTERS, {PART_INTEGER}, false};
    if (passing.how == IN_REGISTERS && take_registers(convention, &passing, &place))
        return place;
    uint64_t size = place.indirect ? WORD : type->size, alignment = passing.wide ? 2 * WORD : WORD;
    // Rust splits a slice between the last register and the stack.
    if ((convention->rust && size > WORD) || size + convention->stack > INT32_MAX / 2)
        return not_known(convention);
    place.kind = PLACE_STACK;
    place.offset = (int32_t)((convention->stack + alignment - 1) & -alignment);
    convention->stack = (unsigned)(place.offset + ((size + WORD - 1) & -(uint64_t)WORD));
    return place;
}

bool convention_register(uint16_t machine, uint64_t number, uint8_t *base, uint8_t *index)
{
    static const uint8_t x86_64[] = {5, 4, 1, 2, 8, 9}; // rdi, rsi, rdx, rcx, r8, r9
    enum { XMM0 = 17, V0 = 64 };
    uint64_t first_float = machine == EM_AARCH64 ? V0 : XMM0;
    *base = FETCH_FLOAT_REGISTER;
    *index = (uint8_t)(number - first_float);
    if (number - first_float < FLOAT_REGISTERS)
        return true;
    *base = FETCH_INTEGER_REGISTER;
    for (*index = 0; *index < convention_integer_registers(machine); ++*index)
        if (number == (machine == EM_AARCH64 ? *index : x86_64[*index]))
            return true;
    return false;
}

unsigned convention_integer_registers(uint16_t machine)
{
    return machine == EM_AARCH64 ? 8 : 6;
}
