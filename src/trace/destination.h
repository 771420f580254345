// Decides where a new recording goes, so that it never costs an earlier one unannounced.
//
// Whoever is writing a recording holds a flock on it, and such a file is never moved or replaced.
// Any other regular file becomes FILE.old. A device or a pipe is written in place.
#pragma once

#include "base/output.h"

// A recording that grows under its final name, so that it can be read if its writer is killed.
struct destination {
    int fd;     // that of a regular file can be read too; the lock lasts until it is closed
    char *path; // the name that was asked for, or with `diverted` the first free FILE.2, FILE.3...
    bool diverted; // another recording is being written under the name that was asked for
    char *news;    // what became of earlier files, as a sentence for the user; or NULL
};

#define DESTINATION_CLOSED ((struct destination){.fd = -1})

bool destination_open(struct destination *destination, const char *path, struct error *err);
void destination_close(struct destination *destination);

// For a recording that appears whole or not at all, these stand for output_open and output_commit.
// Both refuse a file that is being written. `*news` is as above, and the caller frees it.
bool destination_begin(struct output *out, const char *path, const char *const *inputs,
                       size_t input_count, struct error *err);
bool destination_commit(struct output *out, char **news, struct error *err);
