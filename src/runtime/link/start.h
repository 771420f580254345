// Start-up. The static runtime starts from .preinit_array where the C library runs that, which musl
// does not. Otherwise a runtime starts from its constructor or from the first library that
// registers, whichever comes first.
#pragma once

#include <stdbool.h>

#include "runtime/link/owner.h"

extern const struct runtime_entries runtime_entries __attribute__((visibility("hidden")));
// Those, unless another runtime owns the process. From a constructor or a destructor.
const struct runtime_entries *runtime_owner(void);

// Repeatable. Runs before the program has threads, or under the loader's lock.
void runtime_start(char **arguments, char **environment);

// The same from a constructor, with what that was passed. Only glibc passes anything.
void runtime_start_in_constructor(char **arguments, char **environment);

// An object with sleds has been loaded, or is about to go. Returns NULL if it has none after all.
struct object *runtime_add_object(const void *map, const void *map_end);
void runtime_remove_object(const void *map);

// Whether XRay's own runtime is in the executable, and so acts on XRAY_OPTIONS.
bool program_has_stock_xray(void);
// Each kind of runtime has its own way to find the executable's sleds.
bool program_sled_map(const void **map, const void **map_end);
