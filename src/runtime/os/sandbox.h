// What the runtime can learn of seccomp from inside. A filter may answer a system call by killing
// the process, and one that filters.h has not seen cannot be read. But filters are only ever added,
// so a call that was allowed once is allowed for as long as their number stays the same.
#pragma once

#include <stdint.h>

#define SANDBOX_UNKNOWN UINT32_MAX

// Lock held. The number of the calling thread's filters, or SANDBOX_UNKNOWN.
uint32_t sandbox_filters(void);
// The same, more slowly, by no other system calls than those that load a library.
uint32_t sandbox_listed_filters(void);
