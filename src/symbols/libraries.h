// Finds the instrumented libraries that a program links.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct path_list {
    char **items;
    size_t count, capacity;
};

// The libraries that `program` links and that register their sleds, in the order in which they
// do so. It reads the files as the dynamic loader would, and runs none.
struct path_list linked_libraries(const char *program);
void path_list_free(struct path_list *list);
// Whether a library lacks the constructor that registers its sleds. False if it cannot be read.
bool library_keeps_sleds_to_itself(const char *path);
