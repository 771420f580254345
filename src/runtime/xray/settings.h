// The options in force in this process. Lock held.
#pragma once

#include "runtime/xray/options.h"

#define XRAY_VARIABLE "XRAY_OPTIONS"

extern __attribute__((visibility("hidden"))) struct options settings;

// XRAY_OPTIONS, over the program's own `defaults`, which may be NULL.
void settings_read_general(const char *defaults);
// A mode's variable, and over it `text`, which may be NULL.
void settings_read_mode(enum option_group group, const char *text, size_t size);
// The last part of argv[0].
const char *settings_program_name(void);

static inline uint64_t setting(enum option option)
{
    return settings.values[option];
}
