#include "capture/signature.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "capture/reads.h"
#include "format/sled_map.h"
#include "symbols/binary.h"
#include "symbols/names.h"

static const char removed[] = "the compiler removed it, or did not say where it is at the entry";

struct compiler {
    bool llvm, rust;
    bool marks_changes; // it gives a function whose convention it changed a new symbol or a flag
};

// What the debug information says of one parameter.
struct described {
    Dwarf_Die die;
    bool located;          // it has a location somewhere in the function
    bool listed;           // in a location list, which only optimised code has
    bool computed;         // at the entry it is a constant or a formula, so it was not passed
    struct place at_entry; // only ever registers that carry arguments
};

typedef VECTOR(Dwarf_Die) die_list;

static struct compiler compiler_of(Dwarf_Die *die)
{
    static const char clang[] = "clang version ";
    enum { FIRST_CLANG_THAT_MARKS = 15 };
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    const char *producer = NULL;
    if (dwarf_diecu(die, &unit, NULL, NULL))
        producer = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute));
    producer = producer ? producer : "";
    const char *version = strstr(producer, clang);
    return (struct compiler){
        .llvm = strncmp(producer, "GNU", 3) != 0,
        .rust = strstr(producer, "rustc"),
        .marks_changes =
            !version || strtol(version + strlen(clang), NULL, 10) >= FIRST_CLANG_THAT_MARKS,
    };
}

static die_list parameters_of(Dwarf_Die *function)
{
    die_list list = {0};
    EACH_CHILD (die, function) {
        if (dwarf_tag(&die) == DW_TAG_formal_parameter)
            vector_push(&list, die);
        if (dwarf_tag(&die) == DW_TAG_GNU_formal_parameter_pack)
            EACH_CHILD (packed, &die)
                vector_push(&list, packed);
    }
    return list;
}

static bool origin_of(Dwarf_Die *die, Dwarf_Die *origin)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), origin);
}

static bool derives_from(Dwarf_Die die, const Dwarf_Die *declared)
{
    enum { MOST_ORIGINS = 8 };
    for (int i = 0; i < MOST_ORIGINS && origin_of(&die, &die); i++)
        if (die.addr == declared->addr)
            return true;
    return false;
}

// The parameters in the source's order. The code of a function that is also inlined or cloned
// refers to a description that they share, and may list its own in another order, or not at all.
static die_list ordered_parameters(Dwarf_Die *function)
{
    die_list own = parameters_of(function), ordered = {0};
    Dwarf_Die origin;
    if (!origin_of(function, &origin))
        return own;
    die_list declared = parameters_of(&origin);
    for (size_t i = 0; i < declared.count; i++) {
        size_t k = 0;
        while (k < own.count && !derives_from(own.items[k], &declared.items[i]))
            k++;
        // GCC declares a constructor with hidden parameters that only some of its variants take.
        if (k < own.count || i == 0 || !die_flag(&declared.items[i], DW_AT_artificial))
            vector_push(&ordered, k < own.count ? own.items[k] : declared.items[i]);
    }
    free(declared.items);
    free(own.items);
    return ordered;
}

// Reads a location that is one register, or one for each eight bytes.
static struct place registers_of(const Dwarf_Op *ops, size_t count, uint16_t machine)
{
    struct place place = {.kind = PLACE_REGISTERS};
    size_t part = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t atom = ops[i].atom;
        uint64_t number = atom == DW_OP_regx ? ops[i].number : (uint64_t)atom - DW_OP_reg0;
        if (atom == DW_OP_piece && (ops[i].number == 8 || (i + 1 == count && ops[i].number < 8)))
            part++;
        else if (part < COUNT_OF(place.parts) &&
                 (atom == DW_OP_regx || (atom >= DW_OP_reg0 && atom <= DW_OP_reg31)) &&
                 convention_register(machine, number, &place.parts[part].base,
                                     &place.parts[part].number))
            place.parts[part].present = true;
        else
            return (struct place){.why_not = removed};
    }
    return place;
}

// clang describes a bool as a register, masked and converted. Its lowest byte is the value.
static bool is_widened_bool(Dwarf_Die *die, const Dwarf_Op *ops, size_t count)
{
    bool widens =
        count > 2 && ops[0].atom >= DW_OP_breg0 && ops[0].atom <= DW_OP_breg31 && !ops[0].number;
    for (size_t i = 1; widens && i + 1 < count; i++) {
        bool mask =
            ops[i + 1].atom == DW_OP_and &&
            (ops[i].atom == DW_OP_lit1 || (ops[i].atom == DW_OP_constu && ops[i].number & 1));
        widens = mask || ops[i].atom == DW_OP_convert;
        i += mask;
    }
    return widens && type_of(die).kind == TYPE_BOOL;
}

static struct described describe(Dwarf_Die die, uint64_t entry, uint64_t body, uint16_t machine)
{
    struct described described = {die, .at_entry.why_not = removed};
    Dwarf_Attribute location;
    Dwarf_Addr base, start, end;
    Dwarf_Op *ops;
    size_t count;
    if (!dwarf_attr(&die, DW_AT_location, &location))
        return described;
    // The first entry counts even if its range is empty: the next describes a changed value.
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(&location, at, &base, &start, &end, &ops, &count)) > 0;) {
        described.located |= count > 0;
        described.listed = end != (Dwarf_Addr)-1;
        if (count && (start == entry || start == body || !described.listed)) {
            Dwarf_Op plain = {.atom = (uint8_t)(ops[0].atom - DW_OP_breg0 + DW_OP_reg0)};
            bool widened = is_widened_bool(&die, ops, count);
            described.at_entry =
                widened ? registers_of(&plain, 1, machine) : registers_of(ops, count, machine);
            described.computed = !widened && ops[count - 1].atom == DW_OP_stack_value;
            break;
        }
    }
    return described;
}

static bool shares_register(const struct place *a, size_t part, const struct place *b, size_t other)
{
    return a->kind == PLACE_REGISTERS && b->kind == PLACE_REGISTERS && a->parts[part].present &&
           b->parts[other].present && a->parts[part].base == b->parts[other].base &&
           a->parts[part].number == b->parts[other].number;
}

// Whether optimised code's debug information puts the value in another register than expected.
static bool contradicts(const struct described *described, const struct place *expected)
{
    for (size_t part = 0; part < COUNT_OF(expected->parts); part++)
        if (described->at_entry.parts[part].present && expected->kind != PLACE_NONE &&
            !shares_register(&described->at_entry, part, expected, part))
            return true;
    return false;
}

// Whether callers need not pass the value. LLVM stops passing one that the function never reads.
static bool is_unused(const struct described *described, const struct parameter *parameter,
                      struct compiler compiler)
{
    if (!compiler.llvm)
        return false;
    bool scalar = parameter->type.kind != TYPE_STRUCT && !parameter->place.indirect;
    return !described->located || described->computed ||
           (described->listed && scalar && parameter->place.kind == PLACE_REGISTERS &&
            described->at_entry.kind == PLACE_NONE);
}

// A place from the debug information alone. After `a = b`, two parameters claim one register, and
// nothing says whose argument it holds.
static struct place described_place(const struct described *all, size_t count, size_t which)
{
    const struct place *place = &all[which].at_entry;
    for (size_t i = 0; i < count * 4; i++)
        if (i / 4 != which && shares_register(place, i % 2, &all[i / 4].at_entry, i / 2 % 2))
            return (struct place){.why_not = removed};
    return *place;
}

static bool is_clone(const char *symbol)
{
    return symbol && !symbol_is_rust(symbol) && memchr(symbol, '.', symbol_stable_size(symbol));
}

// Old-style C definitions receive a float as a double.
static bool promotes(Dwarf_Die *function, const struct parameter *parameter)
{
    Dwarf_Die unit;
    int language = dwarf_srclang(dwarf_diecu(function, &unit, NULL, NULL));
    bool c = language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
             language == DW_LANG_C11;
    return c && parameter->type.kind == TYPE_FLOAT && parameter->type.size == sizeof(float) &&
           !die_flag(function, DW_AT_prototyped);
}

static void place_parameters(struct signature *signature, Dwarf_Die *die,
                             const struct described *described, const struct reads *reads)
{
    struct compiler compiler = compiler_of(die);
    struct convention convention = {signature->machine, .rust = compiler.rust};
    size_t count = signature->parameters.count;
    bool local = !die_flag(die, DW_AT_external) || compiler.rust, optimised = false;
    bool changed = signature->clone || die_number(die, DW_AT_calling_convention) > DW_CC_normal;
    bool result_changed = changed;
    signature->result.place = convention_result(&convention, &signature->result.type);
    for (size_t i = 0; i < count; i++) {
        struct parameter *parameter = &signature->parameters.items[i];
        parameter->place = convention_argument(&convention, &parameter->type);
        bool unused = is_unused(&described[i], parameter, compiler);
        // GCC's `register` variables have one register throughout, but only after the prologue.
        bool moved =
            contradicts(&described[i], &parameter->place) && (described[i].listed || compiler.llvm);
        changed |= moved || (unused && local);
        optimised |= described[i].listed;
        if (unused) {
            parameter->place = reads_narrow(reads, parameter->place, parameter->type.size);
            parameter->place.why_not = removed;
        }
        if (promotes(die, parameter))
            parameter->place = (struct place){.why_not = "the function has no prototype"};
    }
    optimised |= compiler.llvm || signature->clone;
    for (size_t i = 0; i < count; i++) {
        struct place *place = &signature->parameters.items[i].place;
        bool unknown = place->kind == PLACE_NONE && convention.lost && optimised &&
                       described[i].at_entry.kind != PLACE_NONE;
        if (changed || unknown)
            *place = described_place(described, count, i);
    }
    // DW_AT_call_all_calls, and GNU's form of it, mark optimised code.
    bool may_drop_result =
        local && !compiler.marks_changes &&
        (die_flag(die, DW_AT_call_all_calls) || die_flag(die, DW_AT_GNU_all_call_sites));
    if (signature->result.place.kind != PLACE_NONE && (result_changed || may_drop_result))
        signature->result.place = (struct place){
            .why_not = "the compiler may have removed the result of this local function or clone"};
}

// clang begins to describe parameters only there.
static uint64_t after_entry_sled(const struct binary *binary, uint64_t address)
{
    enum { X86_SLED = 11, AARCH64_SLED = 32 };
    for (size_t i = 0; i < binary->sleds.count; i++) {
        const struct binary_sled *sled = &binary->sleds.items[i];
        if (sled->function == address &&
            (sled->kind == SLED_ENTRY || sled->kind == SLED_ENTRY_WITH_ARGUMENT))
            return sled->address + (binary_machine(binary) == EM_AARCH64 ? AARCH64_SLED : X86_SLED);
    }
    return address;
}

static struct reads reads_at(const struct binary *binary, uint64_t address)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         binary_machine(binary) == EM_X86_64 &&
         (section = section_of_type(&binary->file, section, SHT_PROGBITS, &header));) {
        if (header.sh_flags & SHF_EXECINSTR && address - header.sh_addr < header.sh_size) {
            struct cursor code = section_bytes(section);
            return cursor_take(&code, address - header.sh_addr) ? reads_find(code)
                                                                : (struct reads){0};
        }
    }
    return (struct reads){0};
}

struct signature signature_read(struct binary *binary, uint64_t address, const char *symbol)
{
    uint16_t machine = binary_machine(binary);
    struct signature signature = {machine, .clone = is_clone(symbol), .result.name = "return"};
    Dwarf_Die function, *die = &function;
    if (!subprogram_at(binary, address, die))
        return signature;
    uint64_t body = after_entry_sled(binary, address);
    struct reads reads = reads_at(binary, body);
    die_list dies = ordered_parameters(die);
    SCOPED(free_pointer) struct described *described = xcalloc(dies.count + 1, sizeof *described);
    for (size_t i = 0; i < dies.count; i++) {
        described[i] = describe(dies.items[i], address, body, machine);
        vector_push(&signature.parameters, (struct parameter){dwarf_diename(&dies.items[i]),
                                                              .type = type_of(&dies.items[i])});
    }
    free(dies.items);
    signature.result.type = type_of(die);
    // -g1 and assembly give a function's name and lines, but no types.
    signature.typed =
        dies.count || signature.result.type.kind != TYPE_VOID || die_flag(die, DW_AT_prototyped);
    place_parameters(&signature, die, described, &reads);
    return signature;
}

void signature_free(struct signature *signature)
{
    free(signature->parameters.items);
}
