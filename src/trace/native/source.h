// Fluoro's own format, as trace_open sees it.
#pragma once

#include "trace/source.h"

// Whether a file begins with our signature.
bool native_source_detect(const uint8_t *head, size_t size);

// A file that has lost its signature is still ours if a chunk begins this near its start.
enum { SALVAGE_REACH = 4 << 20 };
bool native_source_holds_chunk(const uint8_t *bytes, size_t size);
bool native_source_salvageable(const struct trace *trace);

bool native_source_open(struct trace *trace, struct error *err);
// Also after a failed open.
void native_close(struct native *native);
