// --trigger: copies the history around each slow call out of the flight ring, and keeps the
// slowest.
#pragma once

#include "record/kernel/waits.h"

struct capture {
    struct arena_trigger call;
    struct tracee *tracee; // NULL once the history is in the recording
    struct buffer_list buffers;
    struct wait_list waits;
    struct trace_trigger written;
};

struct triggers {
    size_t keep;
    VECTOR(struct capture) captures; // slowest first
};

// Takes what the tracee has posted, and lets its ring move on. Returns whether there was anything.
bool triggers_take(struct triggers *triggers, struct collector *collector, struct tracee *tracee,
                   const struct waits *waits);
// Moves the tracee's histories into `buffers` and `waits`, to be written with the rest of it.
void triggers_surrender(struct triggers *triggers, const struct tracee *tracee,
                        struct buffer_list *buffers, struct wait_list *waits);
// After that, and while the tracee's threads still exist.
void triggers_resolve(struct triggers *triggers, struct collector *collector,
                      struct tracee *tracee);
void triggers_write(const struct triggers *triggers, struct trace_writer *writer);
void triggers_free(struct triggers *triggers);
