// The runtime's end of format/handover.h.
#pragma once

#include <stdint.h>

// Tells the recorder that joining failed with `error`. Returns the arena's descriptor, or a
// negative number. It waits for a recorder that is alive, for two seconds at most.
long handover_ask(uint64_t nonce, int error);
