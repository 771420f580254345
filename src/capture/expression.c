#include "capture/expression.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"
#include "format/fetch.h"

enum { MOST_STEPS = 32 };

static const struct {
    const char *name;
    struct type_override override;
} suffixes[] = {
    {"string", {OVERRIDE_STRING, 0}}, {"hex", {OVERRIDE_HEX, 0}},
    {"i8", {OVERRIDE_SIGNED, 1}},     {"i16", {OVERRIDE_SIGNED, 2}},
    {"i32", {OVERRIDE_SIGNED, 4}},    {"i64", {OVERRIDE_SIGNED, 8}},
    {"u8", {OVERRIDE_UNSIGNED, 1}},   {"u16", {OVERRIDE_UNSIGNED, 2}},
    {"u32", {OVERRIDE_UNSIGNED, 4}},  {"u64", {OVERRIDE_UNSIGNED, 8}},
    {"f32", {OVERRIDE_FLOAT, 4}},     {"f64", {OVERRIDE_FLOAT, 8}},
};

static const struct {
    const char *text;
    uint8_t holds_if;
} operators[] = {
    {" == ", FETCH_EQUAL},  {" != ", FETCH_LESS | FETCH_GREATER | FETCH_UNORDERED},
    {" < ", FETCH_LESS},    {" <= ", FETCH_LESS | FETCH_EQUAL},
    {" > ", FETCH_GREATER}, {" >= ", FETCH_GREATER | FETCH_EQUAL},
};

// Takes a name off `*text`. Digits may start one, as they do the fields of Rust's tuples.
static char *take_name(const char **text)
{
    const char *start = *text;
    while (isalnum((unsigned char)**text) || **text == '_' || **text == '$' || **text & 0x80)
        ++*text;
    return *text == start ? NULL : xasprintf("%.*s", (int)(*text - start), start);
}

static bool take_step(const char **text, struct step *step)
{
    *step = (struct step){0};
    if (**text == '[') {
        char *end;
        errno = 0;
        step->index = strtoll(*text + 1, &end, 10);
        bool good = !errno && end > *text + 1 && *end == ']';
        *text = good ? end + 1 : *text;
        return good;
    }
    const char *name = *text + (**text == '.' ? 1 : strncmp(*text, "->", 2) == 0 ? 2 : 0);
    if (name == *text || !(step->member = take_name(&name)))
        return false;
    *text = name;
    return true;
}

static bool parse_suffix(struct expression *expression, const char *suffix, struct error *err)
{
    SCOPED(free_pointer) char *name = trimmed(suffix, strlen(suffix));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (strcmp(name, suffixes[i].name) == 0) {
            expression->override = suffixes[i].override;
            return true;
        }
    }
    return error_set(err, ERR_USAGE,
                     "':%s' is not a type; use string, hex, i8 to i64, u8 to u64, f32 or f64",
                     name);
}

static bool parse_expression(struct expression *expression, const char *typed, struct error *err)
{
    size_t size = strcspn(typed, ":");
    const char *text = expression->text = trimmed(typed, size);
    if (strcmp(text, "*") == 0)
        return !typed[size] || error_set(err, ERR_USAGE, "* takes no type; name each value");
    size_t stars = strspn(text, "*");
    text += stars;
    expression->root = take_name(&text);
    if (!expression->root)
        return error_set(err, ERR_USAGE,
                         "'%s' names no value; give a parameter, arg1 to arg9, return or *", typed);
    for (struct step step; take_step(&text, &step);)
        vector_push(&expression->steps, step);
    if (*text)
        return error_set(err, ERR_USAGE,
                         "cannot read '%s' from '%s' on; a path has ->MEMBER, .MEMBER and [NUMBER]",
                         expression->text, text);
    if (expression->steps.count + stars > MOST_STEPS)
        return error_set(err, ERR_USAGE, "a path has at most %d steps", MOST_STEPS);
    while (stars--)
        vector_push(&expression->steps, (struct step){0});
    return !typed[size] || parse_suffix(expression, typed + size + 1, err);
}

static struct expression *add_expression(struct capture_rule *capture)
{
    vector_push(&capture->expressions, (struct expression){0});
    return &capture->expressions.items[capture->expressions.count - 1];
}

bool capture_parse(struct capture_rule *capture, const char *text, struct error *err)
{
    const char *at = strrchr(text, '@');
    *capture = (struct capture_rule){.pattern = trimmed(text, at ? (size_t)(at - text) : 0)};
    if (!at || !*capture->pattern)
        return error_set(err, ERR_USAGE, "give FUNCTION@VALUE, as in 'handle@req->key,return'");
    SCOPED(free_pointer) char *list = xstrdup(at + 1);
    for (char *rest = list; rest;)
        if (!parse_expression(add_expression(capture), strsep(&rest, ","), err))
            return false;
    return true;
}

// The first operator after an @. A function's name may hold one before that, and a string after.
static const char *find_operator(const char *text, size_t *which)
{
    const char *first = NULL;
    text = strchr(text, '@');
    for (size_t i = 0; text && i < COUNT_OF(operators); i++) {
        const char *found = strstr(text, operators[i].text);
        if (found && (!first || found < first))
            first = found, *which = i;
    }
    return first;
}

bool capture_parse_condition(struct capture_rule *capture, const char *text, struct error *err)
{
    size_t which = 0;
    const char *sign = find_operator(text, &which);
    *capture = (struct capture_rule){0};
    if (!sign)
        return error_set(err, ERR_USAGE,
                         "give FUNCTION@VALUE, then one of == != < <= > >= between spaces, and a "
                         "constant, as in 'open@return < 0'");
    SCOPED(free_pointer) char *left = trimmed(text, (size_t)(sign - text));
    if (!capture_parse(capture, left, err))
        return false;
    struct expression *expression = capture->expressions.items;
    if (capture->expressions.count > 1 || !expression->root)
        return error_set(err, ERR_USAGE, "a condition compares one value");
    const char *right = sign + strlen(operators[which].text);
    char *value = expression->value = trimmed(right, strlen(right));
    expression->holds_if = operators[which].holds_if;
    size_t size = strlen(value);
    if (!size)
        return error_set(err, ERR_USAGE, "nothing follows the operator; an empty string is \"\"");
    if (size > 1 && strchr("\"'", value[0]) && value[size - 1] == value[0]) {
        memmove(value, value + 1, size - 2);
        value[size - 2] = '\0';
    }
    return true;
}

void capture_free(struct capture_rule *capture)
{
    for (size_t i = 0; i < capture->expressions.count; i++) {
        struct expression *expression = &capture->expressions.items[i];
        for (size_t k = 0; k < expression->steps.count; k++)
            free(expression->steps.items[k].member);
        free(expression->steps.items);
        free(expression->text);
        free(expression->root);
        free(expression->value);
    }
    free(capture->expressions.items);
    free(capture->pattern);
    *capture = (struct capture_rule){0};
}
