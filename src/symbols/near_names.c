// Suggests names for a pattern that matched nothing.
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/strings.h"
#include "symbols/name_parts.h"
#include "symbols/names.h"

enum { HINT_WIDTH = 80, SHORTEST_PART = 3, PART_DISTANCE = 3 };

// A name as it is compared: in lower case, with no wildcards or template arguments.
struct word {
    char text[LONGEST_WORD + 1];
    size_t size;
};

static struct word word_from(const char *name, size_t from, size_t to)
{
    SCOPED(free_pointer) char *plain = xmalloc(to - from + 1);
    name_copy(plain, name, from, to, OMIT_TAGS | OMIT_TEMPLATE_ARGUMENTS);
    struct word word = {0};
    for (const char *at = plain; *at && word.size < LONGEST_WORD; at++)
        if (*at != '*')
            word.text[word.size++] = (char)tolower((unsigned char)*at);
    return word;
}

static unsigned word_distance(const struct word *typed, const struct word *word)
{
    unsigned distance = edit_distance(typed->text, typed->size, word->text, word->size,
                                      (unsigned)(typed->size + 2) / 3);
    if (typed->size >= SHORTEST_PART && strstr(word->text, typed->text))
        distance = MIN(distance, PART_DISTANCE + (unsigned)(word->size - typed->size) / 4);
    return distance;
}

static unsigned name_distance(const char *pattern, const char *name)
{
    struct name_parts parts = name_split(pattern);
    struct word typed = word_from(pattern, parts.base, parts.parameters);
    parts = name_split(name);
    struct word whole = word_from(name, parts.base, parts.parameters);
    unsigned distance = word_distance(&typed, &whole);
    if (parts.last == parts.base)
        return distance;
    struct word last = word_from(name, parts.last, parts.parameters);
    return MIN(distance, word_distance(&typed, &last));
}

static bool is_offered(const struct near_names *near, const char *name)
{
    SCOPED(free_pointer) char *bare = name_bare(name);
    for (size_t i = 0; i < near->count; i++) {
        SCOPED(free_pointer) char *other = name_bare(near->names[i]);
        if (strcmp(bare, other) == 0)
            return true;
    }
    return false;
}

void near_names_offer(struct near_names *near, const char *name)
{
    unsigned distance = name_distance(near->pattern, name);
    size_t at = near->count;
    while (at && near->distances[at - 1] > distance)
        at--;
    if (distance == UINT_MAX || at == COUNT_OF(near->names) || is_offered(near, name))
        return;
    near->count = MIN(near->count + 1, COUNT_OF(near->names));
    for (size_t i = near->count - 1; i > at; i--) {
        near->names[i] = near->names[i - 1];
        near->distances[i] = near->distances[i - 1];
    }
    near->names[at] = name;
    near->distances[at] = distance;
}

char *near_names_hint(const struct near_names *near)
{
    char *hint = NULL;
    for (size_t i = 0; i < near->count; i++) {
        SCOPED(free_pointer) char *bare = name_bare(near->names[i]);
        SCOPED(free_pointer) char *shown = name_shorten(bare, HINT_WIDTH);
        const char *separator = i + 1 == near->count ? " or " : ", ";
        string_append(&hint, "%s%s", i ? separator : "; did you mean ", shown);
    }
    string_append(&hint, "%s", near->count ? "?" : "");
    return hint;
}
