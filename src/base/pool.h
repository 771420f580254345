// Strings that are freed all at once, and never move. Zero-initialised, a pool is empty.
#pragma once

#include <stddef.h>

struct pool {
    struct pool_block *blocks;
    char *next;
    size_t left;
};

// A copy of `size` bytes, with a NUL after them.
__attribute__((returns_nonnull)) char *pool_text(struct pool *pool, const char *text, size_t size);
// A copy of a string. NULL gives NULL.
char *pool_string(struct pool *pool, const char *text);
void pool_free(struct pool *pool);
