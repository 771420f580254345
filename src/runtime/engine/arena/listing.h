// Finds a session's buffers by their slots, which also works for threads that are dead, idle or no
// longer bound to it. Lock held.
#pragma once

#include "runtime/engine/session.h"

struct listed_buffer {
    uint64_t key;
    uint32_t sequence, index;
};

struct buffer_list {
    struct listed_buffer *items; // by key, then by sequence
    uint32_t count, capacity;
};

static inline enum slot_state buffer_state(const struct session *session, uint32_t index)
{
    return arena_slot(&session->view, index)->owner & 0xff;
}

static inline uint32_t buffers_used(const struct session *session)
{
    return session->view.header->buffers_used;
}

// Lists the buffers that have been handed in, and if `held_too` all others that are in use. Fails
// when memory is short.
bool buffers_list(struct buffer_list *list, const struct session *session, bool held_too,
                  uint64_t (*key)(const struct arena_buffer *));
void buffers_free_list(struct buffer_list *list);
