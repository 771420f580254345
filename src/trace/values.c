#include "trace/values.h"

#include <string.h>

#include "base/cursor.h"
#include "base/memory.h"
#include "base/strings.h"
#include "base/text.h"

void values_append(struct bytes *packed, const struct value *value)
{
    bytes_varint(packed, value->kind);
    bytes_append(packed, value->name, strlen(value->name) + 1);
    bytes_varint(packed, value->size);
    bytes_append(packed, value->text, value->size);
}

static size_t count_digits(const char *text, size_t size, size_t *at)
{
    size_t start = *at;
    while (*at < size && text[*at] >= '0' && text[*at] <= '9')
        ++*at;
    return *at - start;
}

// A file may be damaged or made up, and outputs write numbers and booleans without quotes.
static bool is_as_claimed(const struct value *value)
{
    const char *text = value->text;
    size_t size = value->size;
    if (value->kind == VALUE_BOOL)
        return (size == 4 && !memcmp(text, "true", 4)) || (size == 5 && !memcmp(text, "false", 5));
    if (value->kind != VALUE_NUMBER)
        return value->kind <= VALUE_UNREADABLE;
    size_t at = size && *text == '-', digits = count_digits(text, size, &at);
    bool good = digits == 1 || (digits && text[at - digits] != '0');
    if (at < size && text[at] == '.')
        good &= (at++, count_digits(text, size, &at) > 0);
    if (at + 1 < size && text[at] == 'e' && (text[at + 1] == '+' || text[at + 1] == '-'))
        good &= (at += 2, count_digits(text, size, &at) > 0);
    return good && at == size;
}

bool values_next(struct values *rest, struct value *value)
{
    if (!rest->size)
        return false;
    struct cursor cursor = {.base = rest->data, .size = rest->size};
    value->kind = *cursor_take(&cursor, 1);
    value->name = (const char *)rest->data + 1;
    cursor_take(&cursor, strnlen(value->name, rest->size - 1) + 1);
    value->size = cursor_varint(&cursor);
    value->text = (const char *)cursor_take(&cursor, value->size);
    if (cursor.failed)
        return false;
    value->kind = is_as_claimed(value) ? value->kind : VALUE_WORD;
    *rest = (struct values){rest->data + cursor.at, rest->size - cursor.at};
    return true;
}

bool values_find(struct values values, const char *name, struct value *value)
{
    while (values_next(&values, value))
        if (strcmp(value->name, name) == 0)
            return true;
    return false;
}

static void write_value(FILE *out, const struct value *value)
{
    if (value->kind != VALUE_STRING && value->kind != VALUE_CUT_STRING) {
        text_write_bytes(out, value->text, value->size);
        return;
    }
    fputc('"', out);
    for (size_t start = 0, end; start < value->size; start = end) {
        if (value->text[start] == '"' || value->text[start] == '\\')
            fputc('\\', out);
        for (end = start + 1; end < value->size; end++)
            if (value->text[end] == '"' || value->text[end] == '\\')
                break;
        text_write_bytes(out, value->text + start, end - start);
    }
    fputs(value->kind == VALUE_CUT_STRING ? "\"..." : "\"", out);
}

char *value_text(const struct value *value)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = string_stream(&text, &size);
    write_value(out, value);
    fclose(out);
    return text;
}

char *value_plain(const struct value *value)
{
    SCOPED(free_pointer) char *text = text_escape_bytes(value->text, value->size);
    return xasprintf("%s%s", text, value->kind == VALUE_CUT_STRING ? "..." : "");
}

void values_write(FILE *out, struct values values)
{
    for (struct value value; values_next(&values, &value);) {
        fputs("  ", out);
        text_write(out, value.name);
        fputc('=', out);
        write_value(out, &value);
    }
}

void value_json(struct json *json, const char *key, const struct value *value)
{
    SCOPED(bytes_free) struct bytes text = {0};
    bytes_append(&text, value->text, value->size);
    bytes_append(&text, value->kind == VALUE_CUT_STRING ? "..." : "",
                 value->kind == VALUE_CUT_STRING ? 4 : 1);
    if (value->kind == VALUE_NUMBER || value->kind == VALUE_BOOL)
        json_raw(json, key, (const char *)text.data);
    else
        json_bytes(json, key, text.data, text.size - 1);
}

void values_json(struct json *json, const char *key, struct values values)
{
    json_begin_object(json, key);
    for (struct value value; values_next(&values, &value);)
        value_json(json, value.name, &value);
    json_end_object(json);
}
