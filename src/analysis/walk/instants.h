// How the events that are not calls are named, the same in every timeline.
#pragma once

#include "trace/model.h"

struct instant {
    const char *kind; // one word, for scripts
    const char *name; // `name_size` bytes of any value, with no NUL after them
    size_t name_size;
    const char *value_key; // what the event's `value` is, or NULL if it has none
    bool has_payload;      // the event's `data` is a payload
};

// For MARK, CUSTOM, TYPED, STALL and GAP. The result may point into the event's data.
struct instant instant_describe(const struct trace_event *event);

// "unwound", "unfinished" or "suspended"; NULL for a call that returned.
const char *ending_name(uint8_t exit_flags, bool suspended);
