// A patched sled calls a landing block within its reach, which jumps on through a pointer. Modes
// change by those pointers, so a sled's bytes never have to. The runtime's own block serves its own
// object, and others are mapped beside the libraries that need one. Lock held.
#pragma once

#include "runtime/arch/arch.h"

// A block that all of this code can reach, or 0.
uintptr_t landing_near(uintptr_t code, uintptr_t code_end);
// Maps writable memory, all of which is within a jump's reach of this code; or returns NULL. Needs
// no lock.
void *landing_map_near(uintptr_t code, uintptr_t code_end, size_t size);
void landings_retarget(struct arch_targets targets);
