// One FDR record from its bytes. Inline, since both passes over a log spend their time here.
#pragma once

#include "trace/xray/fdr_scan.h"
#include "trace/xray/formats.h"

enum {
    FDR_FUNCTION_SIZE = sizeof(struct xray_fdr_function),
    FDR_METADATA_SIZE = sizeof(struct xray_fdr_metadata),
};

bool fdr_parse_metadata(const struct xray_log *log, const uint8_t *bytes, struct fdr_item *item);

// Reads no more than `size` bytes, and not the payload, for which the caller checks `length`.
static inline bool fdr_parse(const struct xray_log *log, const uint8_t *bytes, size_t size,
                             struct fdr_item *item)
{
    if (unlikely(size < FDR_FUNCTION_SIZE))
        return false;
    if (unlikely(bytes[0] & 1))
        return size >= FDR_METADATA_SIZE && fdr_parse_metadata(log, bytes, item);
    uint32_t word = (uint32_t)XRAY_FIELD(bytes, xray_fdr_function, word, log->swapped);
    item->tag = FDR_FUNCTION;
    item->kind = word >> 1 & 7;
    item->id = (int32_t)(word >> XRAY_FDR_ID_SHIFT);
    item->delta = (int64_t)XRAY_FIELD(bytes, xray_fdr_function, delta, log->swapped);
    item->length = FDR_FUNCTION_SIZE;
    // Ids start at 1. A crash can leave a stretch of zeros, which would pass for entries.
    return item->kind <= XRAY_ENTER_ARG && (word || item->delta);
}
