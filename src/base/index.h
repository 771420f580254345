// Typed views of base/map.h, for its two usual jobs: finding an item of an array by a key, and
// finding an object by a key. Zero-initialised, both are empty.
#pragma once

#include <assert.h>

#include "base/map.h"

#define NO_INDEX UINT32_MAX

// From keys to positions in an array that the caller keeps.
struct index {
    struct map map; // holds each position plus one, since a map has no zero values
};

// The position stored for `key`, or NO_INDEX.
static inline uint32_t index_get(const struct index *index, uint64_t key)
{
    return (uint32_t)map_get(&index->map, key) - 1;
}

// Stores the position of `key`. NO_INDEX removes the key.
static inline void index_put(struct index *index, uint64_t key, size_t position)
{
    assert(position <= NO_INDEX);
    map_put(&index->map, key, (uint32_t)(position + 1));
}

// The position of `key`, which becomes `next` if the key is new. Pass the array's length, and
// append the item if that is what comes back.
static inline uint32_t index_intern(struct index *index, uint64_t key, size_t next)
{
    uint32_t known = index_get(index, key);
    if (known != NO_INDEX)
        return known;
    index_put(index, key, next);
    return (uint32_t)next;
}

// The same, and appends the item to the vector `v` if its key is new.
#define vector_intern(v, index, key, ...)                              \
    __extension__({                                                    \
        uint32_t position_ = index_intern((index), (key), (v)->count); \
        if (position_ == (v)->count)                                   \
            vector_push((v), __VA_ARGS__);                             \
        position_;                                                     \
    })

static inline void index_free(struct index *index)
{
    map_free(&index->map);
}

// From keys to objects, which the caller owns.
struct pointer_map {
    struct map map;
};

// The object stored for `key`, or NULL.
static inline void *pointer_get(const struct pointer_map *pointers, uint64_t key)
{
    return (void *)(uintptr_t)map_get(&pointers->map, key);
}

// Stores the object of `key`. NULL removes the key.
static inline void pointer_put(struct pointer_map *pointers, uint64_t key, const void *object)
{
    map_put(&pointers->map, key, (uintptr_t)object);
}

// Walks the objects in no particular order: start `*slot` at 0, and stop at NULL.
static inline void *pointer_next(const struct pointer_map *pointers, size_t *slot)
{
    while (*slot < pointers->map.capacity) {
        uint64_t value = pointers->map.entries[(*slot)++].value;
        if (value)
            return (void *)(uintptr_t)value;
    }
    return NULL;
}

static inline void pointer_map_free(struct pointer_map *pointers)
{
    map_free(&pointers->map);
}
