// Small questions about C strings.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

// What follows `prefix` in `text`, or NULL if `text` starts otherwise.
const char *after_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);
// What follows a UTF-8 byte-order mark, or else all of `text`.
const char *skip_bom(const char *text);
// Whether `word` is in `list`, whose words are separated by single spaces.
bool listed(const char *word, const char *list);
// A copy of `size` bytes without the white space at their ends, which the caller frees.
char *trimmed(const char *text, size_t size);

// A word as a shell would read it back, quoted if need be. The caller frees it.
char *shell_word(const char *text);

// Adds to the allocated string at `*text`, which may be NULL.
__attribute__((format(printf, 2, 3))) void string_append(char **text, const char *format, ...);
// open_memstream, which like xmalloc never fails.
FILE *string_stream(char **text, size_t *size);

enum { LONGEST_WORD = 96 };
// Edits between two words of up to LONGEST_WORD bytes, a swap of neighbours being one; or UINT_MAX
// if more than `most`.
unsigned edit_distance(const char *a, size_t a_size, const char *b, size_t b_size, unsigned most);
