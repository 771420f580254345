#include "analysis/walk/instants.h"

#include <string.h>

struct instant instant_describe(const struct trace_event *event)
{
    static const struct instant kinds[] = {
        [EVENT_MARK] = {"mark", "mark", .value_key = "value"},
        [EVENT_CUSTOM] = {"custom", "custom event", .has_payload = true},
        [EVENT_TYPED] = {"typed", "typed event", .value_key = "event_type", .has_payload = true},
        [EVENT_STALL] = {"stall", "waited for the recorder", .value_key = "duration_ns"},
        [EVENT_GAP] = {"gap", "events are missing", .value_key = NULL},
    };
    struct instant instant = kinds[event->kind];
    instant.name_size = strlen(instant.name);
    if (event->kind == EVENT_MARK && event->size) {
        instant.name = (const char *)event->data;
        instant.name_size = event->size;
    }
    return instant;
}

const char *ending_name(uint8_t exit_flags, bool suspended)
{
    if (suspended)
        return "suspended";
    if (exit_flags & EXIT_UNFINISHED)
        return "unfinished";
    if (exit_flags == EXIT_BOUNDED)
        return "bounded";
    return exit_flags & EXIT_UNWOUND ? "unwound" : NULL;
}
