// Finds out, before a process is touched, whether its seccomp filters allow the system calls that
// its runtime will make once it records.
//
// The calls are tried in a child of ours that has the same filters. If those are ours too, as in a
// container, the child inherits them. Otherwise they have to be read, which takes CAP_SYS_ADMIN and
// stops one thread for a moment. A filter that can be neither inherited nor read is not trusted.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum sandbox_extras {
    SANDBOX_PATCHING = 1,  // the calls of --patch and --waits
    SANDBOX_CAPTURING = 2, // that of --capture and --trigger-if
};

// The error names seccomp, and the calls to allow.
bool sandbox_allows_recording(pid_t pid, unsigned extras, struct error *err);
// How many filters our children inherit, or 0 if those would kill them for capturing.
uint32_t sandbox_own_filters_for_capture(void);
// The number of our own filters, if a program that inherits them can make its code writable and
// live; otherwise 0.
uint32_t sandbox_safe_filters(void);
// The names of all the calls, with commas between them. The caller frees it.
char *sandbox_needs(void);
