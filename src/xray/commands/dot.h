// What `graph` and `graph-diff` share.
#pragma once

#include "xray/commands/input.h"

// A choice of statistic is 0 for none, and otherwise 1 + an enum xray_stat.
extern const char *const dot_stat_choices[];

// Fails if the trace lacks a statistic that the settings ask for.
bool dot_build_graph(struct xray_graph *graph, struct xray_input *input,
                     const struct xray_settings *settings, struct error *err);

// A name within a quoted string, cut to `most` bytes and "...". In a record, where some characters
// would divide the label, those are escaped too.
void dot_write_name(FILE *out, const char *name, size_t most, bool in_record);

struct dot_color {
    char text[8]; // #RRGGBB
};

// From pale to dark red as `fraction` goes from 0 to 1.
struct dot_color dot_heat(double fraction);
// From pink through grey to green as `change` goes from -1 to 1.
struct dot_color dot_divergence(double change);
