// Matching takes several rounds, from the strictest rule to the loosest. In each, the functions
// that are still single get a key, and those pair up whose key is theirs alone on both sides.
#include "analysis/compare/identity.h"

#include <stdlib.h>

#include "base/index.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "symbols/names.h"

enum rule_flags {
    BY_ADDRESS = 1,
    BY_OBJECT = 2,
    BY_SYMBOL = 4, // a constructor's variants share a name
    BY_LINE = 8,
    ANY_CLONE = 16,     // f and f [clone .isra.0] are one
    IN_ORDER = 32,      // functions that share a key pair up as they come
    BY_LINK_ORDER = 64, // units of one name are numbered, as in util.c#2
};

enum { WHOLE_PATH = 1000 };

struct rule {
    unsigned flags;
    unsigned path_parts; // how many of the last parts of the unit and the file must agree
};

static const struct rule rules[] = {
    {BY_ADDRESS | IN_ORDER, 0},
    {BY_OBJECT | BY_SYMBOL, WHOLE_PATH},
    {BY_OBJECT | BY_SYMBOL, 4},
    {BY_OBJECT | BY_SYMBOL, 2},
    {BY_OBJECT | BY_SYMBOL, 1},
    {BY_SYMBOL, WHOLE_PATH},
    {BY_SYMBOL, 4},
    {BY_SYMBOL, 3},
    {BY_SYMBOL, 2},
    {BY_SYMBOL, 1},
    {BY_SYMBOL | BY_LINE, 1},
    {BY_SYMBOL | BY_LINK_ORDER, 1},
    {BY_LINE, 1},
    {ANY_CLONE, 3},
    {ANY_CLONE, 2},
    {ANY_CLONE, 1},
    {BY_OBJECT | BY_SYMBOL, 0},
    {BY_SYMBOL, 0},
    {ANY_CLONE, 0},
    {BY_OBJECT | BY_SYMBOL | IN_ORDER, 1},
    {BY_SYMBOL | IN_ORDER, 1},
};

struct side {
    const struct function_list *catalog;
    uint32_t *partners;
    struct map origins; // the hashes of its functions' origins, whole and by their last part
};

static const char *path_tail(const char *path, unsigned parts)
{
    if (!path)
        return "";
    const char *tail = path + strlen(path);
    while (tail > path && (tail[-1] != '/' || --parts))
        tail--;
    return tail;
}

static const struct trace_object *object_of(const struct side *side,
                                            const struct trace_function *function)
{
    static const struct trace_object none = {"", ""};
    const struct function_list *catalog = side->catalog;
    return function->object < catalog->object_count ? &catalog->objects[function->object] : &none;
}

// 0 if the rule does not apply to the function.
static uint64_t key_of(const struct side *side, size_t index, const struct rule *rule)
{
    const struct trace_function *function = &side->catalog->functions[index];
    const struct trace_object *object = object_of(side, function);
    const char *clone = rule->flags & ANY_CLONE ? strstr(function->name, " [clone ") : NULL;
    // Releases may spell one symbol's name differently, so the name stays out where there is a
    // symbol.
    bool by_name = !(rule->flags & (BY_SYMBOL | BY_ADDRESS)) || !*function->symbol;
    size_t length = clone ? (size_t)(clone - function->name) : strlen(function->name);
    uint64_t key = XXH3_64bits(function->name, by_name ? length : 0);
    if (rule->flags & BY_ADDRESS)
        return *object->build_id ? hash_text(key + function->address, object->build_id) : 0;
    if (rule->flags & BY_OBJECT)
        key = hash_text(key, path_base(object->path));
    if (rule->flags & BY_SYMBOL)
        key = XXH3_64bits_withSeed(function->symbol, symbol_stable_size(function->symbol), key);
    if (rule->flags & BY_LINE)
        key += function->line;
    if (rule->path_parts) {
        const char *unit = path_tail(function->unit, rule->path_parts);
        key =
            XXH3_64bits_withSeed(unit, strcspn(unit, rule->flags & BY_LINK_ORDER ? "" : "#"), key);
        key = hash_text(key, path_tail(function->file, rule->path_parts));
    }
    return key;
}

// The source that a function belongs to, or NULL.
static const char *origin_of(const struct trace_function *function)
{
    if (!function->unit || !function->file)
        return function->unit ? function->unit : function->file;
    const char *unit = path_base(function->unit);
    const char *file = path_base(function->file);
    bool own_file = strcspn(unit, "#") == strlen(file) && strncmp(unit, file, strlen(file)) == 0;
    return own_file ? function->file : function->unit;
}

static void list_origins(struct side *side)
{
    for (size_t i = 0; i < side->catalog->function_count; i++) {
        const char *origin = origin_of(&side->catalog->functions[i]);
        if (origin) {
            map_put(&side->origins, hash_text(0, origin), 1);
            map_put(&side->origins, hash_text(0, path_base(origin)), 1);
        }
    }
}

// Whether two sources differ, and are not one that was renamed: a side has both.
static bool both_exist(const struct side *from, const char *a, const struct side *to, const char *b)
{
    return strcmp(a, b) != 0 &&
           (map_get(&to->origins, hash_text(0, a)) || map_get(&from->origins, hash_text(0, b)));
}

// Each recording may have called only one of two namesakes, which then look unique.
static bool are_namesakes(const struct side *from, uint32_t from_index, const struct side *to,
                          uint32_t to_index)
{
    const struct trace_function *a = &from->catalog->functions[from_index];
    const struct trace_function *b = &to->catalog->functions[to_index];
    const char *build = object_of(from, a)->build_id;
    if (*build && strcmp(build, object_of(to, b)->build_id) == 0)
        return a->address != b->address;
    if (!a->unit || !b->unit)
        return false;
    const char *here = origin_of(a);
    const char *there = origin_of(b);
    return (strchr(here, '/') && strchr(there, '/') && both_exist(from, here, to, there)) ||
           both_exist(from, path_base(here), to, path_base(there));
}

// The single functions of one side, chained by key in their order. Links are numbers plus one.
struct chains {
    struct index first;
    uint32_t *next;
};

static struct chains chain_singles(const struct side *side, const struct rule *rule)
{
    struct chains chains = {.next = xcalloc(side->catalog->function_count, sizeof *chains.next)};
    for (size_t i = side->catalog->function_count; i--;) {
        uint64_t key = side->partners[i] == TRACE_NONE ? key_of(side, i, rule) : 0;
        if (key) {
            chains.next[i] = index_get(&chains.first, key);
            index_put(&chains.first, key, i);
        }
    }
    return chains;
}

static void chains_free(struct chains *chains)
{
    index_free(&chains->first);
    free(chains->next);
}

// Returns the number of new pairs.
static size_t match_round(struct side *from, struct side *to, const struct rule *rule)
{
    SCOPED(chains_free) struct chains here = chain_singles(from, rule);
    SCOPED(chains_free) struct chains there = chain_singles(to, rule);
    size_t pairs = 0;
    for (size_t i = 0; i < here.first.map.capacity; i++) {
        const struct map_entry *entry = &here.first.map.entries[i];
        uint32_t a = entry->value ? index_get(&here.first, entry->key) : NO_INDEX;
        uint32_t b = entry->value ? index_get(&there.first, entry->key) : NO_INDEX;
        if (b != NO_INDEX && !(rule->flags & IN_ORDER) &&
            (here.next[a] != NO_INDEX || there.next[b] != NO_INDEX))
            continue;
        for (; a != NO_INDEX && b != NO_INDEX; a = here.next[a], b = there.next[b]) {
            if (!are_namesakes(from, a, to, b)) {
                from->partners[a] = b;
                to->partners[b] = a;
                pairs++;
            }
        }
    }
    return pairs;
}

static struct side side_new(const struct function_list *catalog)
{
    struct side side = {catalog, .partners = xcalloc(catalog->function_count, sizeof(uint32_t))};
    for (size_t i = 0; i < catalog->function_count; i++)
        side.partners[i] = TRACE_NONE;
    list_origins(&side);
    return side;
}

uint32_t *identity_match(const struct function_list *from, const struct function_list *to)
{
    struct side here = side_new(from);
    struct side there = side_new(to);
    size_t possible = MIN(from->function_count, to->function_count);
    for (size_t i = 0; possible && i < COUNT_OF(rules); i++)
        possible -= match_round(&here, &there, &rules[i]);
    map_free(&here.origins);
    map_free(&there.origins);
    free(here.partners);
    return there.partners;
}
