// The output formats of `fluoro xray convert`.
#pragma once

#include "xray/commands/input.h"

struct xray_conversion {
    struct xray_input *input;
    enum xray_order order;
    bool symbolize;
    FILE *out;
};

// The name, or without -y the bare id. It lasts until the next call.
const char *xray_conversion_name(const struct xray_conversion *conversion, int32_t id);

bool xray_convert_raw(const struct xray_conversion *conversion, struct error *err);
bool xray_convert_trace_event(const struct xray_conversion *conversion, struct error *err);
