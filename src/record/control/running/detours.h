// --patch on a process that is running already, and has the runtime.
//
// One of its threads is borrowed for an errand (format/stubs.h), in which the runtime maps the
// areas. The stubs and then the detours are written from outside, a few functions in each pause
// (pause.h). The sleds in the stubs start dormant, and are switched on like any others.
#pragma once

#include "record/control/patcher.h"

// Patches what is wanted of the files that the process has mapped, and that have not been dealt
// with. What fails is left for patcher_report().
void detours_install(struct patcher *patcher, pid_t pid, uint64_t control_at);
// Puts the process's code back as it was. The stubs stay, since a thread may be in one.
void detours_remove(pid_t pid, uint64_t control_at);
