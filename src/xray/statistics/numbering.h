// Numbers 64-bit keys from 0 as they first come. A small cache in front of the map answers the hot
// keys of a log without a call. Zero is empty.
#pragma once

#include "base/map.h"
#include "format/compiler.h"

enum { NUMBERING_CACHE_BITS = 10 };

struct numbering {
    struct map map; // key -> 1 + number
    struct map_entry cache[1 << NUMBERING_CACHE_BITS];
};

// A new key gets the number of keys before it.
static inline uint32_t numbering_get(struct numbering *numbering, uint64_t key)
{
    struct map_entry *entry =
        &numbering->cache[(key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - NUMBERING_CACHE_BITS)];
    if (unlikely(entry->key != key || !entry->value)) {
        *entry = (struct map_entry){key, map_get(&numbering->map, key)};
        if (!entry->value) {
            entry->value = numbering->map.count + 1;
            map_put(&numbering->map, key, entry->value);
        }
    }
    return (uint32_t)entry->value - 1;
}

static inline uint64_t numbering_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static inline void numbering_free(struct numbering *numbering)
{
    map_free(&numbering->map);
    *numbering = (struct numbering){0};
}
