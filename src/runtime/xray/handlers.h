// XRay's four handlers. A built-in mode has no handler to call, since the engine logs for it: it
// puts a placeholder in a slot, and the events of that slot go to its session.
#pragma once

#include <stdbool.h>
#include <xray/xray_interface.h>

enum handler_slot { HANDLER_PLAIN, HANDLER_ARGUMENT, HANDLER_CUSTOM, HANDLER_TYPED, HANDLER_SLOTS };

typedef void (*handler_t)(void);

void handlers_placeholder(int32_t id, XRayEntryType type);
#define HANDLER_BUILT_IN ((handler_t)handlers_placeholder)

// Lock held. Fails if the process has no sleds.
bool handlers_set(enum handler_slot slot, handler_t handler);
// Lock held. Tells the engine whether it may skip the handlers, after they or patching_active()
// have changed.
void handlers_review(void);
