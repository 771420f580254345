// Allocation for the tool. These never return NULL: with no memory left they abort with a message.
// Check a size that comes from a file against its limit before asking for it.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include "format/compiler.h"

__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *xvasprintf(const char *format,
                                                                        va_list arguments);
// In a function whose parameters end with `format, ...`: the text, which the caller frees.
#define FORMATTED(format)                             \
    __extension__({                                   \
        va_list arguments_;                           \
        va_start(arguments_, format);                 \
        char *text_ = xvasprintf(format, arguments_); \
        va_end(arguments_);                           \
        text_;                                        \
    })
// The same end, for a library's allocation that failed.
_Noreturn void out_of_memory(void);

// For `SCOPED(free_pointer) char *text = ...` and `SCOPED(close_fd) int fd = ...`.
void free_pointer(void *address);
void close_fd(const int *fd);

// A growable array. Zero is empty. It may also be the unnamed first member of a struct.
#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

// Returns `items` with room for `wanted` elements. New room is zeroed.
__attribute__((returns_nonnull)) void *vector_grow(void *items, size_t *capacity, size_t wanted,
                                                   size_t size);

#define vector_reserve(v, wanted)       \
    ((void)((wanted) > (v)->capacity && \
            ((v)->items = vector_grow((v)->items, &(v)->capacity, (wanted), sizeof *(v)->items))))
#define vector_push(v, ...)                                                               \
    (vector_reserve((v), (v)->count + 1), (void)((v)->items[(v)->count] = (__VA_ARGS__)), \
     (void)(v)->count++)
#define vector_sort(v, compare) \
    ((v)->count ? qsort((v)->items, (v)->count, sizeof *(v)->items, (compare)) : (void)0)

// Each takes the address of any vector, and leaves it empty. The second frees the items too, which
// are pointers.
void vector_free(void *vector);
void vector_free_each(void *vector);
