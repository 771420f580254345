// What the runtime does just before the program takes something away from itself: system calls, by
// a seccomp filter, or the processor's counter. A process that is not recorded only takes note, and
// makes no system call.
#pragma once

#include "runtime/os/filters.h"

// Makes the program's own system call through `call`, which returns -1 if it fails.
long confinement_call(long number, const long arguments[6], long (*call)(long, const long[6]));
