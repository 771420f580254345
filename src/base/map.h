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

// Sets the value of `key`; 0 removes it.
void map_put(struct map *map, uint64_t key, uint64_t value);
void map_free(struct map *map);

static inline size_t map_home(const struct map *map, uint64_t key)
{
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15U;
    return (key >> 32) & (map->capacity - 1);
}

// The slot that holds `key`, or the free one where it would go. The map must have slots.
static inline struct map_entry *map_find(const struct map *map, uint64_t key)
{
    size_t at = map_home(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

// The value of `key`, or 0.
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? map_find(map, key)->value : 0;
}

// Adds to the value of `key`, up to the largest that fits.
static inline void map_add(struct map *map, uint64_t key, uint64_t amount)
{
    struct map_entry *entry = map->capacity ? map_find(map, key) : NULL;
    if (!entry || !entry->value)
        map_put(map, key, amount);
    else if (__builtin_add_overflow(entry->value, amount, &entry->value))
        entry->value = UINT64_MAX;
}
