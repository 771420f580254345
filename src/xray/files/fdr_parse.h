// One FDR record from its bytes. Inline, since both passes over a log spend their time here.
#pragma once

#include "xray/files/fdr_scan.h"
#include "xray/files/formats.h"

enum {
    FDR_FUNCTION_SIZE = sizeof(struct xray_fdr_function),
    FDR_METADATA_SIZE = sizeof(struct xray_fdr_metadata),
};

bool fdr_parse_metadata(const struct xray_log *log, const uint8_t *bytes, struct fdr_item *item);

struct fdr_call {
    int32_t id;
    uint32_t delta;
    uint8_t kind;
};

// Whether the 8 bytes are a sound function record.
static inline bool fdr_parse_call(const uint8_t *bytes, bool swapped, struct fdr_call *call)
{
    uint32_t word = (uint32_t)XRAY_FIELD(bytes, xray_fdr_function, word, swapped);
    call->id = (int32_t)(word >> XRAY_FDR_ID_SHIFT);
    call->delta = (uint32_t)XRAY_FIELD(bytes, xray_fdr_function, delta, swapped);
    call->kind = word >> 1 & 7;
    // Ids start at 1. A crash can leave a stretch of zeros, which would pass for entries.
    return !(bytes[0] & 1) && call->kind <= XRAY_ENTER_ARG && (word || call->delta);
}

// Reads no more than `size` bytes, and not the payload, for which the caller checks `length`.
static inline bool fdr_parse(const struct xray_log *log, const uint8_t *bytes, size_t size,
                             struct fdr_item *item)
{
    if (size < FDR_FUNCTION_SIZE)
        return false;
    if (bytes[0] & 1)
        return size >= FDR_METADATA_SIZE && fdr_parse_metadata(log, bytes, item);
    struct fdr_call call;
    bool sound = fdr_parse_call(bytes, log->swapped, &call);
    *item = (struct fdr_item){.tag = FDR_FUNCTION,
                              .kind = call.kind,
                              .id = call.id,
                              .delta = call.delta,
                              .length = FDR_FUNCTION_SIZE};
    return sound;
}
