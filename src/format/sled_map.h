// XRay's table of sleds, as it lies in a running program.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sled_kind {
    SLED_ENTRY,
    SLED_EXIT,
    SLED_TAIL,
    SLED_ENTRY_WITH_ARGUMENT,
    SLED_CUSTOM_EVENT,
    SLED_TYPED_EVENT,
    SLED_KINDS,
};

// A patched sled holds its function's id, with these bits. Each sends it down the slow path.
#define SLED_WATCHED 0x80000000U  // the function's flags ask for more than a plain event
#define SLED_LOG_ARGS 0x40000000U // a SLED_ENTRY_WITH_ARGUMENT
#define SLED_COUNTED 0x20000000U  // an entry that is counted, and has no exit probe

struct __attribute__((packed)) sled_map_entry {
    int64_t address, function; // from version 2, each relative to its own field
    uint8_t kind, always_instrument, version;
    uint8_t padding[13];
};

struct sled {
    uint64_t address, function;
    uint32_t id; // XRay's, within the object
    uint8_t kind;
};

// Walks a map, or a copy of one that lies at `address` in the program. Zero the rest to start.
struct sled_walk {
    const struct sled_map_entry *entries;
    uint64_t address;
    size_t count, at;
    struct sled sled;
};

static inline bool sled_next(struct sled_walk *walk)
{
    if (walk->at == walk->count)
        return false;
    const struct sled_map_entry *entry = &walk->entries[walk->at];
    uint64_t here = walk->address + walk->at++ * sizeof *entry;
    bool relative = entry->version >= 2;
    uint64_t function = (uint64_t)entry->function + (relative ? here + 8 : 0);
    walk->sled.id += !walk->sled.id || function != walk->sled.function;
    walk->sled.function = function;
    walk->sled.address = (uint64_t)entry->address + (relative ? here : 0);
    walk->sled.kind = entry->kind;
    return true;
}
