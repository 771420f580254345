// The runtime's patching of its own process: it makes the code writable, and takes the sites
// through the steps of format/sled.h. All of these need the lock and the patching lock held.
#pragma once

#include "runtime/engine/objects.h"

// Makes the sites of a loaded object match their functions' flags: all of them, or those that
// `only` marks. Returns the enum arena_fault bits of what went wrong.
uint32_t object_patch(struct object *object, const bool *only);
// Whether object_patch() is known not to get the process killed by a seccomp filter. Ask before
// patching at a time that the program has not chosen.
bool patching_is_safe(void);
bool patching_is_safe_under(uint32_t filters);
// The recorder has tried the first so many of our filters.
void patching_trust(uint32_t filters);
