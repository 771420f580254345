// Streams JSON that is always valid UTF-8. Start with `struct json json = {.out = file}`.
//
// `key` names a member inside an object, and is NULL inside an array and at the top. The outermost
// value ends with a newline. Write errors stay in the FILE. One thread at a time.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
    FILE *out;
    bool compact;   // no spaces or line breaks; otherwise the outer two levels have an item a line
    bool in_script; // safe inside an HTML script element
    unsigned depth;
    bool has_items;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

// NULL gives null. Bytes that are not UTF-8 become U+FFFD.
void json_string(struct json *json, const char *key, const char *text);
void json_bytes(struct json *json, const char *key, const void *bytes, size_t size);
void json_uint(struct json *json, const char *key, uint64_t value);
// The value if it is known, else null.
void json_uint_if(struct json *json, const char *key, bool known, uint64_t value);
// Infinity and NaN give null.
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
// `text` as it is, for a number that the caller has formatted.
void json_raw(struct json *json, const char *key, const char *text);
