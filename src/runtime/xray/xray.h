// Where the XRay API hooks into the life of the process. Each of these takes the lock.
#pragma once

#include "runtime/engine/objects.h"

// The first object also sets XRAY_OPTIONS to work, so a program with no sleds ignores them.
void xray_add_object(struct object *object);
void xray_remove_object(const void *map);
void xray_process_ends(void);
