// What the entry points of fluoro.h share.
#pragma once

#include "runtime/os/sys.h"

// Set once the environment has had its say. That waits for the first object with sleds or the first
// call of the API, which keeps a preloaded runtime idle in programs that have neither.
extern __attribute__((visibility("hidden"))) _Atomic bool api_awake;
void api_wake(void);

// Whether the caller may be the handler of a fault that struck while its thread held the lock.
bool api_inside_lock(void);
