// The executables and libraries with sleds. The list only grows, so probes read it with no lock.
#pragma once

#include "format/control.h"
#include "format/sled_map.h"
#include "runtime/os/process.h"

struct object {
    struct control_object shared;
    char *path; // absolute, as it was when the object was first loaded
    uintptr_t bias;
    int protection; // of its code
    bool is_program;
    struct xray_object *_Atomic xray; // its latest load, as the XRay API knows it
    // These tell whether a library is one that was loaded before.
    uint64_t device, inode, size, modified;
};

// These two take the lock. The object that holds `map`; NULL if it has no sleds or memory is short.
struct object *objects_add(const void *map, const void *map_end);
void objects_remove(const void *map);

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
        if (id - object->shared.base - 1 < object->shared.sled_count)
            return object;
    return NULL;
}

// The loaded object that has `size` bytes of code at `address`.
static inline struct object *objects_hold(uintptr_t address, size_t size)
{
    EACH_OBJECT (object)
        if (address >= object->shared.code && address <= object->shared.code_end - size &&
            atomic_load_explicit(&object->shared.loaded, memory_order_relaxed))
            return object;
    return NULL;
}

// By XRay id.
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

static inline struct sled_walk object_sleds(const struct object *object)
{
    return (struct sled_walk){.entries = (const struct sled_map_entry *)object->shared.map,
                              .address = object->shared.map,
                              .count = object->shared.sled_count};
}

// Both locks held. Makes the sleds of a loaded object, or of its one function `only`, match their
// flags. Returns the enum arena_fault bits of what went wrong.
uint32_t object_patch(const struct object *object, uint32_t only);
