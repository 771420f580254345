#include "base/memory.h"

#include <stdio.h>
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

char *xvasprintf(const char *format, va_list arguments)
{
    char *text;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    return FORMATTED(format);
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

void vector_free(void *vector)
{
    free_pointer(vector);
    memset(vector, 0, sizeof(VECTOR(void)));
}

void vector_free_each(void *vector)
{
    VECTOR(void *) list;
    memcpy(&list, vector, sizeof list);
    while (list.count)
        free(list.items[--list.count]);
    vector_free(vector);
}
