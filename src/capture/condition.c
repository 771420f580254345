#include "capture/condition.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool read_name(const struct field *field, const char *text, uint64_t *number)
{
    *number = strcmp(text, "true") == 0;
    if (*number || !strcmp(text, "false") || !strcmp(text, "NULL") || !strcmp(text, "nullptr"))
        return true;
    for (size_t i = 0; i < field->enumerators.count; i++) {
        *number = field->enumerators.items[i].value;
        if (strcmp(text, field->enumerators.items[i].name) == 0)
            return true;
    }
    return false;
}

static bool read_float(const struct fetch *fetch, const char *text, uint64_t *number)
{
    char *end;
    double wide = strtod(text, &end);
    float narrow = (float)wide;
    *number = 0;
    memcpy(number, fetch->bits == 32 ? (void *)&narrow : (void *)&wide, fetch->bits / 8);
    return end > text && !*end;
}

static bool read_number(const struct fetch *fetch, const struct field *field, const char *text,
                        uint64_t *number, struct error *err)
{
    if (fetch->kind == FETCH_FLOAT)
        return read_float(fetch, text, number) ||
               error_set(err, ERR_USAGE, "'%s' is not a number", text);
    if (read_name(field, text, number))
        return true;
    char *end;
    errno = 0;
    bool is_signed = fetch->kind == FETCH_SIGNED;
    *number = is_signed ? (uint64_t)strtoll(text, &end, 0) : strtoull(text, &end, 0);
    if (errno || end == text || *end)
        return error_set(err, ERR_USAGE, "'%s' is not a whole number that fits 64 bits%s", text,
                         field->enumerators.count ? ", nor one of the enum's names" : "");
    // C converts -1 to the largest unsigned value, as for MAP_FAILED and std::string::npos.
    if (!is_signed && *text == '-')
        *number &= UINT64_MAX >> (64 - fetch->bits);
    return true;
}

bool condition_add(struct plan_side *side, const struct plan_value *value,
                   const struct expression *expression, struct error *err)
{
    struct fetch_list *list = &side->list;
    if (value->compound)
        return error_set(err, ERR_USAGE, "a struct or an array cannot be compared; name a member");
    if (list->condition_count == FETCH_CONDITIONS)
        return error_set(err, ERR_USAGE, "at most %d conditions fit one function",
                         FETCH_CONDITIONS);
    struct fetch_condition condition = {(uint8_t)(value->first + value->count - 1),
                                        .holds_if = expression->holds_if};
    const struct fetch *fetch = &list->fetches[condition.fetch];
    size_t size = strlen(expression->value);
    if (!fetch_is_string(fetch)) {
        if (!read_number(fetch, &side->fields[condition.fetch], expression->value,
                         &condition.number, err))
            return false;
        if (fetch->kind == FETCH_UNSIGNED && condition.holds_if == FETCH_LESS && !condition.number)
            return error_set(err, ERR_USAGE,
                             "it is unsigned, and so never below 0; add a type such as :i64");
    } else if (condition.holds_if != FETCH_EQUAL && !(condition.holds_if & FETCH_UNORDERED)) {
        return error_set(err, ERR_USAGE, "a string can be compared with == and != only");
    } else if (!strcmp(expression->value, "NULL") || !strcmp(expression->value, "nullptr")) {
        return error_set(err, ERR_USAGE, "to compare a string's address, add the type :hex");
    } else if (size >= sizeof condition.text) {
        return error_set(err, ERR_USAGE, "a string to compare has at most %zu bytes",
                         sizeof condition.text - 1);
    } else {
        memcpy(condition.text, expression->value, size);
        condition.text_size = (uint8_t)size;
    }
    list->conditions[list->condition_count++] = condition;
    return true;
}
