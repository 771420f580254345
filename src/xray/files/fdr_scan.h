// The records of an FDR log one by one, as they lie in the file.
#pragma once

#include "xray/files/formats.h"

enum {
    FDR_FUNCTION_SIZE = sizeof(struct xray_fdr_function),
    FDR_METADATA_SIZE = sizeof(struct xray_fdr_metadata),
};

// Beside the values of enum xray_fdr_tag.
enum { FDR_FUNCTION = 0 };

struct fdr_item {
    uint8_t tag;
    uint8_t kind;        // of a function record
    uint16_t cpu, type;  // as the record has them
    int32_t id;          // a function's, a thread's or a process's
    int64_t delta;       // for WALL_TIME, the microseconds
    uint64_t value;      // a time, an argument, an extent or seconds
    const uint8_t *data; // an event's payload
    uint32_t size;       // of `data`
    uint64_t length;     // of the record and its payload in the file
};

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

// Reads any record from no more than `size` bytes. It does not touch the payload, for which the
// caller checks `length`.
bool fdr_parse(const struct xray_log *log, const uint8_t *bytes, size_t size,
               struct fdr_item *item);

// Skips to the next buffer where one is damaged, with a warning. Fill in the first field.
struct fdr_scanner {
    struct xray_log *log;
    uint64_t offset;     // just past the last item
    uint64_t damage;     // how many places were damaged
    bool starts_buffer;  // the last item was a buffer's first
    uint64_t buffer_end; // 0 between buffers
    uint64_t buffer_start;
    uint64_t first_damage, skipped;
};

// False at the end of the file, and on failure, which sets `err`. The payload lasts until the next
// call.
bool fdr_scanner_next(struct fdr_scanner *scanner, struct fdr_item *item, struct error *err);
// The bulk path: passes over the sound function records that come next, up to `most` bytes of
// those that are at hand. Returns their size, and points `bytes` at them until the next call.
size_t fdr_scanner_take_calls(struct fdr_scanner *scanner, size_t most, const uint8_t **bytes);
