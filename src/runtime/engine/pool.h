// The buffer queue, from a process's side. A buffer is free, held by this process, or handed in
// and waiting for its reader. In flight mode nothing is handed in: full buffers join a ring, whose
// oldest is taken back when the process has used its quota.
//
// All but pool_wait and pool_ring_bell need the lock held.
#pragma once

#include "runtime/engine/session.h"

// Makes the first `size` bytes of the arena accessible.
bool pool_reach(struct session *session, size_t size);
// A free buffer, or NO_BUFFER. One that carries calls is `counted` against the quota.
uint32_t pool_take(struct session *session, bool counted);
void pool_hand_in(struct session *session, uint32_t index, bool counted);
// For a session that reads its own buffers: frees one that was counted and handed in.
void pool_recycle(struct session *session, uint32_t index);

void pool_ring_add(struct session *session, uint32_t index);
// The oldest buffer of the ring, or NO_BUFFER.
uint32_t pool_ring_take(struct session *session);
// Counts what a buffer held, before it is filled again.
void pool_overwrite(struct session *session, uint32_t index);
// Whether a trigger's history is still being copied, so that nothing may be overwritten.
bool pool_pinned(const struct session *session);

// One attempt at getting something from the recorder. Zero it before the first.
struct pool_wait {
    uint32_t progress, idle_passes;
    uint32_t fruitless;
    bool may_succeed;
};

// Call before each attempt, since what the recorder does after this ends the next wait at once.
void pool_expect(const struct session *session, struct pool_wait *wait);
// Call after an attempt failed. Sleeps until another is worth making, or returns false if none is:
// a thread waits only while the recorder lives and has buffers to give back.
bool pool_wait(struct session *session, struct pool_wait *wait);
void pool_ring_bell(const struct session *session);
