// Where the XRay API hooks into the life of the process. Each of these takes the lock.
#pragma once

#include "runtime/engine/objects.h"

// The first object also sets XRAY_OPTIONS to work, so a program with no sleds ignores them. So
// does one with XRay's own runtime, which acts on them itself.
void xray_add_object(struct object *object, bool (*has_stock_runtime)(void));
// Lock not needed. The id of a loaded object, which may be NULL; or -1.
int32_t xray_object_id(const struct object *object);
void xray_remove_object(const void *map);
void xray_process_ends(void);
