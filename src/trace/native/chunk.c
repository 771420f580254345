#define ZSTD_STATIC_LINKING_ONLY // for the name of one tuning parameter
#include "trace/native/chunk.h"

#include <xxhash.h>

enum {
    SUMMED_HEADER_SIZE = CHUNK_HEADER_SIZE - 4,
    SMALLEST_WORTH_PACKING = 64,
};

uint32_t chunk_checksum(const void *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size);
}

static uint8_t *put_u32(uint8_t *out, uint32_t value)
{
    value = htole32(value);
    return mempcpy(out, &value, sizeof value);
}

void chunk_seal(uint8_t *chunk, struct chunk_header header)
{
    const uint8_t *head = chunk + CHUNK_HEADER_SIZE;
    uint8_t *out = mempcpy(chunk, CHUNK_MARKER, CHUNK_MARKER_SIZE);
    out = put_u32(out, header.version | (uint32_t)header.kind << 16);
    out = put_u32(out, header.recording);
    out = put_u32(out, header.number);
    out = put_u32(out, header.head_size);
    out = put_u32(out, header.body_size);
    out = put_u32(out, chunk_checksum(head, header.head_size));
    out = put_u32(out, chunk_checksum(head + header.head_size, header.body_size));
    put_u32(out, chunk_checksum(chunk, SUMMED_HEADER_SIZE));
}

bool chunk_parse(const uint8_t *bytes, struct chunk_header *header)
{
    if (memcmp(bytes, CHUNK_MARKER, CHUNK_MARKER_SIZE) != 0)
        return false;
    struct cursor cursor = cursor_make(bytes, CHUNK_HEADER_SIZE);
    cursor_take(&cursor, CHUNK_MARKER_SIZE);
    header->version = cursor_u16(&cursor);
    header->kind = cursor_u16(&cursor);
    header->recording = cursor_u32(&cursor);
    header->number = cursor_u32(&cursor);
    header->head_size = cursor_u32(&cursor);
    header->body_size = cursor_u32(&cursor);
    header->head_sum = cursor_u32(&cursor);
    header->body_sum = cursor_u32(&cursor);
    return cursor_u32(&cursor) == chunk_checksum(bytes, SUMMED_HEADER_SIZE);
}

// A parameter that the library refuses costs speed or size, never correctness.
static ZSTD_CCtx *new_context(enum packing packing)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return NULL;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    if (packing != PACK_GENERAL)
        ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, 7);
    if (packing == PACK_NOISE) {
        // The search for repeats strides over the whole input, which leaves Huffman coding.
        ZSTD_CCtx_setParameter(context, ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
        ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
        ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, 1);
    }
    return context;
}

// Leaves `raw` compressed in the packer's scratch. Fails where that would save nothing.
static bool compress(struct packer *packer, enum packing packing, const struct bytes *raw)
{
    if (raw->size < SMALLEST_WORTH_PACKING)
        return false;
    ZSTD_CCtx **context = &packer->contexts[packing];
    if (!*context && !(*context = new_context(packing)))
        return false;
    size_t bound = ZSTD_compressBound(raw->size);
    packer->scratch.size = 0;
    size_t size =
        ZSTD_compress2(*context, bytes_room(&packer->scratch, bound), bound, raw->data, raw->size);
    if (ZSTD_isError(size) || size >= raw->size)
        return false;
    packer->scratch.size = size;
    return true;
}

static size_t least_stored(size_t raw_size, size_t allowance)
{
    return raw_size <= allowance ? 0 : (raw_size + MAX_EXPANSION - 1) / MAX_EXPANSION;
}

void block_pack(struct packer *packer, enum packing packing, const struct bytes *raw,
                size_t allowance, struct bytes *out)
{
    const struct bytes *stored = compress(packer, packing, raw) ? &packer->scratch : raw;
    size_t padding = MAX(stored->size, least_stored(raw->size, allowance)) - stored->size;
    bytes_varint(out, raw->size);
    bytes_varint(out, stored->size + padding);
    bytes_append(out, stored->data, stored->size);
    memset(bytes_room(out, padding), 0, padding);
    out->size += padding;
}

void packer_free(struct packer *packer)
{
    for (size_t i = 0; i < PACKINGS; i++)
        ZSTD_freeCCtx(packer->contexts[i]);
    bytes_free(&packer->scratch);
}

bool block_unpack(ZSTD_DCtx **context, struct cursor *cursor, size_t allowance, struct bytes *raw)
{
    size_t raw_size = cursor_bounded(cursor, MAX_BLOCK_SIZE);
    struct cursor stored = cursor_slice(cursor, cursor_bounded(cursor, raw_size));
    raw->size = 0;
    if (stored.failed || stored.size < least_stored(raw_size, allowance))
        return false;
    if (stored.size == raw_size) {
        bytes_append(raw, stored.base, raw_size);
        return true;
    }
    size_t frame_size = ZSTD_findFrameCompressedSize(stored.base, stored.size);
    if (ZSTD_isError(frame_size) || (!*context && !(*context = ZSTD_createDCtx())))
        return false;
    uint8_t *out = bytes_room(raw, raw_size);
    if (ZSTD_decompressDCtx(*context, out, raw_size, stored.base, frame_size) != raw_size)
        return false;
    raw->size = raw_size;
    return true;
}
