// The options of FLUORO_OPTIONS and fluoro_start. Lock held.
#pragma once

#include <linux/limits.h>

#include "format/arena.h"

#define OPTIONS_VARIABLE "FLUORO_OPTIONS"

struct api_options {
    enum arena_mode mode;
    uint64_t memory, depth, min_time;
    char output[PATH_MAX]; // may hold %p; empty for no file
};

// Fills in all of `options`. For each mistake it says what is wrong in `source`, leaves the
// default, and in the end returns false.
bool api_options_parse(struct api_options *options, const char *text, const char *source);
// The limits among them, as `fluoro record` would take them.
void api_options_describe(const struct api_options *options, char *text, size_t size);
