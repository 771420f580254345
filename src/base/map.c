#include "base/map.h"

#include <stdlib.h>

#include "base/memory.h"

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *map_find(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

// Frees a slot and moves up the entries that had probed past it.
static void vacate(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - map_home(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct map_entry *entry = map_find(map, key);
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
