// A process's buffers. Each is spare, held by this process, or handed in and waiting for its
// reader, who gives it back to the same process. When none is spare, the process claims another
// segment of the arena.
//
// A buffer takes a fixed stretch of address space, but only the bytes asked for are committed, and
// buffers of calls are charged for those. The limit is the configured memory and a little for each
// thread, so no number of threads leaves one without a buffer.
//
// In flight mode, full buffers join a ring, whose oldest is overwritten once the limit is reached.
// If a trigger has pinned that one, it is handed in instead, and a spare takes its place.
//
// The lock is held, except where a function says otherwise.
#pragma once

#include "runtime/engine/session.h"

// A buffer that is not charged, with `size` bytes to fill; or NO_BUFFER.
uint32_t pool_take(struct session *session, uint32_t size);
// Maps segments until about `size` bytes of buffers are spare, while the process still may.
void pool_reserve(struct session *session, size_t size);
// How large a thread's next buffer of calls should be, when it has had `sequence` of them.
uint32_t pool_size_for(const struct session *session, uint32_t sequence);
// A buffer for calls, or NO_BUFFER.
uint32_t pool_take_for_calls(struct session *session, uint32_t size);
// Takes a flight buffer for new calls, and counts those that it held as overwritten.
void pool_overwrite(struct session *session, uint32_t index);
void pool_hand_in(struct session *session, uint32_t index);
// For a session that reads its own buffers: frees one that was handed in.
void pool_recycle(struct session *session, uint32_t index);

void pool_ring_add(struct session *session, uint32_t index);
// Keeps the ring's buffers between these times until the recorder has taken the posted triggers.
void pool_pin(struct session *session, uint64_t since, uint64_t until);

static inline struct pool_entry *pool_entry(const struct session *session, uint32_t index)
{
    return mapping_entry(&session->view, index);
}

// The bytes that were asked for when a buffer of calls was taken.
static inline uint32_t pool_room(const struct session *session, uint32_t index)
{
    return pool_entry(session, index)->charge;
}
