// Between log.c and the reader of each format. Private to src/trace/xray.
#pragma once

#include <string.h>

#include "trace/source.h"
#include "xray/files/log.h"

// Each takes what log.c has learnt from the header, and returns a log of its own that starts as a
// copy of that; NULL on failure.
struct xray_log *xray_basic_open(const struct xray_log *base);
struct xray_log *xray_fdr_open(const struct xray_log *base, struct error *err);
struct xray_log *xray_yaml_open(const struct xray_log *base, struct error *err);
struct xray_log *xray_recording_open(const struct xray_log *base);

// Makes the trace's tables, and its source, from an XRay profile.
struct xray_functions;
bool xray_profile_open(struct trace *trace, struct xray_functions *functions, struct error *err);

bool xray_log_read_by_time(struct xray_log *log, xray_visit *visit, void *context,
                           struct error *err);

// Adds to the data of the batch's last record.
void xray_batch_attach(struct xray_batch *batch, const void *data, size_t size);

// Fills batch->bytes, and fails if the file has become too short.
bool xray_batch_load(struct xray_batch *batch, const struct trace *trace, uint64_t offset,
                     size_t size, struct error *err);

// An unsigned field of 2, 4 or 8 bytes.
static inline uint64_t xray_field(const uint8_t *bytes, size_t size, bool swapped)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return swapped ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

// A member of the struct `layout` that is stored at `bytes`.
#define XRAY_FIELD(bytes, layout, member, swapped)                                           \
    xray_field((bytes) + offsetof(struct layout, member), sizeof((struct layout){0}.member), \
               (swapped))
