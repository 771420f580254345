#include "runtime/engine/pool.h"

#include <sys/mman.h>

enum {
    REACH_STEP = 2 << 20,
    WAIT_SLICE_NS = 50000000, // between looks at whether the recorder lives
    // So many passes in which the recorder found nothing, while we expected something, mean that
    // the arena has been overwritten.
    MAX_FRUITLESS = 2000,
};

bool pool_reach(struct session *session, size_t size)
{
    if (size <= session->reachable)
        return true;
    size = MIN((size + REACH_STEP - 1) & -(size_t)REACH_STEP, session->view.layout.size);
    if (sys(SYS_mprotect, session->view.header, size, PROT_READ | PROT_WRITE) < 0)
        return false;
    session->reachable = size;
    return true;
}

static uint32_t take_free(const struct arena_view *view)
{
    uint64_t head = atomic_load(&view->header->free_list);
    uint32_t index;
    do {
        index = (uint32_t)head - 1;
        if (index >= view->layout.buffer_count)
            return NO_BUFFER;
    } while (!atomic_compare_exchange_weak(&view->header->free_list, &head,
                                           ((head >> 32) + 1) << 32 |
                                               atomic_load(&arena_slot(view, index)->next)));
    return index;
}

static uint32_t take_fresh(const struct arena_view *view)
{
    uint32_t used = atomic_load(&view->header->buffers_used);
    do {
        if (used >= view->layout.buffer_count)
            return NO_BUFFER;
    } while (!atomic_compare_exchange_weak(&view->header->buffers_used, &used, used + 1));
    return used;
}

static bool open_buffer(struct session *session, uint32_t index, bool fresh)
{
    const struct arena_view *view = &session->view;
    size_t size = view->layout.buffer_size;
    if (!pool_reach(session, view->layout.buffers_at + (index + 1) * size))
        return false;
    // Private memory raises no SIGBUS, so a large buffer can wait for its pages.
    size = session->recorder ? size : MIN(size, (size_t)ARENA_ALIGNMENT);
    return !fresh || (sys_commit(arena_slot(view, index), sizeof(struct arena_slot)) &&
                      sys_commit(arena_buffer(view, index), size));
}

uint32_t pool_take(struct session *session, bool counted)
{
    if (counted && atomic_load(&session->row->held) >= session->config.quota)
        return NO_BUFFER;
    uint32_t index = take_free(&session->view);
    bool fresh = index == NO_BUFFER;
    if (fresh)
        index = take_fresh(&session->view);
    if (index == NO_BUFFER)
        return NO_BUFFER;
    if (!open_buffer(session, index, fresh)) {
        atomic_fetch_or(&session->view.header->faults, FAULT_MEMORY);
        return NO_BUFFER;
    }
    arena_buffer(&session->view, index)->kind = BUFFER_NONE;
    atomic_fetch_add(&session->row->held, counted);
    atomic_store(&arena_slot(&session->view, index)->owner,
                 slot_owner(session->row_index, SLOT_HELD));
    return index;
}

void pool_hand_in(struct session *session, uint32_t index, bool counted)
{
    atomic_fetch_add(&session->row->queued, counted);
    atomic_fetch_add(&session->view.header->queued, 1);
    // Pairs with the reader's load of the slot, which therefore sees the buffer complete.
    atomic_store(&arena_slot(&session->view, index)->owner,
                 slot_owner(session->row_index, SLOT_FULL));
}

void pool_recycle(struct session *session, uint32_t index)
{
    arena_free(&session->view, index);
    atomic_fetch_sub(&session->row->held, 1);
    atomic_fetch_sub(&session->row->queued, 1);
    atomic_fetch_sub(&session->view.header->queued, 1);
}

void pool_ring_add(struct session *session, uint32_t index)
{
    session->links[index] = NO_BUFFER;
    if (session->ring_oldest == NO_BUFFER)
        session->ring_oldest = index;
    else
        session->links[session->ring_newest] = index;
    session->ring_newest = index;
}

uint32_t pool_ring_take(struct session *session)
{
    uint32_t index = session->ring_oldest;
    if (index != NO_BUFFER)
        session->ring_oldest = session->links[index];
    return index;
}

void pool_overwrite(struct session *session, uint32_t index)
{
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    atomic_store(&buffer->thread, 0);
    atomic_fetch_add(&session->row->overwritten_events, arena_event_count(buffer, buffer->filled));
    atomic_fetch_add(&session->row->filtered_calls, buffer->filtered_calls);
}

bool pool_pinned(const struct session *session)
{
    return session->row->triggers_posted != session->row->triggers_taken;
}

void pool_ring_bell(const struct session *session)
{
    atomic_fetch_add(&session->view.header->doorbell, 1);
    sys_wake(&session->view.header->doorbell);
}

void pool_expect(const struct session *session, struct pool_wait *wait)
{
    const struct arena *header = session->view.header;
    bool at_quota = session->row->held >= session->config.quota;
    wait->progress = header->progress;
    wait->idle_passes = header->idle_passes;
    wait->may_succeed = (at_quota ? session->row->queued : header->queued) || pool_pinned(session);
}

bool pool_wait(struct session *session, struct pool_wait *wait)
{
    struct arena *header = session->view.header;
    if (!session->recorder)
        return wait->may_succeed && session->traits->consume && !wait->fruitless++;
    if (session_orphaned(session) || wait->fruitless > MAX_FRUITLESS) {
        session_abandon(session);
        return false;
    }
    if (!wait->may_succeed)
        return false;
    atomic_fetch_add(&header->waiters, 1);
    pool_ring_bell(session);
    sys_wait(&header->progress, wait->progress, WAIT_SLICE_NS);
    atomic_fetch_sub(&header->waiters, 1);
    wait->fruitless += header->idle_passes != wait->idle_passes;
    return true;
}
