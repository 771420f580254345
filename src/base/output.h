// An output file that appears whole or not at all, readable by its owner alone.
//
//     SCOPED(output_discard) struct output out = {0};
//     if (!output_open(&out, path, inputs, input_count, err))
//         return false;
//     ...write to out.file...
//     return output_commit(&out, err);
//
// `-` is standard output. That, a device or a pipe is written in place and never removed.
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"

struct output {
    FILE *file;
    const char *path; // as given
    char *target;     // the file that committing replaces; NULL when written in place
    char *temporary;  // NULL while the new file has no name
};

// Refuses a `path` that is one of `inputs`, under any name, or that is a recording.
bool output_open(struct output *out, const char *path, const char *const *inputs,
                 size_t input_count, struct error *err);
// The same, but for the refusal of a recording. See trace/destination.h, which keeps the old one.
bool output_open_over_recording(struct output *out, const char *path, const char *const *inputs,
                                size_t input_count, struct error *err);
// Reports any failed write, and puts the file in its place.
bool output_commit(struct output *out, struct error *err);
// Leaves the old file as it was. Does nothing after a commit.
void output_discard(struct output *out);

static inline bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Whether `file` is a regular file that one of `inputs` names.
bool is_among(const struct stat *file, const char *const *inputs, size_t count);
// Whether a file begins as Fluoro's recordings do.
bool is_recording(const char *path);
// Whether `path` names an open descriptor, as /dev/stderr does, rather than a file to replace.
bool names_descriptor(const char *path);
