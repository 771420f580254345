#include "cc/listing.h"

#include <ctype.h>
#include <string.h>

// The large code model with -fPIC takes this many instructions to reach a hook.
enum { LONGEST_HOOK = 6 };

// What -mnop-mcount puts in place of the call.
#define NOP_HOOK "0x0f, 0x1f, 0x44, 0x00, 0x00"

static const struct hook {
    const char *name;
    enum demand demand;
    bool is_late;
} hooks[] = {
    {"__fentry__", DEMAND_NONE, false},
    {"__fluoro_always__", DEMAND_ALWAYS, false},
    {"__fluoro_log_args__", DEMAND_ARGUMENT, false},
    {"mcount", DEMAND_NONE, true},
};

static bool is_symbol_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static const struct hook *hook_named_in(const char *text)
{
    for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        for (const char *at = text; (at = strstr(at, hook->name)); at++)
            if (at > text && !is_symbol_character(at[-1]) &&
                !is_symbol_character(at[strlen(hook->name)]))
                return hook;
    }
    return NULL;
}

bool listing_mentions_hooks(const char *text)
{
    return hook_named_in(text) || strstr(text, "__return__");
}

const char *operands_of(const char *text, const char *mnemonic)
{
    const char *rest = after_prefix(text + strspn(text, " \t"), mnemonic);
    if (!rest || (*rest && !isspace((unsigned char)*rest)))
        return NULL;
    return rest + strspn(rest, " \t");
}

uint64_t name_hash(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325; // FNV-1a
    for (size_t left = strcspn(text, ",: \t"); left; left--)
        hash = (hash ^ (unsigned char)*text++) * 0x100000001b3;
    return hash;
}

static bool is_cold_part(const char *name)
{
    const char *suffix = strstr(name, ".cold");
    return suffix && suffix[5] && strchr(",.\"", suffix[5]);
}

static bool is_instruction_on(const struct line *line, const char *mnemonic, const char *operand)
{
    const char *operands =
        line->kind == LINE_INSTRUCTION ? operands_of(line->text, mnemonic) : NULL;
    return operands && strcmp(operands + (operands[0] == '%'), operand) == 0;
}

// `announced` is the hash of the name that .type last called a function.
static enum line_kind classify(struct listing *listing, const char *text, uint64_t *announced)
{
    const char *start = text + strspn(text, " \t"), *rest;
    if (!*start || *start == '#')
        return LINE_OTHER;
    if (start == text && strchr(text, ':')) {
        if ((rest = after_prefix(text, "1:")) && *rest)
            return LINE_INSTRUCTION;
        return name_hash(text) == *announced ? LINE_FUNCTION : LINE_LABEL;
    }
    if (*start != '.' || ((rest = operands_of(start, ".byte")) && strcmp(rest, NOP_HOOK) == 0))
        return LINE_INSTRUCTION;
    if (operands_of(start, ".text") || operands_of(start, ".section"))
        return LINE_SECTION;
    if ((rest = operands_of(start, ".type")) && strstr(rest, "@function") && !is_cold_part(rest))
        *announced = name_hash(rest);
    else if ((rest = operands_of(start, ".file")) && *rest == '"' && !listing->file)
        listing->file = rest;
    else if (operands_of(start, ".intel_syntax"))
        listing->intel = true;
    return LINE_OTHER;
}

bool is_filler(const char *text)
{
    return operands_of(text, "endbr64") || operands_of(text, "nop") || operands_of(text, "ud2");
}

// The hook whose instructions start at line `first`, or NULL. Sets `last` to the line of its call.
static const struct hook *hook_at(const struct listing *listing, size_t first, size_t *last)
{
    const struct hook *hook = NULL;
    for (*last = first; *last < MIN(listing->count, first + LONGEST_HOOK); ++*last) {
        const struct line *line = &listing->items[*last];
        const char *text = after_prefix(line->text, "1:") ?: line->text;
        if (line->kind != LINE_INSTRUCTION)
            break;
        if (*last == first && strstr(text, NOP_HOOK))
            return &hooks[0];
        hook = hook ? hook : hook_named_in(text);
        // Only a labelled hook works out an address before it names its target.
        if (!hook && !after_prefix(listing->items[first].text, "1:"))
            break;
        if (operands_of(text, "call"))
            return hook;
    }
    return NULL;
}

// The next line, from `at` on, with an instruction that does something.
static size_t skip_filler(const struct listing *listing, size_t at)
{
    const struct line *lines = listing->items;
    while (at < listing->count && lines[at].kind != LINE_FUNCTION &&
           (lines[at].kind != LINE_INSTRUCTION || is_filler(lines[at].text)))
        at++;
    return at;
}

static bool moves_chain(const struct listing *listing, size_t at, const char *short_form,
                        const char *long_form)
{
    return at < listing->count && (is_instruction_on(&listing->items[at], short_form, "r10") ||
                                   is_instruction_on(&listing->items[at], long_form, "r10"));
}

static void mark_hook(struct line *lines, size_t first, size_t last, const struct hook *hook)
{
    lines[first] = (struct line){lines[first].text, LINE_ENTRY, (uint8_t)hook->demand,
                                 .is_late = hook->is_late};
    while (first < last)
        lines[++first].kind = LINE_ENTRY_REST;
}

// An entry hook is the first thing that a function does, but a nested function pushes its static
// chain before the hook and pops it after.
static bool mark_entry(struct listing *listing, size_t label)
{
    struct line *lines = listing->items;
    size_t push = skip_filler(listing, label + 1), last;
    bool saves_chain = moves_chain(listing, push, "push", "pushq");
    size_t first = saves_chain ? skip_filler(listing, push + 1) : push;
    const struct hook *hook = hook_at(listing, first, &last);
    if (!hook || hook->is_late)
        return false;
    size_t pop = skip_filler(listing, last + 1);
    if (saves_chain && !moves_chain(listing, pop, "pop", "popq"))
        return false;
    mark_hook(lines, first, last, hook);
    if (saves_chain) {
        lines[first].kind = lines[pop].kind = LINE_ENTRY_REST;
        mark_hook(lines, push, push, hook);
        lines[push].saves_chain = true;
    }
    return true;
}

// A link with LTO gives calls to mcount to the functions of files that were compiled without us.
// Before GCC 16 the label `1:` tells these from a program's own calls to something of that name.
static void mark_late_entry(struct listing *listing, size_t label)
{
    bool from_link = listing->file && strcmp(listing->file, "\"<artificial>\"") == 0;
    struct line *lines = listing->items;
    for (size_t at = label + 1, last; at < listing->count && lines[at].kind != LINE_FUNCTION;
         at++) {
        bool may_be_hook = from_link || after_prefix(lines[at].text, "1:");
        const struct hook *hook = may_be_hook ? hook_at(listing, at, &last) : NULL;
        if (!hook || !hook->is_late)
            continue;
        mark_hook(lines, at, last, hook);
        if (moves_chain(listing, at - 1, "push", "pushq") &&
            moves_chain(listing, last + 1, "pop", "popq"))
            lines[at - 1].kind = lines[last + 1].kind = LINE_ENTRY_REST;
        return;
    }
}

void listing_parse(struct listing *listing, char *text)
{
    bool in_user_text = false;
    uint64_t announced = 0;
    while (text && *text) {
        struct line line = {.text = strsep(&text, "\n"), .kind = LINE_USER};
        if (strcmp(line.text, "#APP") == 0)
            in_user_text = true;
        else if (strcmp(line.text, "#NO_APP") == 0)
            in_user_text = false;
        else if (!in_user_text)
            line.kind = (uint8_t)classify(listing, line.text, &announced);
        if (is_instruction_on(&line, "call", "__return__"))
            line.kind = LINE_RETURN;
        vector_push(listing, line);
    }
    for (size_t i = 0; i < listing->count; i++) {
        if (listing->items[i].kind == LINE_FUNCTION && !mark_entry(listing, i))
            mark_late_entry(listing, i);
    }
}
