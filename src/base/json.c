#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

enum { LEVELS_WITH_LINES = 2 };

static bool is_plain(char c)
{
    return c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '<';
}

// Writes the character that starts `text`, and returns its length there.
static size_t write_character(const struct json *json, const char *text, size_t size)
{
    uint32_t code;
    size_t length = utf8_decode(text, size, &code);
    if (!length)
        fputs_unlocked("\\ufffd", json->out);
    else if (code == '"' || code == '\\')
        fprintf(json->out, "\\%c", *text);
    else if (is_control_character(code) || (code == '<' && json->in_script))
        fprintf(json->out, "\\u%04x", code);
    else
        fwrite_unlocked(text, 1, length, json->out);
    return length ? length : 1;
}

static void write_string(const struct json *json, const char *text, size_t size)
{
    putc_unlocked('"', json->out);
    for (size_t at = 0; at < size;) {
        if (is_plain(text[at]))
            putc_unlocked(text[at++], json->out);
        else
            at += write_character(json, text + at, size - at);
    }
    putc_unlocked('"', json->out);
}

static bool has_lines(const struct json *json)
{
    return !json->compact && json->depth && json->depth <= LEVELS_WITH_LINES;
}

static void begin_item(struct json *json, const char *key)
{
    if (json->has_items)
        putc_unlocked(',', json->out);
    if (has_lines(json))
        fputs_unlocked(json->depth == 1 ? "\n  " : "\n    ", json->out);
    else if (json->has_items && !json->compact)
        putc_unlocked(' ', json->out);
    json->has_items = true;
    if (key) {
        write_string(json, key, strlen(key));
        putc_unlocked(':', json->out);
        if (!json->compact)
            putc_unlocked(' ', json->out);
    }
}

static void begin_level(struct json *json, const char *key, char bracket)
{
    begin_item(json, key);
    putc_unlocked(bracket, json->out);
    json->depth++;
    json->has_items = false;
}

static void end_level(struct json *json, char bracket)
{
    if (json->has_items && has_lines(json))
        fputs_unlocked(json->depth == 1 ? "\n" : "\n  ", json->out);
    putc_unlocked(bracket, json->out);
    json->has_items = --json->depth > 0;
    if (!json->depth)
        putc_unlocked('\n', json->out);
}

void json_begin_object(struct json *json, const char *key)
{
    begin_level(json, key, '{');
}

void json_end_object(struct json *json)
{
    end_level(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    begin_level(json, key, '[');
}

void json_end_array(struct json *json)
{
    end_level(json, ']');
}

void json_raw(struct json *json, const char *key, const char *text)
{
    begin_item(json, key);
    while (*text)
        putc_unlocked(*text++, json->out);
}

void json_null(struct json *json, const char *key)
{
    json_raw(json, key, "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    json_raw(json, key, value ? "true" : "false");
}

void json_bytes(struct json *json, const char *key, const void *bytes, size_t size)
{
    begin_item(json, key);
    write_string(json, bytes, size);
}

void json_string(struct json *json, const char *key, const char *text)
{
    if (text)
        json_bytes(json, key, text, strlen(text));
    else
        json_null(json, key);
}

void json_uint(struct json *json, const char *key, uint64_t value)
{
    json_raw(json, key, format_digits(value).text);
}

void json_uint_if(struct json *json, const char *key, bool known, uint64_t value)
{
    if (known)
        json_uint(json, key, value);
    else
        json_null(json, key);
}

void json_double(struct json *json, const char *key, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    json_raw(json, key, isfinite(value) ? digits : "null");
}
