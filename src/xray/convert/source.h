// XRay's basic, FDR, YAML and profile files, behind trace_open. See trace/source.h.
#pragma once

#include "trace/source.h"

bool xray_source_detect(const uint8_t *head, size_t size);
bool xray_source_open(struct trace *trace, int fd, const struct trace_open_options *options,
                      struct error *err);
