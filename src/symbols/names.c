// Matches patterns with names, and shortens names.
#include "symbols/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"
#include "base/strings.h"
#include "base/text.h"
#include "symbols/name_parts.h"

enum { NARROWEST = 5 };

static bool form_matches(const char *pattern, const char *form)
{
    return strcmp(pattern, form) == 0 || fnmatch(pattern, form, 0) == 0;
}

// Every form is made of the name's own words, so a name that lacks the pattern's first is out.
static bool may_match(const char *pattern, const char *name)
{
    pattern += strspn(pattern, "*?");
    size_t size = 0;
    while (isalnum((unsigned char)pattern[size]) || pattern[size] == '_')
        size++;
    return memmem(name, strlen(name), pattern, size) != NULL;
}

// Tries the name from `start` to the end of each of its parts. `form` has room for the name.
static bool some_ending_matches(const char *pattern, const char *name, struct name_parts parts,
                                size_t start, unsigned omissions, char *form)
{
    char *end = name_copy(form, name, start, parts.parameters, omissions);
    const size_t stops[] = {parts.parameters, parts.qualifiers, parts.constraint, parts.clone,
                            strlen(name)};
    if (form_matches(pattern, form))
        return true;
    for (size_t i = 1; i < COUNT_OF(stops); i++) {
        if (stops[i] == stops[i - 1])
            continue;
        end = name_copy(end, name, stops[i - 1], stops[i], omissions & OMIT_TAGS);
        if (form_matches(pattern, form))
            return true;
    }
    return false;
}

static bool some_form_matches(const char *pattern, const char *name)
{
    if (!may_match(pattern, name))
        return false;
    if (!strpbrk(name, "(<[") || strcmp(pattern, name) == 0)
        return form_matches(pattern, name);
    struct name_parts parts = name_split(name);
    SCOPED(free_pointer) char *form = xmalloc(strlen(name) + 1);
    // `std::*` is not meant for every template that returns a std::string.
    bool with_return_type = parts.base && (pattern[0] == '*' || strchr(pattern, ' '));
    unsigned omissible = (strstr(name, "[abi:") || strchr(name, '@') ? OMIT_TAGS : 0) |
                         (memchr(name, '<', parts.parameters) ? OMIT_TEMPLATE_ARGUMENTS : 0);
    for (unsigned omissions = 0; omissions <= omissible; omissions++) {
        if (omissions & ~omissible)
            continue;
        if (some_ending_matches(pattern, name, parts, parts.base, omissions, form) ||
            (with_return_type && some_ending_matches(pattern, name, parts, 0, omissions, form)))
            return true;
    }
    return false;
}

// GNU's tools close nested templates with `> >`, and LLVM's with `>>`.
static char *with_joined_angles(const char *text)
{
    char *copy = xstrdup(text);
    for (char *at = copy; (at = strstr(at, "> >")); at++)
        memmove(at + 1, at + 2, strlen(at + 2) + 1);
    return copy;
}

bool name_matches(const char *pattern, const char *name)
{
    if (!strstr(pattern, "> >") && !strstr(name, "> >"))
        return some_form_matches(pattern, name);
    SCOPED(free_pointer) char *joined_pattern = with_joined_angles(pattern);
    SCOPED(free_pointer) char *joined_name = with_joined_angles(name);
    return some_form_matches(joined_pattern, joined_name);
}

static bool is_pointer_star(const char *pattern, const char *star)
{
    bool follows_type = star > pattern && !strchr("(<, :", star[-1]);
    return follows_type && star[1] && strchr(",)>&* ", star[1]);
}

bool pattern_is_exact(const char *pattern)
{
    for (const char *at = pattern; (at = strpbrk(at, "*?[")); at++) {
        bool literal = *at == '*' ? is_pointer_star(pattern, at)
                                  : !strncmp(at, "[]", 2) || !strncmp(at, "[abi:", 5) ||
                                        !strncmp(at, "[clone ", 7);
        if (!literal && (at == pattern || at[-1] != '\\'))
            return false;
    }
    return true;
}

// What follows `prefix` in the pattern, or NULL. `file::open` is a name.
static const char *after_kind(const char *pattern, const char *prefix)
{
    const char *rest = after_prefix(pattern, prefix);
    return rest && *rest != ':' ? rest : NULL;
}

bool pattern_needs_file(const char *pattern)
{
    return after_kind(pattern, "file:") != NULL;
}

static bool path_matches(const char *glob, const char *path)
{
    if (strncmp(glob, "./", 2) == 0)
        glob += 2;
    while (path && *path) {
        if (form_matches(glob, path))
            return true;
        path = strchr(path, '/');
        path = path ? path + 1 : NULL;
    }
    return false;
}

bool function_matches(const char *pattern, const struct trace_function *function,
                      const char *object_path)
{
    const char *glob = after_kind(pattern, "file:");
    if (glob)
        return path_matches(glob, function->file ? function->file : function->unit);
    glob = after_kind(pattern, "lib:");
    if (glob)
        return path_matches(glob, object_path);
    return name_matches(pattern, function->name) ||
           (function->symbol && strcmp(pattern, function->symbol) == 0);
}

char *name_bare(const char *name)
{
    struct name_parts parts = name_split(name);
    char *bare = xmalloc(parts.parameters - parts.base + 1);
    name_copy(bare, name, parts.base, parts.parameters, OMIT_TAGS);
    return bare;
}

// Cuts the middle out of the scope before the method, and then gives up what follows the method,
// until `shown` fits. Only a method that is too wide by itself is cut.
static void elide_scope(char *shown, size_t width)
{
    struct name_parts parts = name_split(shown);
    const size_t ends[] = {strlen(shown), parts.qualifiers, parts.parameters};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        shown[ends[i]] = '\0';
        size_t method = text_width(shown + parts.last);
        if (text_width(shown) <= width)
            return;
        if (parts.last > parts.base + strlen("::") && method + NARROWEST + strlen("::") <= width) {
            SCOPED(free_pointer) char *rest = xstrdup(shown + parts.last - strlen("::"));
            shown[parts.last - strlen("::")] = '\0';
            text_elide(shown, width - method - strlen("::"));
            memcpy(shown + strlen(shown), rest, strlen(rest) + 1);
            return;
        }
    }
    SCOPED(free_pointer) char *whole = xstrdup(shown);
    name_copy(shown, whole, parts.last, parts.parameters, OMIT_TEMPLATE_ARGUMENTS);
    text_elide(shown, MAX(width, (size_t)NARROWEST));
}

char *name_shorten(const char *name, size_t width)
{
    static const struct {
        unsigned base, parameters;
    } steps[] = {
        {0, 0},
        {ELIDE_INNER_TEMPLATE_ARGUMENTS, ELIDE_INNER_TEMPLATE_ARGUMENTS},
        {ELIDE_INNER_TEMPLATE_ARGUMENTS, ELIDE_TEMPLATE_ARGUMENTS},
        {ELIDE_INNER_TEMPLATE_ARGUMENTS | ELIDE_PARAMETERS, ELIDE_PARAMETERS},
        {ELIDE_TEMPLATE_ARGUMENTS | ELIDE_PARAMETERS, ELIDE_PARAMETERS},
    };
    char *shown = text_escape(name);
    if (text_width(shown) <= width)
        return shown;
    SCOPED(free_pointer) char *whole = xstrdup(shown);
    struct name_parts parts = name_split(whole);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        char *end =
            name_copy(shown, whole, parts.base, parts.parameters, steps[i].base | OMIT_TAGS);
        end = name_copy(end, whole, parts.parameters, parts.qualifiers,
                        steps[i].parameters | OMIT_TAGS);
        end = name_copy(end, whole, parts.qualifiers, parts.constraint, 0);
        name_copy(end, whole, parts.clone, strlen(whole), 0);
        if (text_width(shown) <= width)
            return shown;
    }
    elide_scope(shown, width);
    return shown;
}

const char *source_short_path(const char *path)
{
    const char *name = path_base(path);
    if (!has_suffix(name, ".rs"))
        return name;
    // The folder is the module, or else `src`, whose parent is the crate.
    do {
        name -= name > path;
        while (name > path && name[-1] != '/')
            name--;
    } while (name > path && after_prefix(name, "src/"));
    return name;
}
