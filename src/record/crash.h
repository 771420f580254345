// Finds the thread that took a fatal signal. The runtime installs no handler, and every thread of a
// process ends with the same status, so this can be known in two cases only, if it had several. The
// first thread bears a mark while the process is a zombie, and the kernel's log, if we may read it,
// names the thread that made a fault.
#pragma once

#include <sys/types.h>

#include "base/map.h"

// For a process that has crashed, and whose threads are the keys of `tids`. Returns 0 if the thread
// cannot be known.
uint32_t crash_find_thread(pid_t pid, const struct map *tids);
