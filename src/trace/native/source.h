// Fluoro's own format, as trace_open sees it.
#pragma once

#include "trace/source.h"

// Whether a file begins with our signature.
bool native_source_detect(const uint8_t *head, size_t size);
// Whether chunks of ours lie near the start of a file that has lost its signature.
bool native_source_salvageable(const struct trace *trace);
bool native_source_open(struct trace *trace, struct error *err);
