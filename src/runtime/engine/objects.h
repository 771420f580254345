// The executables and libraries with sites. The list only grows, so probes read it with no lock.
#pragma once

#include "format/site.h"
#include "format/stubs.h"
#include "runtime/os/process.h"

enum { MAX_CODE_SEGMENTS = 8 }; // the sites of any others are refused

struct code_segment {
    uintptr_t start, end; // before the bias is added
    int protection;
};

struct object {
    struct control_object shared;
    char *path; // absolute, as it was when the object was first loaded
    uintptr_t bias;
    struct code_segment segments[MAX_CODE_SEGMENTS];
    size_t segment_count;
    bool is_program;
    struct xray_object *_Atomic xray; // its latest load, as the XRay API knows it
    // These tell whether a library is one that was loaded before.
    uint64_t device, inode, size, modified;
};

// These three take the lock. The object that holds `map`; NULL if it has no sleds or memory is
// short.
struct object *objects_add(const void *map, const void *map_end);
// The same for the sites in an area of stubs, which stand for functions of the file at `path`. The
// area must last until they are removed.
struct object *objects_add_stubs(const struct stubs_header *header, const char *path);
// By its map or its sites.
void objects_remove(const void *table);

static inline struct object *objects_first(void)
{
    return (struct object *)atomic_load_explicit(&control.objects, memory_order_acquire);
}

static inline struct object *objects_next(const struct object *object)
{
    return (struct object *)atomic_load_explicit(&object->shared.next, memory_order_acquire);
}

#define EACH_OBJECT(name) \
    for (struct object *name = objects_first(); (name); (name) = objects_next(name))

// The object of a function's id, loaded or not.
static inline struct object *objects_find(uint32_t id)
{
    EACH_OBJECT (object)
        if (id - object->shared.base - 1 < object->shared.site_count)
            return object;
    return NULL;
}

// The segment that has `size` bytes at `address`, or NULL.
static inline const struct code_segment *object_segment(const struct object *object,
                                                        uintptr_t address, size_t size)
{
    address -= object->bias;
    for (const struct code_segment *segment = object->segments;
         segment < object->segments + object->segment_count; segment++)
        if (address >= segment->start && address < segment->end && size <= segment->end - address)
            return segment;
    return NULL;
}

// The loaded object that has `size` bytes of code at `address`.
static inline struct object *objects_hold(uintptr_t address, size_t size)
{
    EACH_OBJECT (object)
        if (address >= object->shared.code && address < object->shared.code_end &&
            atomic_load_explicit(&object->shared.loaded, memory_order_relaxed) &&
            object_segment(object, address, size))
            return object;
    return NULL;
}

// The loaded object whose stubs stand for `size` bytes of code at `address`.
static inline struct object *objects_stand_for(uintptr_t address, size_t size)
{
    EACH_OBJECT (object)
        if (address >= object->shared.text && address + size <= object->shared.text_end &&
            atomic_load_explicit(&object->shared.loaded, memory_order_relaxed))
            return object;
    return NULL;
}

// The id of the patched function whose own code holds `address`, or 0.
static inline uint32_t objects_patched_around(uintptr_t address)
{
    const struct object *object = objects_stand_for(address, 1);
    if (!object)
        return 0;
    const struct stubs_header *header = (const struct stubs_header *)object->shared.stubs;
    const struct stubs_function *rows = (const void *)((const char *)header + header->functions.at);
    size_t low = 0, high = header->functions.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(rows[middle].offset <= address - object->shared.text ? &low : &high) = middle;
    }
    return rows[low].id ? object->shared.base + rows[low].id : 0;
}

// Whether `address` is in an object with sleds, or in a patched function.
static inline bool objects_trace(uintptr_t address)
{
    return objects_hold(address, 1) || objects_patched_around(address);
}

// How many bytes of loaded code lie straight before `address`.
static inline size_t objects_code_before(uintptr_t address)
{
    const struct object *object = objects_hold(address, 1);
    const struct code_segment *segment = object ? object_segment(object, address, 1) : NULL;
    return segment ? address - object->bias - segment->start : 0;
}

// By function, from 1.
static inline uint16_t *object_flags(const struct object *object)
{
    return (uint16_t *)object->shared.flags;
}

// For a probe, which holds no lock. `object` may be NULL.
static inline uint16_t object_read_flags(const struct object *object, uint32_t id)
{
    return object
               ? __atomic_load_n(&object_flags(object)[id - object->shared.base], __ATOMIC_RELAXED)
               : 0;
}

static inline uint16_t objects_flags(uint32_t id)
{
    return object_read_flags(objects_find(id), id);
}

static inline struct function_state *object_state(const struct object *object, uint32_t id)
{
    return (struct function_state *)object->shared.states + (id - object->shared.base);
}

// For an object that objects_add() made.
static inline struct sled_walk object_sleds(const struct object *object)
{
    return (struct sled_walk){.entries = (const struct sled_map_entry *)object->shared.table,
                              .address = object->shared.table,
                              .count = object->shared.site_count};
}
