#include "cc/listing.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// The large code model with -fPIC takes this many instructions to reach a hook.
enum { LONGEST_HOOK = 6 };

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

static const struct hook *hook_named_in(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        if (strstr(text, hooks[i].name))
            return &hooks[i];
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
    return suffix && (suffix[5] == ',' || suffix[5] == '.');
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
        if (after_prefix(text, "1:\t"))
            return LINE_INSTRUCTION;
        return name_hash(text) == *announced ? LINE_FUNCTION : LINE_LABEL;
    }
    if (*start != '.')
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

// GCC opens an entry hook with the label `1:`, and ends it with a call.
static void mark_entry(struct listing *listing, size_t first)
{
    struct line *lines = listing->items;
    const struct hook *hook = NULL;
    size_t last = first;
    for (;; last++) {
        if (last == listing->count || last - first == LONGEST_HOOK ||
            lines[last].kind != LINE_INSTRUCTION)
            return;
        const char *text = lines[last].text + (last == first ? strlen("1:") : 0);
        hook = hook ? hook : hook_named_in(text);
        if (operands_of(text, "call"))
            break;
    }
    if (!hook)
        return;
    bool saves_chain = first > 0 && last + 1 < listing->count &&
                       (is_instruction_on(&lines[first - 1], "pushq", "r10") ||
                        is_instruction_on(&lines[first - 1], "push", "r10"));
    first -= saves_chain;
    last += saves_chain;
    lines[first] = (struct line){lines[first].text, LINE_ENTRY, (uint8_t)hook->demand, saves_chain,
                                 hook->is_late};
    while (first < last)
        lines[++first].kind = LINE_ENTRY_REST;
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
        if (listing->items[i].kind == LINE_INSTRUCTION &&
            after_prefix(listing->items[i].text, "1:"))
            mark_entry(listing, i);
    }
}

void listing_free(struct listing *listing)
{
    free(listing->items);
}
