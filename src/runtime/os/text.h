// Bytes and strings. The runtime brings its own: libc's use vector registers, and a program may
// replace them with traced ones. The build makes these local to the runtime.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)
void *memcpy(void *restrict to, const void *restrict from, size_t size);
void *memset(void *to, int byte, size_t size);
#pragma GCC visibility pop

size_t text_length(const char *text);
// What follows `prefix` in `text`, or NULL if it does not start so.
const char *text_after(const char *text, const char *prefix);
bool text_equal(const char *a, const char *b);
// These add to the string in `to`, and cut what does not fit in `size`.
void text_append(char *to, size_t size, const char *text);
void text_append_number(char *to, size_t size, uint64_t number);
// Reads decimal digits and moves `*text` past them.
uint64_t text_number(const char **text);
