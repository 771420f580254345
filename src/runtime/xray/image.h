// The bytes of an FDR log or a profile, in memory: what a flush writes and what the buffer iterator
// yields. An image that has readers never changes. Lock held.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Both kinds of file open with this many bytes.
enum { IMAGE_HEADER_SIZE = 32 };

struct image {
    char *bytes;
    size_t size, capacity;
    size_t limit;
    unsigned references;
};

// With one reference, and a header of zeros. NULL when memory is short.
struct image *image_create(size_t limit);
// Where the next `size` bytes go, or NULL at the limit. It may move the image. The caller adds to
// `image->size` what it used.
char *image_reserve(struct image *image, size_t size);
// NULL is fine.
void image_drop(struct image *image);
