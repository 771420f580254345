// Start-up. The static runtime starts from .preinit_array, and the shared one from its constructor
// or from the first library that registers, whichever comes first.
#pragma once

#include <stdbool.h>

// Repeatable. Runs before the program has threads, or under the loader's lock.
void runtime_start(char **arguments, char **environment);

// Each kind of runtime has its own way to find the executable's sleds.
bool program_sled_map(const void **map, const void **map_end);
