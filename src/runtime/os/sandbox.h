// What the runtime can learn of seccomp from inside. A filter may answer a system call by killing
// the process, and one that filters.h has not seen cannot be read. But filters are only ever added,
// so a call that was allowed once is allowed for as long as their number stays the same.
#pragma once

#include "runtime/os/filters.h"

#define SANDBOX_UNKNOWN UINT32_MAX

// Lock held. The number of the calling thread's filters, or SANDBOX_UNKNOWN.
uint32_t sandbox_filters(void);
// The same, more slowly, by no other system calls than those that load a library.
uint32_t sandbox_listed_filters(void);

// Filters outlive an exec, and our copies of them do not. So the recorder's variable carries the
// number of filters that are known to be harmless, and each runtime adds those that it sees.
//
// Whether a recorder launched this program under any other filter, which may then kill it for
// recording. The first call decides, by no other system calls than those that load a library.
bool sandbox_is_unknown(char **environment);
// Tells the programs that this one will run of a filter that it has just installed.
void sandbox_bequeath(filter_set filter);
