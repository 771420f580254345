// Libraries that a process loads while we are attached. It does not wait for us, so it announces
// each in a BUFFER_LOADED. Where it could not patch one itself, we do, and the calls that came
// before that are accounted for as missing.
#pragma once

#include "collect/collector.h"

struct late_file {
    const struct catalog_file *file;
    uint64_t loads, untraced_ticks;
    bool has_stubs; // it was found among the mappings, some time after it loaded
    char *failure;  // why it was not patched at all, or NULL
};

struct late_objects {
    VECTOR(struct late_file) files;
};

struct recorder;

void late_objects_take(struct recorder *recorder, struct tracee *tracee,
                       const struct arena_buffer *buffer);
// Writes what has been missed since the last call, and forgets it.
void late_objects_write(struct late_objects *late, const struct collector *collector);
void late_objects_free(struct late_objects *late);
