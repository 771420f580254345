#include "cc/sleds.h"

#include <stdlib.h>
#include <string.h>

#include "base/index.h"
#include "base/memory.h"
#include "cc/listing.h"

enum { KIND_ENTRY, KIND_EXIT, KIND_TAIL, KIND_LOG_ARGUMENT };
enum { MAP_VERSION = 2, MAP_PADDING = 13 };

// Written as bytes, which read the same in either syntax.
#define JUMP_OVER_NOP "0xeb,0x09,0x66,0x0f,0x1f,0x84,0x00,0x00,0x02,0x00,0x00"
#define RETURN_AND_NOP "0xc3,0x2e,0x66,0x0f,0x1f,0x84,0x00,0x00,0x02,0x00,0x00"
#define MOVE_R10_TO_R11 "\t.byte 0x4d,0x89,0xd3\n"
#define MOVE_R11_TO_R10 "\t.byte 0x4d,0x89,0xda\n"

// Labels carry the number of the line that they stand for.
struct rewriter {
    const struct listing *listing;
    const struct policy *policy;
    const char *source;
    FILE *out;
    uint64_t section;     // a hash of the current one
    struct index anchors; // by section: the line of its first function with sleds
};

// The lines from a function's label up to the next function's.
struct function {
    size_t first, end;
    struct verdict verdict;
};

static bool is_plain_return(const char *text)
{
    const char *rest = operands_of(text, "rep");
    if (!rest)
        rest = operands_of(text, "rep;");
    rest = operands_of(rest ? rest : text, "ret");
    return rest && (!*rest || *rest == '#');
}

// The kind of sled that replaces a line, or -1.
static int sled_at(const struct rewriter *r, const struct function *f, size_t at)
{
    const struct line *line = &r->listing->items[at];
    if (line->kind == LINE_ENTRY && f->verdict.entries)
        return f->verdict.logs_argument ? KIND_LOG_ARGUMENT : KIND_ENTRY;
    if (line->kind == LINE_RETURN && f->verdict.exits && at + 1 < f->end)
        return is_plain_return(line[1].text) ? KIND_EXIT : KIND_TAIL;
    return -1;
}

// A jump back to an earlier label stands for a loop, unless it leaves the .cold part.
static bool has_loop(const struct line *lines, const struct function *f)
{
    SCOPED(map_free) struct map labels = {0};
    for (size_t at = f->first; at < f->end; at++) {
        const char *text = lines[at].text + strspn(lines[at].text, " \t"), *target;
        if (lines[at].kind == LINE_LABEL && strstr(text, ".cold"))
            break;
        if (lines[at].kind == LINE_LABEL)
            map_put(&labels, name_hash(text), 1);
        else if (lines[at].kind == LINE_INSTRUCTION && *text == 'j' &&
                 (target = strstr(text, ".L")) && map_get(&labels, name_hash(target)))
            return true;
    }
    return false;
}

// The function's symbol, which GCC 16 quotes in Intel's syntax. The caller frees it.
static char *symbol_of(const struct rewriter *r, const struct function *f)
{
    const char *label = r->listing->items[f->first].text;
    label += *label == '"';
    return xasprintf("%.*s", (int)strcspn(label, ":\""), label);
}

// GCC gives a function both kinds of hook or neither, but for a thunk that is only a jump. Return
// hooks alone therefore mean an entry hook that we do not know.
static bool check_hooks(const struct rewriter *r, const struct function *f, struct error *err)
{
    bool enters = false, returns = false;
    for (size_t at = f->first; at < f->end; at++) {
        enters |= r->listing->items[at].kind == LINE_ENTRY;
        returns |= r->listing->items[at].kind == LINE_RETURN;
    }
    SCOPED(free_pointer) char *name = symbol_of(r, f);
    if (enters || !returns || r->policy->disabled || after_prefix(name, "_ZT"))
        return true;
    return error_set(err, ERR_DATA,
                     "cannot place sleds in %s of %s: GCC's assembly for it does not begin with a "
                     "call to __fentry__; remove any -mfentry-name or fentry_name attribute, "
                     "compile this file with -fno-xray-instrument, or use clang",
                     name, r->source);
}

static struct verdict judge(const struct rewriter *r, const struct function *f)
{
    const struct line *lines = r->listing->items, *entry = NULL;
    struct candidate candidate = {.source = r->source};
    bool has_user_text = false, has_own_code = false;
    for (size_t at = f->first; at < f->end; at++) {
        if (lines[at].kind == LINE_ENTRY) {
            entry = &lines[at];
        } else if (lines[at].kind == LINE_INSTRUCTION) {
            candidate.instructions++;
            has_own_code = has_own_code || !is_filler(lines[at].text);
        } else if (lines[at].kind == LINE_USER) {
            has_user_text = true;
        }
    }
    // A naked function returns where we cannot see it, so it gets no entry either.
    if (!entry || entry->is_late || (has_user_text && !has_own_code))
        return (struct verdict){0};
    SCOPED(free_pointer) char *name = symbol_of(r, f);
    candidate.name = name;
    candidate.demand = entry->demand;
    candidate.has_loop = r->policy->threshold > 1 && has_loop(lines, f);
    return policy_judge(r->policy, &candidate);
}

// The entries follow their code through COMDAT selection ("?") and garbage collection ("o").
// Functions that share a text section share a map section too, because the assembler finds sections
// of one name by linear search.
static void write_map(struct rewriter *r, const struct function *f)
{
    fprintf(r->out, ".Lfluoro%zu:\n\t.pushsection xray_instr_map,\"ao?\",@progbits,.Lfluoro%zu\n",
            f->first, (size_t)index_intern(&r->anchors, r->section, f->first));
    for (size_t at = f->first; at < f->end; at++) {
        int kind = sled_at(r, f, at);
        if (kind >= 0)
            fprintf(r->out,
                    "\t.quad .Lfluoro%zu-.\n\t.quad .Lfluoro%zu-.\n\t.byte %d,%d,%d\n\t.zero %d\n",
                    at, f->first, kind, f->verdict.always, MAP_VERSION, MAP_PADDING);
    }
    fputs("\t.popsection\n", r->out);
}

static void write_sled(const struct rewriter *r, size_t at, const char *bytes)
{
    fprintf(r->out, "\t.p2align 1\n.Lfluoro%zu:\n\t.byte %s\n", at, bytes);
}

// Where an instruction names a register, or NULL.
static const char *find_register(const struct rewriter *r, const char *text, const char *name)
{
    for (const char *at = text + 1; (at = strstr(at, name)); at++) {
        bool opens = r->listing->intel ? strchr("\t [+", at[-1]) != NULL : at[-1] == '%';
        if (opens && strchr("\t ]),+-*", at[strlen(name)]))
            return at;
    }
    return NULL;
}

// Stock XRay's patch destroys r10, so a jump through it goes through r11, which is free here.
static void write_tail(const struct rewriter *r, size_t at)
{
    SCOPED(free_pointer) char *jump = xstrdup(r->listing->items[at + 1].text);
    if (*jump && find_register(r, jump, "r10") && !find_register(r, jump, "r11")) {
        fputs(MOVE_R10_TO_R11, r->out);
        for (const char *name; (name = find_register(r, jump, "r10"));)
            jump[name - jump + 2] = '1';
    }
    write_sled(r, at, JUMP_OVER_NOP);
    fprintf(r->out, "%s\n", jump);
}

// Likewise the static chain waits in r11, and not on the stack where GCC put it.
static void write_entry(const struct rewriter *r, size_t at)
{
    bool saves_chain = r->listing->items[at].saves_chain;
    if (saves_chain)
        fputs(MOVE_R10_TO_R11, r->out);
    write_sled(r, at, JUMP_OVER_NOP);
    if (saves_chain)
        fputs(MOVE_R11_TO_R10, r->out);
}

// A name tells sections apart, unless flags for a group or for retention make several of one name.
static uint64_t section_hash(const char *text)
{
    const char *operands = operands_of(text, ".section");
    if (!operands)
        return name_hash(".text");
    uint64_t hash = name_hash(operands);
    const char *flags = strstr(operands, ",\"");
    if (flags && strcspn(flags + 2, "GR") < strcspn(flags + 2, "\"")) {
        for (const char *comma = flags; comma; comma = strchr(comma + 1, ','))
            hash = hash * 31 + name_hash(comma + 1);
    }
    return hash;
}

static void write_function(struct rewriter *r, const struct function *f)
{
    bool keep_hook = r->policy->keep_hooks, mapped = false;
    for (size_t at = f->first; at < f->end; at++) {
        mapped |= sled_at(r, f, at) >= 0;
        keep_hook &= r->listing->items[at].demand == DEMAND_NONE;
    }
    for (size_t at = f->first; at < f->end; at++) {
        const struct line *line = &r->listing->items[at];
        int kind = sled_at(r, f, at);
        if (kind == KIND_EXIT)
            write_sled(r, at++, RETURN_AND_NOP);
        else if (kind == KIND_TAIL)
            write_tail(r, at++);
        else if (kind >= 0)
            write_entry(r, at);

        if (line->kind == LINE_ENTRY && !keep_hook)
            fputs("1:\n", r->out); // -mrecord-mcount refers to it
        bool is_hook = line->kind == LINE_ENTRY || line->kind == LINE_ENTRY_REST;
        if (is_hook ? keep_hook : line->kind != LINE_RETURN) {
            fputs(line->text, r->out);
            putc('\n', r->out);
        }
        if (line->kind == LINE_SECTION)
            r->section = section_hash(line->text);
        else if (line->kind == LINE_FUNCTION && mapped)
            write_map(r, f);
    }
}

// The path among `sources` whose base name the listing gives, or else that name.
static char *source_path(const struct listing *listing, const char *sources)
{
    char *name = xstrdup(listing->file ? listing->file + 1 : "");
    name[strcspn(name, "\"")] = '\0';
    SCOPED(free_pointer) char *copy = xstrdup(sources ? sources : "");
    for (char *rest = copy; rest;) {
        const char *path = strsep(&rest, "\n"), *slash = strrchr(path, '/');
        if (slash && strcmp(slash + 1, name) == 0) {
            free(name);
            return xstrdup(path);
        }
    }
    return name;
}

bool sleds_rewrite(char *text, const struct policy *policy, const char *sources, FILE *out,
                   struct error *err)
{
    SCOPED(vector_free) struct listing listing = {0};
    listing_parse(&listing, text);
    SCOPED(free_pointer) char *source = source_path(&listing, sources);
    struct rewriter r = {&listing, policy, source, out, .section = name_hash(".text")};
    bool placed = true;
    for (struct function f = {0}; placed && f.end < listing.count;) {
        f = (struct function){.first = f.end, .end = f.end + 1};
        while (f.end < listing.count && listing.items[f.end].kind != LINE_FUNCTION)
            f.end++;
        if (listing.items[f.first].kind == LINE_FUNCTION) {
            placed = check_hooks(&r, &f, err);
            f.verdict = judge(&r, &f);
        }
        write_function(&r, &f);
    }
    index_free(&r.anchors);
    return placed;
}
