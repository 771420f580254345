#include "runtime/xray/patching.h"

#include <xray/xray_interface.h>

#include "format/sled.h"
#include "runtime/engine/session.h"
#include "runtime/engine/sites/patching.h"
#include "runtime/os/clock.h"
#include "runtime/os/heap.h"
#include "runtime/os/say.h"
#include "runtime/xray/handlers.h"

enum { MAX_OBJECTS = 256, REMEMBERED_PLACES = 256, ADDRESS_BITS = 40 };

// Changed under the lock. The executable has the first row, whether or not it has sleds.
static struct xray_object loads[MAX_OBJECTS];
static _Atomic uint32_t load_count;
static _Atomic uint64_t patched_functions;
static bool patch_each_load, patch_later_loads;
static bool has_clock;
static uint32_t load_clock;

bool patching_has_sleds(void)
{
    return load_count;
}

bool patching_active(void)
{
    return patched_functions;
}

void patching_from_the_start(void)
{
    patch_each_load = true;
}

void patching_set_clock(uint32_t clock)
{
    has_clock = true;
    load_clock = clock;
}

static struct xray_object *loaded(int32_t id)
{
    return id >= 0 && id < MAX_OBJECTS && loads[id].object ? &loads[id] : NULL;
}

static size_t starts_size(const struct xray_object *load)
{
    return (load->object->shared.site_count + 1) * sizeof *load->starts;
}

// From the map alone: xray_fn_idx can cover only some of a program.
static bool index_functions(struct xray_object *load)
{
    if (load->starts)
        return true;
    uint32_t *starts = heap_take(starts_size(load));
    if (!starts)
        return false;
    struct sled_walk walk = object_sleds(load->object);
    while (sled_next(&walk) && walk.sled.id <= XRAY_FUNCTION_MASK) {
        load->function_count = walk.sled.id;
        starts[walk.sled.id] = (uint32_t)walk.at;
    }
    load->starts = starts;
    return true;
}

static struct xray_object *having(int32_t function, int32_t object)
{
    struct xray_object *load = loaded(object);
    return load && index_functions(load) && function > 0 &&
                   (uint32_t)function <= load->function_count
               ? load
               : NULL;
}

// A function as an object of its own, so that patching it costs no more than its size.
static struct object slice(const struct xray_object *load, uint32_t function)
{
    struct object part = *load->object;
    struct control_object *shared = &part.shared;
    shared->table += load->starts[function - 1] * sizeof(struct sled_map_entry);
    shared->site_count = load->starts[function] - load->starts[function - 1];
    shared->base += function - 1;
    shared->flags += (function - 1) * sizeof(uint16_t);
    shared->states += (function - 1) * sizeof(struct function_state);
    uint64_t low = shared->code_end, high = shared->code;
    for (struct sled_walk walk = object_sleds(&part); sled_next(&walk);) {
        low = MIN(low, walk.sled.address);
        high = MAX(high, walk.sled.address + sled_size(walk.sled.kind));
    }
    shared->code = MAX(low, shared->code);
    shared->code_end = MAX(MIN(high, shared->code_end), shared->code);
    return part;
}

static void mark(struct xray_object *load, uint32_t first, uint32_t last, bool on)
{
    uint16_t *flags = object_flags(load->object);
    bool was_active = patching_active();
    int32_t change = 0;
    for (uint32_t function = first; function <= last; function++) {
        uint16_t old = flags[function];
        change += on - !!(old & FUNCTION_XRAY);
        __atomic_store_n(&flags[function], on ? old | FUNCTION_XRAY : old & ~FUNCTION_XRAY,
                         __ATOMIC_RELAXED);
    }
    load->patched += (uint32_t)change;
    patched_functions += (uint64_t)(int64_t)change;
    if (was_active != patching_active())
        handlers_review();
}

// Lock held. Of one function, or with 0 of them all.
static XRayPatchingStatus patch(struct xray_object *load, uint32_t function, bool on)
{
    if (!load || !index_functions(load))
        return FAILED;
    sessions_notice_fork();
    HOLD_PATCHING();
    if (!on && !load->patched)
        return SUCCESS;
    uint32_t first = function ? function : 1, last = function ? function : load->function_count;
    bool was_on = function ? object_flags(load->object)[function] & FUNCTION_XRAY : load->patched;
    struct object part = function ? slice(load, function) : *load->object;
    mark(load, first, last, on);
    uint32_t faults = object_patch(&part, NULL);
    load->object->shared.turns++;
    if (faults & FAULT_PATCHING && !was_on)
        mark(load, first, last, false);
    if (faults & FAULT_PATCHING)
        say_once("cannot patch %s: the system will not let its code be changed", part.path);
    else if (faults && on)
        say_once("some sleds of %s stay unpatched: something else has changed them", part.path);
    return faults & FAULT_PATCHING || (faults && on) ? FAILED : SUCCESS;
}

void patching_add(struct object *object)
{
    uint32_t id = object->is_program ? 0 : MAX((uint32_t)load_count, 1U);
    if (object->xray && object->xray->object)
        return;
    if (id == MAX_OBJECTS) {
        if (patch_each_load || patch_later_loads)
            say_once("%s is not patched: all %lu object ids are used up", object->path,
                     (unsigned long)MAX_OBJECTS);
        return;
    }
    struct xray_object *load = &loads[id];
    *load = (struct xray_object){.object = object,
                                 .earlier = object->xray,
                                 .since = has_clock ? clock_read(load_clock) : 0,
                                 .id = id};
    object->xray = load;
    load_count = MAX((uint32_t)load_count, id + 1);
    if (patch_each_load || patch_later_loads)
        patch(load, 0, true);
}

void patching_remove(struct object *object)
{
    struct xray_object *load = object->xray;
    if (!load || !load->object)
        return;
    HOLD_PATCHING();
    if (load->patched)
        mark(load, 1, load->function_count, false);
    heap_give(load->starts, starts_size(load));
    load->starts = NULL;
    load->object = NULL;
}

// The function that starts last at or before `address`.
static uint32_t search_function(const struct object *object, uintptr_t address)
{
    struct sled best = {0};
    for (struct sled_walk walk = object_sleds(object); sled_next(&walk);)
        if (walk.sled.function <= address && walk.sled.function > best.function)
            best = walk.sled;
    return best.id;
}

bool patching_covers(uintptr_t address)
{
    // Each holds a function's id above the object's id and the offset in its code.
    static _Atomic uint64_t remembered[REMEMBERED_PLACES];
    const struct object *object = patching_active() ? objects_hold(address, 1) : NULL;
    const struct xray_object *load = object ? object->xray : NULL;
    if (!load || !load->patched || load->patched == load->function_count)
        return load && load->patched;
    uint64_t place = (uint64_t)load->id << 32 | (uint32_t)(address - object->shared.code);
    _Atomic uint64_t *slot = &remembered[place % REMEMBERED_PLACES];
    uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    if ((known ^ place) << (64 - ADDRESS_BITS)) {
        known = (uint64_t)search_function(object, address) << ADDRESS_BITS | place;
        atomic_store_explicit(slot, known, memory_order_relaxed);
    }
    uint32_t id = object->shared.base + (uint32_t)(known >> ADDRESS_BITS);
    return object_read_flags(object, id) & FUNCTION_XRAY;
}

static XRayPatchingStatus patch_everything(bool on)
{
    HOLD_LOCK();
    XRayPatchingStatus status = load_count ? SUCCESS : NOT_INITIALIZED;
    patch_later_loads = on;
    for (uint32_t id = 0; id < load_count; id++)
        if (loads[id].object && patch(&loads[id], 0, on) != SUCCESS)
            status = FAILED;
    return status;
}

static XRayPatchingStatus patch_object(int32_t object, bool on)
{
    HOLD_LOCK();
    return load_count ? patch(loaded(object), 0, on) : NOT_INITIALIZED;
}

static XRayPatchingStatus patch_function(int32_t function, int32_t object, bool on)
{
    HOLD_LOCK();
    return patch(having(function, object), (uint32_t)function, on);
}

XRayPatchingStatus __xray_patch(void)
{
    return patch_everything(true);
}

XRayPatchingStatus __xray_unpatch(void)
{
    return patch_everything(false);
}

XRayPatchingStatus __xray_patch_object(int32_t object)
{
    return patch_object(object, true);
}

XRayPatchingStatus __xray_unpatch_object(int32_t object)
{
    return patch_object(object, false);
}

XRayPatchingStatus __xray_patch_function_in_object(int32_t function, int32_t object)
{
    return patch_function(function, object, true);
}

XRayPatchingStatus __xray_unpatch_function_in_object(int32_t function, int32_t object)
{
    return patch_function(function, object, false);
}

XRayPatchingStatus __xray_patch_function(int32_t packed)
{
    return patch_function(__xray_unpack_function_id(packed), __xray_unpack_object_id(packed), true);
}

XRayPatchingStatus __xray_unpatch_function(int32_t packed)
{
    return patch_function(__xray_unpack_function_id(packed), __xray_unpack_object_id(packed),
                          false);
}

size_t __xray_num_objects(void)
{
    return load_count;
}

size_t __xray_max_function_id_in_object(int32_t object)
{
    HOLD_LOCK();
    const struct xray_object *load = having(1, object);
    return load ? load->function_count : 0;
}

size_t __xray_max_function_id(void)
{
    return __xray_max_function_id_in_object(0);
}

static uintptr_t address_of(int32_t function, int32_t object)
{
    const struct xray_object *load = having(function, object);
    if (!load)
        return 0;
    struct sled_walk walk = object_sleds(load->object);
    walk.at = load->starts[function - 1];
    sled_next(&walk);
    return walk.sled.function;
}

uintptr_t __xray_function_address_in_object(int32_t function, int32_t object)
{
    // Handlers ask this at each event. The executable's index, once made, stays for good.
    if (object == 0 && loads[0].starts)
        return address_of(function, object);
    HOLD_LOCK();
    return address_of(function, object);
}

uintptr_t __xray_function_address(int32_t packed)
{
    return __xray_function_address_in_object(__xray_unpack_function_id(packed),
                                             __xray_unpack_object_id(packed));
}

int32_t __xray_pack_id(int32_t function, int32_t object)
{
    return (int32_t)((uint32_t)object << XRAY_OBJECT_SHIFT | (function & XRAY_FUNCTION_MASK));
}

int32_t __xray_unpack_function_id(int32_t packed)
{
    return packed & XRAY_FUNCTION_MASK;
}

int32_t __xray_unpack_object_id(int32_t packed)
{
    return (int32_t)((uint32_t)packed >> XRAY_OBJECT_SHIFT);
}

const void *patching_map_of(int32_t id)
{
    HOLD_LOCK();
    const struct xray_object *load = id ? loaded(id) : NULL;
    return load ? (const void *)load->object->shared.table : NULL;
}
