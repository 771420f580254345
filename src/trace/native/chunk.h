// The container: checksummed chunks, and the compressed blocks that they are made of.
#pragma once

#include <zstd.h>

#include "base/bytes.h"
#include "trace/native/layout.h"

// A chunk is this header, a head that readers take in as they open the file, and a body that they
// read on demand.
struct chunk_header {
    uint16_t version, kind;
    uint32_t recording; // the same in all chunks of a file
    uint32_t number;    // among the chunks of its kind; a spare copy has its original's
    uint32_t head_size, body_size;
    uint32_t head_sum, body_sum;
};

uint32_t chunk_checksum(const void *bytes, size_t size);
// Fills in the sums and writes the header at `chunk`, where the head and the body follow it.
void chunk_seal(uint8_t *chunk, struct chunk_header header);
// Whether the CHUNK_HEADER_SIZE bytes at `bytes` are an intact header.
bool chunk_parse(const uint8_t *bytes, struct chunk_header *header);

static inline uint64_t chunk_size(const struct chunk_header *header)
{
    return (uint64_t)CHUNK_HEADER_SIZE + header->head_size + header->body_size;
}

enum packing {
    PACK_GENERAL,
    PACK_REPEATS, // long repeats and little else
    PACK_NOISE,   // few distinct bytes in no order: searching for repeats would waste time
};

enum { PACKINGS = PACK_NOISE + 1 };

// Zero-initialised, it is ready.
struct packer {
    ZSTD_CCtx *contexts[PACKINGS];
    struct bytes scratch;
};

// Appends `raw` to `out` as a block. Up to `allowance` bytes may exceed MAX_EXPANSION.
void block_pack(struct packer *packer, enum packing packing, const struct bytes *raw,
                size_t allowance, struct bytes *out);
void packer_free(struct packer *packer);

// Replaces `raw` with the content of the next block. `*context` is made on first need.
bool block_unpack(ZSTD_DCtx **context, struct cursor *cursor, size_t allowance, struct bytes *raw);
