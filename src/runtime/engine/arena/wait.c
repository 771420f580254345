#include "runtime/engine/arena/wait.h"

#include "runtime/os/clock.h"

enum {
    SLICE_NS = 50000000, // between looks at whether the recorder lives
    // The looks of thousands would leave it no processor, so each waiter lengthens the next one's.
    SLICE_NS_PER_WAITER = 100000,
    MOST_WAITERS = 10000,
    // So many passes in which the recorder found nothing, while we expected something, mean that
    // the arena has been overwritten.
    MAX_FRUITLESS = 2000,
};

void wait_ring_bell(const struct session *session)
{
    atomic_fetch_add(&session->view.header->doorbell, 1);
    sys_wake(&session->view.header->doorbell);
}

void wait_expect(const struct session *session, struct recorder_wait *wait)
{
    wait->progress = session->view.header->progress;
    wait->idle_passes = session->view.header->idle_passes;
}

bool wait_for_recorder(struct session *session, struct recorder_wait *wait)
{
    struct arena *header = session->view.header;
    if (session_orphaned(session) || wait->fruitless > MAX_FRUITLESS) {
        sys_wake(&header->progress);
        session_abandon(session);
        return false;
    }
    wait->began = wait->began ? wait->began : clock_read(session->config.clock);
    uint64_t others = atomic_fetch_add(&header->waiters, 1);
    arena_post(header);
    wait_ring_bell(session);
    sys_wait(&header->progress, wait->progress,
             SLICE_NS + MIN(others, (uint64_t)MOST_WAITERS) * SLICE_NS_PER_WAITER);
    atomic_fetch_sub(&header->waiters, 1);
    wait->fruitless += header->idle_passes != wait->idle_passes;
    return true;
}

void wait_end(const struct session *session, const struct recorder_wait *wait)
{
    struct arena_stalls *stalls = &session->row->stalls;
    uint64_t ticks = wait->began ? clock_read(session->config.clock) - wait->began : 0;
    // Every program waits as it starts, which interrupts none of its work. That is worth a word
    // only when it takes a second.
    if (!ticks || (wait->at_start && ticks < session->config.ticks_per_second))
        return;
    atomic_fetch_add(&stalls->count, 1);
    atomic_fetch_add(&stalls->ticks, ticks);
    for (uint64_t longest = stalls->longest; longest < ticks;)
        if (atomic_compare_exchange_weak(&stalls->longest, &longest, ticks))
            break;
}
