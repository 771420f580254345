// What log.c and the readers of the formats share.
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

bool xray_log_read_by_time(struct xray_log *log, xray_visit *visit, void *context,
                           struct error *err);

// Adds to the data of the batch's last record.
void xray_batch_attach(struct xray_batch *batch, const void *data, size_t size);
// Gives the batch's last record an argument, if it is the entry of a new call.
void xray_batch_add_argument(struct xray_batch *batch, uint64_t value);

// Returns the `size` bytes at `offset`, which the caller knows to lie in the file, or NULL on
// failure. Unless the window holds them, it is filled with up to `ahead` bytes from there.
const uint8_t *xray_look(struct xray_window *window, const struct trace *file, uint64_t offset,
                         size_t size, size_t ahead, struct error *err);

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
