// A growing run of bytes: the writing counterpart of cursor.h. Zero-initialised, it is empty.
#pragma once

#include <stdlib.h>

#include "base/cursor.h"
#include "base/memory.h"

struct bytes {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

// Makes room for `more` bytes and returns where they go. The caller adds to `size` what it wrote.
static inline uint8_t *bytes_room(struct bytes *bytes, size_t more)
{
    if (unlikely(!bytes->data || more > bytes->capacity - bytes->size)) {
        bytes->capacity = MAX(bytes->size + MAX(more, (size_t)64), bytes->capacity * 2);
        bytes->data = xrealloc(bytes->data, bytes->capacity, 1);
    }
    return bytes->data + bytes->size;
}

static inline void bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    uint8_t *out = bytes_room(bytes, size);
    if (size)
        memcpy(out, data, size);
    bytes->size += size;
}

// An unsigned little-endian number of 1 to 8 bytes.
static inline void bytes_fixed(struct bytes *bytes, uint64_t value, size_t size)
{
    value = htole64(value);
    bytes_append(bytes, &value, size);
}

static inline void bytes_varint(struct bytes *bytes, uint64_t value)
{
    uint8_t *out = bytes_room(bytes, VARINT_MAX_SIZE);
    bytes->size += (size_t)(varint_put(out, value) - out);
}

static inline void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}
