// The values that --capture read at one call, packed as a recording stores them: for each, its
// kind as a byte, its name with a NUL, the size of its text as a varint, and the text.
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "base/json.h"
#include "format/value.h"

// The bytes are their owner's. Zero holds no value.
struct values {
    const uint8_t *data;
    size_t size;
};

struct value {
    const char *name; // the expression, as it was given
    enum value_kind kind;
    const char *text; // `size` bytes, which may be any, with no NUL after them
    size_t size;
};

void values_append(struct bytes *packed, const struct value *value);
// Takes the next value off `rest`. Returns false at the end, or at damage.
bool values_next(struct values *rest, struct value *value);
bool values_find(struct values values, const char *name, struct value *value);

// A value as it is shown: escaped as by text_escape, and a string in quotes. The caller frees it.
char *value_text(const struct value *value);
// The same with no quotes, for where the value has a field to itself.
char *value_plain(const struct value *value);
// Writes `  name=value` for each.
void values_write(FILE *out, struct values values);
// Adds a value to the open object: numbers and booleans as such, and all else as strings. A string
// that was cut ends in "...".
void value_json(struct json *json, const char *key, const struct value *value);
// Adds an object with a member for each value.
void values_json(struct json *json, const char *key, struct values values);
