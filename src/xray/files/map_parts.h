// The parts of map.c. Private to src/trace/xray.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "base/pool.h"
#include "xray/files/libraries.h"
#include "xray/files/map.h"

// A map in YAML.
struct sled_table {
    VECTOR(struct binary_sled) sleds;
    VECTOR(const char *) symbols; // for each sled, or NULL
    struct pool strings;
};

bool sled_table_read_yaml(struct sled_table *table, int fd, const char *path, struct error *err);
