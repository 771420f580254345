#include "runtime/engine/trigger.h"

#include "runtime/engine/objects.h"
#include "runtime/engine/pool.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"

static bool post(struct session *session, const struct arena_trigger *trigger,
                 struct pool_wait *wait)
{
    struct arena_process *row = session->row;
    HOLD_LOCK();
    pool_expect(session, wait);
    uint32_t posted = row->triggers_posted;
    if (posted - row->triggers_taken >= ARENA_MAILBOX_SIZE)
        return false;
    row->triggers[posted % ARENA_MAILBOX_SIZE] = *trigger;
    // Pairs with the recorder's load, which therefore sees the trigger and the events before it.
    atomic_store(&row->triggers_posted, posted + 1);
    return true;
}

void trigger_check(struct tracer *tracer, const struct frame *frame, uint64_t now)
{
    struct session *session = tracer->session;
    uint32_t index = objects_flags(frame_id(frame)) >> FUNCTION_INDEX_SHIFT;
    uint64_t duration = now - frame->start;
    if (index >= ARENA_MAX_TRIGGERS || now < frame->start ||
        duration <= session->config.trigger_ticks[index] ||
        duration <= session->view.header->trigger_floor)
        return;
    struct arena_trigger trigger = {tracer->serial, frame->start, now, frame_id(frame),
                                    tracer->thread->tid};
    struct pool_wait wait = {0};
    while (!post(session, &trigger, &wait) && pool_wait(session, &wait))
        continue;
    pool_ring_bell(session);
    tracer->stall += clock_read(session->config.clock) - now;
}
