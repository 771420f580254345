// A trace and its map, with the names and locations that llvm-xray gives to functions.
#pragma once

#include "base/pool.h"
#include "xray/commands/subcommand.h"
#include "xray/files/map.h"
#include "xray/statistics/account.h"

// Zero is closed.
struct xray_input {
    struct xray_input_settings settings;
    struct trace *trace;
    struct xray_log *log;
    struct xray_map map; // empty if none was given
    bool demangle;

    struct pointer_map names; // by function id
    struct pool strings;
};

// `own` is settings->input, or that of one input of graph-diff.
bool xray_input_open_map(struct xray_input *input, const struct xray_settings *settings,
                         const struct xray_input_settings *own, struct error *err);
bool xray_input_open_trace(struct xray_input *input, const char *path, struct error *err);
// Both, for the first operand.
bool xray_input_open(struct xray_input *input, const struct xray_settings *settings,
                     struct error *err);
// Prints the trace's warnings, and what it says is missing from it.
void xray_input_close_trace(struct xray_input *input);
void xray_input_close(struct xray_input *input);

// Fails for a profile, with a message that ends in `instead`.
bool xray_input_need_records(const struct xray_input *input, const char *instead,
                             struct error *err);
// Fails for a profile that lacks what `stat` is made from.
bool xray_input_need_stat(const struct xray_input *input, int stat, struct error *err);

// A walk that follows -d and -k.
struct xray_walk xray_input_walk(struct xray_input *input);

// The symbol; @(ADDRESS) if there is none; #ID if the map lacks the function. Not escaped.
const char *xray_name(struct xray_input *input, int32_t id);
// FILE:LINE:COLUMN. Not escaped. The caller frees it.
char *xray_location(struct xray_input *input, int32_t id);
// Equal for the same function in two builds.
uint64_t xray_identity(struct xray_input *input, int32_t id);

// Where escaped text has to be cut to have at most `most` bytes of whole characters.
int xray_cut(const char *escaped, size_t most);
