// Finds the instrumented libraries that a program links.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/memory.h"

struct path_list {
    VECTOR(char *);
};

// The libraries that `program` links and that register their sleds, in the order in which they
// do so. It reads the files as the dynamic loader would, and runs none.
struct path_list linked_libraries(const char *program);
// Whether a library lacks the constructor that registers its sleds. False if it cannot be read.
bool library_keeps_sleds_to_itself(const char *path);
