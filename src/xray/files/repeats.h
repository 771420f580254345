// A process that forks in XRay's basic mode hands its unwritten records to the child, and both
// write them. This reads a log with each of them once.
#pragma once

#include "xray/files/log.h"

struct xray_repeat {
    uint64_t first, last;
};

// How to read a log so that its records make the most sense.
struct xray_reading {
    struct xray_log *log;
    enum xray_order order;
    // Records to pass over, by their rising numbers in that order.
    VECTOR(struct xray_repeat) repeats;
    uint64_t repeat_count;
};

// Fill in `log` first.
bool xray_reading_plan(struct xray_reading *reading, struct error *err);
// Gives each record to `visit`, until that returns false.
bool xray_reading_run(const struct xray_reading *reading,
                      bool (*visit)(void *context, const struct xray_record *record), void *context,
                      struct error *err);
void xray_reading_free(struct xray_reading *reading);
