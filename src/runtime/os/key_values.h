// Splits the text of an options variable into KEY=VALUE items. A value that holds a separator goes
// in single or double quotes. This touches nothing but its arguments, and copies nothing.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Bytes within a longer text, with no NUL among them.
struct slice {
    const char *start;
    size_t size;
};

struct key_value {
    struct slice item; // as it was written
    struct slice key, value;
    bool well_formed; // false if the key, the = or a closing quote is missing
};

// The bytes of `text` before a NUL, and at most `size` of them.
struct slice slice_of(const char *text, size_t size);
bool slice_is(struct slice slice, const char *word);
// Makes a string of it, if that fits in `size` bytes.
bool slice_copy(char *to, size_t size, struct slice slice);

// Takes the next item off `rest`, and returns false when there is none. Items are separated by
// white space, commas, and `separator` unless that is 0.
bool key_value_next(struct slice *rest, char separator, struct key_value *pair);
