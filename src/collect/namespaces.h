// Translates the ids that a process in a container knows itself by into those of our own PID
// namespace. The kernel's records, /proc and the recording all use ours, so two containers' first
// processes never look like one.
#pragma once

#include <sys/types.h>

#include "base/index.h"

// Our id of process `inner` of the PID namespace with that inode; 0 if there is none any more.
pid_t namespace_find_process(ino_t namespace, uint32_t inner);
// Adds a thread to `ids`, which leads from inner ids to ours. One that has ended is left out.
void namespace_learn_thread(struct index *ids, pid_t tid);
// The same for every thread of a process.
void namespace_learn_threads(struct index *ids, pid_t pid);
