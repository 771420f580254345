// The site table: the places in an object's code where a probe can be switched on.
//
// A site is an address, a kind and a function. The table comes from XRay's sled map, or from
// whoever has made room for probes in code that had none, and the rest of Fluoro reads both through
// site_next(). What a site does at a given moment follows from its function's flags and state
// (format/control.h), which change while the program runs; format/sled.h then rewrites the code.
#pragma once

#include "format/control.h"
#include "format/sled_map.h"

// The sites of one function are adjacent, and its entry comes first.
struct site {
    uint64_t address;  // of a sled, dormant when the table is made
    uint32_t function; // from 1, within the object
    uint8_t kind;      // enum sled_kind
    uint8_t reserved[3];
};

static inline size_t site_table_size(const struct control_object *object)
{
    return object->site_count *
           (object->source == SITES_FROM_MAP ? sizeof(struct sled_map_entry) : sizeof(struct site));
}

struct site_walk {
    const struct site *rows; // NULL if the table is a sled map
    struct sled_walk map;
    struct site site;
};

// `table` is the object's own, or a copy of it.
static inline struct site_walk site_walk(const struct control_object *object, const void *table)
{
    return (struct site_walk){
        .rows = object->source == SITES_FROM_MAP ? NULL : table,
        .map = {.entries = table, .address = object->table, .count = object->site_count}};
}

static inline bool site_next(struct site_walk *walk)
{
    if (walk->map.at == walk->map.count)
        return false;
    if (walk->rows) {
        walk->site = walk->rows[walk->map.at++];
    } else {
        const struct sled *sled = &walk->map.sled;
        sled_next(&walk->map);
        walk->site = (struct site){sled->address, sled->id, sled->kind, {0}};
    }
    return true;
}

static inline bool site_is_entry(const struct site *site)
{
    return site->kind == SLED_ENTRY || site->kind == SLED_ENTRY_WITH_ARGUMENT;
}

// How the code that is being patched is reached: in place by the runtime, and through a copy by a
// recorder. `at` gives `size` bytes of the object's code or its landing block.
struct code_access {
    uint8_t *(*at)(void *context, uint64_t address, size_t size);
    void *context;
};

// What a counted function's entry needs to know to reach the thread's counter.
struct counter_place {
    int32_t tls;      // control.counter_tls
    uint32_t counter; // function_state.counter
};
