#include "runtime/engine/sites/tiers.h"

#include "format/sled.h"
#include "runtime/engine/arena/pool.h"
#include "runtime/engine/sites/patching.h"
#include "runtime/os/clock.h"
#include "runtime/os/heap.h"

// The change's function in this object, or 0.
static uint32_t function_in(const struct object *object, const struct tier_change *change)
{
    uint32_t function = __atomic_load_n(&change->id, __ATOMIC_RELAXED) - object->shared.base;
    return function - 1 < object->shared.site_count ? function : 0;
}

static void change_object(const struct session *session, struct object *object,
                          struct arena_tiers *request, uint32_t count)
{
    struct function_state *states = (struct function_state *)object->shared.states;
    uint16_t *flags = object_flags(object);
    bool *only = NULL;
    for (uint32_t i = 0, function; i < count; i++) {
        if (!(function = function_in(object, &request->changes[i])))
            continue;
        if (!only && !(only = heap_take(object->shared.site_count + 1)))
            return;
        only[function] = function_set_tier(&flags[function], &states[function],
                                           &control.counters_used, request->changes[i].counted);
    }
    bool failed = only && object->shared.loaded && object_patch(object, only) & FAULT_PATCHING;
    for (uint32_t i = 0, function; only && i < count; i++) {
        struct tier_change *change = &request->changes[i];
        if (!(function = function_in(object, change)))
            continue;
        if (failed)
            function_set_tier(&flags[function], &states[function], &control.counters_used,
                              !change->counted);
        change->done = function_is_counted(flags[function]) == change->counted;
        if (change->done && change->counted)
            states[function].untimed_at = clock_read(session->config.clock);
    }
    request->refusal = failed ? TIERS_UNWRITABLE : request->refusal;
    heap_give(only, object->shared.site_count + 1);
}

static void take_buffer(struct session *session)
{
    uint32_t index = pool_take(session, ARENA_MIN_BUFFER);
    if (index == NO_BUFFER)
        return;
    arena_buffer(&session->view, index)->kind = BUFFER_TIERS;
    session->tiers_buffer = index + 1;
    session->row->tiers_buffer = index + 1;
}

static void change_all(struct session *session)
{
    struct arena_tiers *request =
        (struct arena_tiers *)(arena_buffer(&session->view, session->tiers_buffer - 1) + 1);
    uint32_t count = MIN(__atomic_load_n(&request->count, __ATOMIC_RELAXED), MAX_TIER_CHANGES);
    if (!patching_is_safe()) {
        request->refusal = TIERS_FILTERED;
        return;
    }
    HOLD_PATCHING();
    EACH_OBJECT (object)
        change_object(session, object, request, count);
    gate_advance();
}

COLD void tiers_answer(struct tracer *tracer)
{
    struct session *session = tracer->session;
    uint64_t began = clock_read(session->config.clock);
    HOLD_LOCK();
    uint32_t asked = atomic_load(&session->row->tiers_asked);
    if (session->stopped || !tiers_asked(session))
        return;
    if (session->tiers_buffer)
        change_all(session);
    else
        take_buffer(session);
    atomic_store(&session->row->tiers_answered, asked);
    tracer->stall += clock_read(session->config.clock) - began;
}
