#include "runtime/engine/sites/patching.h"

#include <sys/mman.h>

#include "format/arena.h"
#include "format/sled.h"
#include "runtime/arch/arch.h"
#include "runtime/os/sandbox.h"

static bool has_patched;
static uint32_t filters_when_patched;

static bool protect(uintptr_t start, uintptr_t end, int protection)
{
    start &= -sys_page_size();
    return start >= end || sys(SYS_mprotect, start, end - start, protection) == 0;
}

// The object may be a slice of a larger one, so only the range of its own code changes.
static bool protect_code(const struct object *object, int extra)
{
    bool all = true;
    for (size_t i = 0; i < object->segment_count; i++) {
        const struct code_segment *segment = &object->segments[i];
        all &= protect(MAX(object->bias + segment->start, object->shared.code),
                       MIN(object->bias + segment->end, object->shared.code_end),
                       segment->protection | extra);
    }
    return all;
}

static bool protect_landing(const struct object *object, int extra)
{
    uintptr_t landing = object->shared.landing;
    return !LANDING_MARGIN || !control.counters_used ||
           protect(landing - LANDING_MARGIN, landing + LANDING_SIZE + LANDING_MARGIN,
                   PROT_READ | PROT_EXEC | extra);
}

static uint8_t *code_at(void *context, uint64_t address, size_t size)
{
    const struct object *object = context;
    bool in_landing =
        address - (object->shared.landing - LANDING_MARGIN) < LANDING_SIZE + 2 * LANDING_MARGIN;
    return in_landing || object_segment(object, address, size) ? (uint8_t *)address : NULL;
}

static size_t run_steps(const struct object *object, const bool *only)
{
    struct patch_job job = {.object = &object->shared,
                            .table = (const void *)object->shared.table,
                            .flags = object_flags(object),
                            .states = (const struct function_state *)object->shared.states,
                            .only = only,
                            .counter_tls = control.counter_tls,
                            .code = {code_at, (void *)object}};
    size_t refused = 0;
    for (enum patch_step step = STEP_PREPARE; step < PATCH_STEPS; step++) {
        refused += sites_patch(&job, step);
        for (size_t i = 0; i < object->segment_count; i++)
            arch_code_changed(MAX(object->bias + object->segments[i].start, object->shared.code),
                              MIN(object->bias + object->segments[i].end, object->shared.code_end));
        sys_sync_cores();
    }
    return refused;
}

uint32_t object_patch(struct object *object, const bool *only)
{
    object->shared.turns++;
    if (!object->shared.landing)
        return FAULT_PATCHING;
    uint32_t faults = FAULT_PATCHING;
    if (protect_code(object, PROT_WRITE) && protect_landing(object, PROT_WRITE))
        faults = run_steps(object, only) ? FAULT_SLEDS : 0;
    protect_landing(object, 0);
    protect_code(object, 0);
    if (!has_patched)
        filters_when_patched = sandbox_filters();
    has_patched = true;
    return faults;
}

void patching_trust(uint32_t filters)
{
    filters_when_patched = MAX(filters_when_patched, filters);
}

bool patching_is_safe(void)
{
    return patching_is_safe_under(sandbox_filters());
}

bool patching_is_safe_under(uint32_t filters)
{
    return filters != SANDBOX_UNKNOWN && filters <= filters_when_patched;
}
