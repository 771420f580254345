// A hash map from 64-bit keys to non-zero 64-bit values. Zero-initialised, it is empty.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    uint64_t value; // 0: the slot is free
};

struct map {
    struct map_entry *entries; // `capacity` slots, which callers may walk
    size_t capacity;
    size_t count;
};

// The value of `key`, or 0.
uint64_t map_get(const struct map *map, uint64_t key);
// Sets the value of `key`; 0 removes it.
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_free(struct map *map);
