#include "runtime/xray/handlers.h"

#include <errno.h>

#include "runtime/engine/probe.h"
#include "runtime/engine/session.h"
#include "runtime/os/heap.h"
#include "runtime/xray/patching.h"

// Libraries built with clang's -fxray-shared refer to the slots by these names. The trampolines in
// which they do so never run, since we patch their sleds as we do any other.
EXPORT _Atomic handler_t plain_handler __asm__("_ZN6__xray19XRayPatchedFunctionE");
EXPORT _Atomic handler_t argument_handler __asm__("_ZN6__xray13XRayArgLoggerE");
EXPORT _Atomic handler_t custom_handler __asm__("_ZN6__xray22XRayPatchedCustomEventE");
EXPORT _Atomic handler_t typed_handler __asm__("_ZN6__xray21XRayPatchedTypedEventE");

static _Atomic handler_t *const slots[HANDLER_SLOTS] = {&plain_handler, &argument_handler,
                                                        &custom_handler, &typed_handler};

void handlers_placeholder(int32_t id, XRayEntryType type)
{
    (void)id;
    (void)type;
}

struct call {
    const struct probe *probe;
    enum handler_slot slot;
    handler_t handler;
    int32_t id;
};

static void call_handler(void *argument)
{
    const struct call *call = argument;
    const struct probe *probe = call->probe;
    XRayEntryType type = probe->id_word & SLED_LOG_ARGS ? LOG_ARGS_ENTRY : probe->kind;
    int saved_errno = errno;
    if (call->slot == HANDLER_PLAIN)
        ((void (*)(int32_t, XRayEntryType))call->handler)(call->id, type);
    else if (call->slot == HANDLER_ARGUMENT)
        ((void (*)(int32_t, XRayEntryType, uint64_t))call->handler)(call->id, type, probe->value);
    else if (call->slot == HANDLER_CUSTOM)
        ((void (*)(void *, size_t))call->handler)((void *)probe->data, probe->size);
    else
        ((void (*)(size_t, const void *, size_t))call->handler)(probe->value, probe->data,
                                                                probe->size);
    errno = saved_errno;
}

// Decides who gets an event. Its sled may be on for a recording's sake alone.
static void route(struct probe *probe)
{
    struct call call = {.probe = probe};
    const struct object *object = NULL;
    uint32_t id = probe_id(probe);
    bool patched;
    if (probe->kind >= SLED_CUSTOM_EVENT) {
        call.slot = probe->kind == SLED_CUSTOM_EVENT ? HANDLER_CUSTOM : HANDLER_TYPED;
        patched = patching_covers(probe->return_address);
    } else {
        bool argument = probe->id_word & SLED_LOG_ARGS && argument_handler;
        call.slot = argument ? HANDLER_ARGUMENT : HANDLER_PLAIN;
        object = objects_find(id);
        patched = object_read_flags(object, id) & FUNCTION_XRAY;
    }
    call.handler = patched ? *slots[call.slot] : NULL;
    if (call.handler == HANDLER_BUILT_IN)
        return;
    probe->withheld = FUNCTION_XRAY;
    call.id = (int32_t)packed_id(object, id, UINT64_MAX);
    if (call.handler)
        arch_call_preserving(call_handler, &call);
}

// The same for the plain events of a process that only has handlers.
static bool route_directly(const struct registers *registers, enum sled_kind kind)
{
    uint32_t id_word = arch_id_word(registers), id = id_word & WORD_ID_MASK;
    if (unlikely(!probes_idle() || id_word & SLED_LOG_ARGS))
        return false;
    const struct object *object = objects_find(id);
    handler_t handler = plain_handler;
    if (likely(handler && object_read_flags(object, id) & FUNCTION_XRAY)) {
        int *error = &errno, saved = *error;
        ((void (*)(int32_t, XRayEntryType))handler)((int32_t)packed_id(object, id, UINT64_MAX),
                                                    (XRayEntryType)kind);
        *error = saved;
    }
    return true;
}

void handlers_review(void)
{
    if (plain_handler && plain_handler != HANDLER_BUILT_IN)
        direct_observer = route_directly;
    bool built_in = plain_handler == HANDLER_BUILT_IN &&
                    (!argument_handler || argument_handler == HANDLER_BUILT_IN);
    // Even with no handler, a recording's fast path would take our sleds for its own.
    uint16_t slow = FUNCTION_RECORDED | (built_in ? 0 : FUNCTION_XRAY);
    probes_observe(route, patching_active() ? slow : 0);
}

bool handlers_set(enum handler_slot slot, handler_t handler)
{
    if (!patching_has_sleds())
        return false;
    sessions_notice_fork();
    *slots[slot] = handler;
    handlers_review();
    return true;
}

static int set(enum handler_slot slot, handler_t handler)
{
    HOLD_LOCK();
    return handlers_set(slot, handler);
}

int __xray_set_handler(void (*handler)(int32_t, XRayEntryType))
{
    return set(HANDLER_PLAIN, (handler_t)handler);
}

int __xray_remove_handler(void)
{
    return set(HANDLER_PLAIN, NULL);
}

int __xray_set_handler_arg1(void (*handler)(int32_t, XRayEntryType, uint64_t))
{
    return set(HANDLER_ARGUMENT, (handler_t)handler);
}

int __xray_remove_handler_arg1(void)
{
    return set(HANDLER_ARGUMENT, NULL);
}

int __xray_set_customevent_handler(void (*handler)(void *, size_t))
{
    return set(HANDLER_CUSTOM, (handler_t)handler);
}

int __xray_remove_customevent_handler(void)
{
    return set(HANDLER_CUSTOM, NULL);
}

int __xray_set_typedevent_handler(void (*handler)(size_t, const void *, size_t))
{
    return set(HANDLER_TYPED, (handler_t)handler);
}

int __xray_remove_typedevent_handler(void)
{
    return set(HANDLER_TYPED, NULL);
}

uint16_t __xray_register_event_type(const char *name)
{
    static const char **names; // committed as it is used
    static uint32_t count;
    HOLD_LOCK();
    if (!names && !(names = heap_take((UINT16_MAX + 1) * sizeof *names)))
        return UINT16_MAX;
    uint32_t type = 0;
    while (type < count && names[type] != name)
        type++;
    if (type == count && count <= UINT16_MAX)
        names[count++] = name;
    return (uint16_t)MIN(type, (uint32_t)UINT16_MAX);
}

static inline void offer_event(struct probe probe, void *frame, void *caller)
{
    if (!patching_active() && !process.sessions[0] && !process.sessions[1])
        return;
    probe.sp = (uintptr_t)frame;
    probe.return_address = (uintptr_t)caller - 1;
    probe_offer(&probe);
}

void __fluoro_xray_custom_event(const void *data, size_t size)
{
    offer_event(
        (struct probe){
            .kind = SLED_CUSTOM_EVENT, .record = RECORD_CUSTOM, .data = data, .size = size},
        __builtin_frame_address(0), __builtin_return_address(0));
}

void __fluoro_xray_typed_event(size_t type, const void *data, size_t size)
{
    offer_event((struct probe){.kind = SLED_TYPED_EVENT,
                               .record = RECORD_TYPED,
                               .value = type,
                               .data = data,
                               .size = size},
                __builtin_frame_address(0), __builtin_return_address(0));
}
