// Turns XRay's records into the well-nested events of trace/model.h. Private to src/trace/xray.
#pragma once

#include "xray/convert/functions.h"

// Fills the trace's tables of functions, processes and threads, and writes the events to `fd` as a
// recording whose rows have the same numbers.
bool xray_nest(struct xray_log *log, struct xray_functions *functions, int fd, struct error *err);

// Rounds down, and stops at a time that sums cannot overflow from.
uint64_t xray_ticks_to_ns(uint64_t ticks, uint64_t ticks_per_second);
