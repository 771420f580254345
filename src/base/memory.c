#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void out_of_memory(void)
{
    fputs("fluoro: out of memory\n", stderr);
    abort();
}

static void *checked(void *block)
{
    if (!block)
        out_of_memory();
    return block;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    char *text = NULL;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void free_pointer(void *address)
{
    void *block;
    memcpy(&block, address, sizeof block);
    free(block);
}

void close_fd(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t size)
{
    size_t grown = MAX(wanted, *capacity ? *capacity * 2 : 8);
    char *bytes = xrealloc(items, grown, size);
    memset(bytes + *capacity * size, 0, (grown - *capacity) * size);
    *capacity = grown;
    return bytes;
}
