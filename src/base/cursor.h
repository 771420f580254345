// The one way to read untrusted bytes. Numbers are little-endian and need no alignment.
//
// Failure is sticky: a read past the end sets `failed`, and that read and every later one give 0 or
// NULL. So a parser reads a whole record, then checks once before it acts on what it read.
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "format/compiler.h"

enum { VARINT_MAX_SIZE = 10 };

struct cursor {
    const uint8_t *base;
    size_t size;
    size_t at;
    bool failed;
};

static inline struct cursor cursor_make(const void *bytes, size_t size)
{
    return (struct cursor){.base = bytes, .size = size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->size - cursor->at;
}

// Also for a parser that finds a value out of range.
static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->at = cursor->size;
}

// The next `size` bytes, or NULL.
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (unlikely(size > cursor_left(cursor) || cursor->failed || !cursor->base)) {
        cursor_fail(cursor);
        return NULL;
    }
    cursor->at += size;
    return cursor->base + cursor->at - size;
}

// A cursor over the next `size` bytes.
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    return bytes ? cursor_make(bytes, size) : (struct cursor){.failed = true};
}

// An unsigned number of 1 to 8 bytes.
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    const uint8_t *bytes = cursor_take(cursor, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return le64toh(value);
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_fixed(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_fixed(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_fixed(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_fixed(cursor, 8);
}

// Unsigned LEB128.
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->size; shift += 7) {
        uint8_t byte = cursor->base[cursor->at++];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

// A varint that fails the cursor if it exceeds `most`.
static inline uint64_t cursor_bounded(struct cursor *cursor, uint64_t most)
{
    uint64_t value = cursor_varint(cursor);
    if (likely(value <= most))
        return value;
    cursor_fail(cursor);
    return 0;
}

// A varint that counts items of at least `item_size` bytes each. It fails unless that many are
// left, so the result is safe to allocate for.
static inline size_t cursor_count(struct cursor *cursor, size_t item_size)
{
    uint64_t count = cursor_varint(cursor);
    if (likely(count <= cursor_left(cursor) / item_size))
        return count;
    cursor_fail(cursor);
    return 0;
}

// Writes at most VARINT_MAX_SIZE bytes and returns their end.
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

// Maps differences of either sign to small numbers: 0, -1, 1, -2 become 0, 1, 2, 3.
static inline uint64_t zigzag_encode(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t zigzag_decode(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}
