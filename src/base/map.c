#include "base/map.h"

#include <stdlib.h>

#include "base/memory.h"

static size_t home(const struct map *map, uint64_t key)
{
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15U;
    return (key >> 32) & (map->capacity - 1);
}

static struct map_entry *find(const struct map *map, uint64_t key)
{
    size_t at = home(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *find(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

// Frees a slot and moves up the entries that had probed past it.
static void vacate(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - home(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? find(map, key)->value : 0;
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct map_entry *entry = find(map, key);
    if (value) {
        map->count += !entry->value;
        *entry = (struct map_entry){key, value};
    } else if (entry->value) {
        vacate(map, (size_t)(entry - map->entries));
    }
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
