#include "export/protobuf.h"

void protobuf_fixed64(struct protobuf *buffer, uint32_t field, uint64_t value)
{
    protobuf_varint(buffer, field << 3 | WIRE_FIXED64);
    for (size_t i = 0; i < sizeof value; i++)
        vector_push(buffer, (uint8_t)(value >> 8 * i));
}

void protobuf_bytes(struct protobuf *buffer, uint32_t field, const void *bytes, size_t size)
{
    protobuf_varint(buffer, field << 3 | WIRE_BYTES);
    protobuf_varint(buffer, size);
    vector_reserve(buffer, buffer->count + size);
    if (size)
        memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

void protobuf_string(struct protobuf *buffer, uint32_t field, const char *text)
{
    protobuf_bytes(buffer, field, text, strlen(text));
}

void protobuf_end(struct protobuf *buffer, size_t start)
{
    size_t size = buffer->count - start;
    uint8_t length[VARINT_MAX_SIZE];
    size_t extra = (size_t)(varint_put(length, size) - length) - 1;
    if (extra) {
        vector_reserve(buffer, buffer->count + extra);
        memmove(buffer->items + start + extra, buffer->items + start, size);
        buffer->count += extra;
    }
    memcpy(buffer->items + start - 1, length, extra + 1);
}
