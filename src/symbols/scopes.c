// Follows an address down through the inlined calls of its function.
#include <dwarf.h>

#include "symbols/binary.h"
#include "symbols/code.h"

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &value) == 0 ? value : 0;
}

static const char *symbol_of(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    const char *symbol = NULL;
    for (size_t i = 0; !symbol && i < COUNT_OF(names); i++)
        symbol = dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));
    return symbol ? symbol : "(inlined)";
}

static struct source_scope scope_of(struct binary *binary, Dwarf_Die *die, const char *symbol)
{
    return (struct source_scope){.symbol = symbol,
                                 .declared_file = source_file(binary, die, DW_AT_decl_file),
                                 .declared_line = (uint32_t)die_number(die, DW_AT_decl_line)};
}

// Moves `die` to its child that holds the address, if it has one.
static bool descend(Dwarf_Die *die, uint64_t address)
{
    Dwarf_Die child;
    for (int end = dwarf_child(die, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&child, address) > 0) {
            *die = child;
            return true;
        }
    }
    return false;
}

size_t binary_scopes_at(struct binary *binary, uint64_t address,
                        struct source_scope scopes[MAX_SCOPES])
{
    struct source_scope *scope = scopes;
    *scope = (struct source_scope){0};
    if (binary->no_lines)
        return 1;
    Dwarf_Die die;
    bool described = subprogram_at(binary, address, &die);
    if (described)
        *scope = scope_of(binary, &die, NULL);
    while (described && scope < scopes + MAX_SCOPES - 1 && descend(&die, address)) {
        if (dwarf_tag(&die) != DW_TAG_inlined_subroutine)
            continue;
        scope->file = source_file(binary, &die, DW_AT_call_file);
        scope->line = (uint32_t)die_number(&die, DW_AT_call_line);
        *++scope = scope_of(binary, &die, symbol_of(&die));
    }
    struct binary_location location = line_at(binary, address);
    scope->file = location.file;
    scope->line = location.line;
    return (size_t)(scope - scopes) + 1;
}
