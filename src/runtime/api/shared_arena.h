// Keeps a session's arena in a file under /dev/shm, where `fluoro snapshot` finds it while the
// process lives and after it has been killed. Lock held.
#pragma once

#include "runtime/engine/session.h"

enum { SHARED_ARENA_PATH_SIZE = 96 };

// How many buffers an arena needs for `memory` bytes of calls and all else that it holds.
uint32_t shared_arena_buffers(uint64_t memory, uint32_t buffer_size);
// Moves the private arena of a session that no thread uses yet, and first removes the older arenas
// that dead processes have left. Returns 0, or -errno with the arena as it was and `path` empty.
long shared_arena_move(struct session *session, bool forked, char path[SHARED_ARENA_PATH_SIZE]);
