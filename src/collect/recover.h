// Snapshots of a process that records itself, from its arena under /dev/shm. The process takes no
// part, so it may be stopped, or dead.
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct recovery {
    char *arena; // its path; NULL if the process has none
    bool dead;
};

// Writes the snapshot to `file`. Finding no arena is no error.
bool recover_snapshot(pid_t pid, int file, struct recovery *recovery, struct error *err);
void recovery_free(struct recovery *recovery);
