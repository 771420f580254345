// What a file's own symbols and sections tell the analysis. A debug file is not consulted, so that
// installing one changes names and never what is patched.
#include "base/strings.h"
#include "format/control.h"
#include "patch/analysis.h"

// The functions that the runtime calls, which a probe would otherwise enter from within itself, or
// count as the program's. A test holds this list against the runtime's imports.
static const char runtime_imports[] =
    "__cxa_atexit __errno_location __register_atfork dl_iterate_phdr getauxval makecontext "
    "pthread_self pthread_key_create pthread_setspecific";

// A symbol or a section that decides for the whole file.
static const struct {
    const char *name;
    enum refusal refusal;
} markers[] = {
    {".gopclntab", REFUSAL_FOREIGN},    {".note.go.buildid", REFUSAL_FOREIGN},
    {"caml_program", REFUSAL_FOREIGN},  {"caml_start_program", REFUSAL_FOREIGN},
    {"stg_ap_0_fast", REFUSAL_FOREIGN}, {"_rtld_global", REFUSAL_LOADER},
};

static const char start_up[] =
    "_init _fini frame_dummy register_tm_clones deregister_tm_clones __do_global_dtors_aux";

static void check_marker(struct analysis *analysis, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (*name == *markers[i].name && strcmp(name, markers[i].name) == 0)
            analysis->refusal = markers[i].refusal;
}

static enum hook hook_named(const char *name)
{
    return strcmp(name, "_dl_debug_state") == 0   ? HOOK_LOADER
           : strcmp(name, "_dl_find_object") == 0 ? HOOK_FIND_OBJECT
                                                  : HOOK_NONE;
}

static void apply_name(struct analysis *analysis, struct part *part, const char *name)
{
    bool cold = strstr(name, ".cold") || strstr(name, ".__part.");
    part->named_cold |= cold;
    part->named |= !cold;
    if (listed(name, runtime_imports))
        refuse(analysis, part, REFUSAL_RUNTIME);
    if (strcmp(name, "vfork") == 0)
        refuse(analysis, part, REFUSAL_ODD_RETURN);
    part->hook = part->hook ? part->hook : hook_named(name);
}

static void apply_symbol(struct analysis *analysis, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    if (!is_function && (type != STT_NOTYPE || GELF_ST_BIND(symbol->st_info) == STB_LOCAL))
        return;
    const struct section *section = code_section(analysis->code, symbol->st_value);
    if (!section || !section->executable)
        return;
    struct part *part = part_at(analysis, symbol->st_value);
    struct instruction *at = instruction_at(analysis, symbol->st_value);
    if (part && part->start == symbol->st_value) {
        apply_name(analysis, part, name);
        part->resolver |= type == STT_GNU_IFUNC;
        return;
    }
    if (at)
        at->traits |= PINNED;
    if (part)
        refuse(analysis, part, REFUSAL_ENTERED_INSIDE);
    else if (is_function)
        vector_push(&analysis->loose_functions,
                    (struct plan_function){.address = (uint32_t)symbol->st_value,
                                           .refusal = listed(name, start_up)
                                                          ? REFUSAL_START_UP
                                                          : REFUSAL_NO_UNWIND_INFO});
}

static void apply_table(struct analysis *analysis, uint32_t type)
{
    for (struct symbol_walk walk = symbol_walk(&analysis->code->binary->file, type);
         symbol_next(&walk);) {
        check_marker(analysis, walk.name);
        apply_symbol(analysis, &walk.symbol, walk.name);
    }
}

bool plan_has_hooks(const struct binary *binary)
{
    for (struct symbol_walk walk = symbol_walk(&binary->file, SHT_DYNSYM); symbol_next(&walk);)
        if (hook_named(walk.name))
            return true;
    return false;
}

// The runtime's code has a section of its own in an executable that links it, until BOLT moves it.
static void refuse_runtime(struct analysis *analysis)
{
    const struct section *text = code_section_named(analysis->code, RUNTIME_SECTION);
    bool scattered = !text || binary_section(analysis->code->binary, BOLT_SECTION, NULL);
    if (scattered && code_section_named(analysis->code, CONTROL_SECTION))
        analysis->refusal = REFUSAL_RUNTIME;
    for (size_t i = 0; text && i < analysis->parts.count; i++)
        if (analysis->parts.items[i].start - text->address < text->size)
            analysis->parts.items[i].refusal = REFUSAL_RUNTIME;
}

// Sleds are rewritten while the program runs, so no byte of their functions is ours to use.
static void refuse_sleds(struct analysis *analysis)
{
    size_t count;
    const struct binary_sled *sleds = binary_sleds(analysis->code->binary, &count);
    for (size_t i = 0; i < count; i++) {
        struct part *part = part_at(analysis, sleds[i].address);
        if (part)
            part->refusal = REFUSAL_SLEDS;
    }
}

void symbols_apply(struct analysis *analysis)
{
    if (analysis->code->changes)
        analysis->refusal = REFUSAL_CHANGING_CODE;
    for (size_t i = 0; i < analysis->code->sections.count; i++)
        check_marker(analysis, analysis->code->sections.items[i].name);
    apply_table(analysis, SHT_SYMTAB);
    apply_table(analysis, SHT_DYNSYM);
    struct part *first = part_at(analysis, analysis->code->binary->file.header.e_entry);
    if (first && !first->starts_frame)
        refuse(analysis, first, REFUSAL_START_UP);
    refuse_runtime(analysis);
    refuse_sleds(analysis);
}
