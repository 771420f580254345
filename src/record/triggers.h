// --trigger: copies the history around each slow call out of the flight ring, and keeps the
// slowest. Calls that one cause held up together are one incident, and use one place of --keep.
#pragma once

#include "record/kernel/waits.h"

// An incident's calls in one tracee, with their history.
struct capture {
    struct tracee *tracee; // NULL once the history is in the recording
    VECTOR(struct arena_trigger) calls;
    size_t copied_calls; // so many of them have their history
    struct buffer_list buffers;
    struct wait_list waits;
    VECTOR(struct trace_trigger) written;
};

struct incident {
    struct arena_trigger slowest;
    VECTOR(struct capture) captures;
};

struct triggers {
    size_t keep;
    VECTOR(struct incident) incidents; // slowest first
};

// Takes what the tracee has posted, and unpins its ring. Returns whether there was anything.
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
