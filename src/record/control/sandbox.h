// Finds out, before a process is touched, whether its seccomp filters allow the system calls that
// its runtime will make once it records.
//
// The calls are tried in a child of ours that has the same filters. If those are ours too, as in a
// container, the child inherits them. Otherwise they have to be read, which takes CAP_SYS_ADMIN and
// stops one thread for a moment. A filter that can be neither inherited nor read is not trusted.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// The error names seccomp, and the calls to allow. `patching` adds those of --patch and --waits.
bool sandbox_allows_recording(pid_t pid, bool patching, struct error *err);
// The names of all the calls, with commas between them. The caller frees it.
char *sandbox_needs(void);
