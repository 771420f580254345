// Encodes protocol buffers in memory. Zero is an empty buffer.
#pragma once

#include "base/cursor.h"
#include "base/memory.h"

struct protobuf {
    VECTOR(uint8_t);
};

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2 };

static inline void protobuf_varint(struct protobuf *buffer, uint64_t value)
{
    vector_reserve(buffer, buffer->count + VARINT_MAX_SIZE);
    buffer->count = (size_t)(varint_put(buffer->items + buffer->count, value) - buffer->items);
}

static inline void protobuf_number(struct protobuf *buffer, uint32_t field, uint64_t value)
{
    protobuf_varint(buffer, field << 3 | WIRE_VARINT);
    protobuf_varint(buffer, value);
}

void protobuf_fixed64(struct protobuf *buffer, uint32_t field, uint64_t value);
void protobuf_bytes(struct protobuf *buffer, uint32_t field, const void *bytes, size_t size);
void protobuf_string(struct protobuf *buffer, uint32_t field, const char *text);

// Opens a nested message or a packed list. Pass the result to protobuf_end, innermost first.
static inline size_t protobuf_begin(struct protobuf *buffer, uint32_t field)
{
    protobuf_varint(buffer, field << 3 | WIRE_BYTES);
    protobuf_varint(buffer, 0); // room for a short length
    return buffer->count;
}
void protobuf_end(struct protobuf *buffer, size_t start);
