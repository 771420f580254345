// The source files that a recording names, read from this machine.
#pragma once

#include <time.h>

#include "base/error.h"
#include "base/memory.h"

struct source {
    const char *recorded; // its path when the program was built
    char *path;           // where it was found, or NULL
    time_t changed;
    VECTOR(char *) lines; // without their ends, and with spaces for tabs
};

// Set the folders, and zero the rest.
struct sources {
    // Where sources have moved to. Each is tried with ever shorter ends of the recorded path, and
    // then that path itself.
    const char *const *folders;
    size_t folder_count;
    VECTOR(struct source *) all;
};

// Fails if one of them is not a folder.
bool sources_check_folders(const char *const *folders, size_t count, struct error *err);
// `recorded` must outlive `sources`. A file that is not found has no lines.
const struct source *sources_get(struct sources *sources, const char *recorded);
// Lines count from 1. Empty for a line that the file does not have.
const char *source_line(const struct source *source, size_t number);
void sources_free(struct sources *sources);
