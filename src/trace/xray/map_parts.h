// The parts of map.c. Private to src/trace/xray.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "base/pool.h"
#include "trace/xray/map.h"

// A map in YAML.
struct sled_table {
    VECTOR(struct binary_sled) sleds;
    VECTOR(const char *) symbols; // for each sled, or NULL
    struct pool strings;
};

bool sled_table_read_yaml(struct sled_table *table, int fd, const char *path, struct error *err);

struct path_list {
    char **items;
    size_t count, capacity;
};

// The libraries that `program` links and that register their sleds, in the order in which they
// do so. It reads the files as the dynamic loader would, and runs none.
struct path_list xray_linked_libraries(const char *program);
void path_list_free(struct path_list *list);
