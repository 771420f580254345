// XRay's view of the engine's objects: their ids, their functions, and which of those the program
// has asked to have patched. The engine switches a sled on while this or a recording wants it.
#pragma once

#include "format/xray_files.h"
#include "runtime/engine/objects.h"

// One load of an object. The engine has one row for all the loads of a file.
struct xray_object {
    struct object *object;
    const struct xray_object *earlier; // the load before this one, or NULL
    uint64_t since;                    // when it was loaded, on the latest log's clock
    uint32_t id;
    uint32_t function_count;
    uint32_t *_Atomic starts; // each function's first sled, and then the end; made on first use
    _Atomic uint32_t patched; // functions
};

// Lock held. Gives a loaded object its id, unless it has one, and patches it if that is due.
void patching_add(struct object *object);
void patching_remove(struct object *object);
// Lock held. Has every object patched as it loads.
void patching_from_the_start(void);
// Lock held. Tells by which clock to note when a library loads.
void patching_set_clock(uint32_t clock);

// Takes the lock. The sled map of the loaded library that has this id, or NULL.
const void *patching_map_of(int32_t id);

// These take no lock.
bool patching_has_sleds(void);
bool patching_active(void);
// Whether the program has patched the function that holds `address`.
bool patching_covers(uintptr_t address);

// The packed id that the engine's `id`, which lies in `object`, had at `time`; 0 if it had none.
static inline uint32_t packed_id(const struct object *object, uint32_t id, uint64_t time)
{
    const struct xray_object *load = object ? object->xray : NULL;
    while (load && load->earlier && time < load->since)
        load = load->earlier;
    return load ? load->id << XRAY_OBJECT_SHIFT | (id - object->shared.base) : 0;
}
