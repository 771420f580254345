#include "runtime/engine/trigger.h"

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/arena/wait.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/values.h"

// An empty place in the mailbox, or else that of the shortest call, or NULL if this one is shorter.
static struct arena_mail *place_for(struct arena_process *row, uint64_t duration)
{
    struct arena_mail *place = NULL;
    for (struct arena_mail *mail = row->triggers; mail < row->triggers + ARENA_MAILBOX_SIZE;
         mail++) {
        if (!mail->stamp)
            return mail;
        if (mail->end - mail->start < duration) {
            duration = mail->end - mail->start;
            place = mail;
        }
    }
    return place;
}

// Returns whether the mailbox has just become half full.
static bool post(struct session *session, const struct arena_trigger *call)
{
    struct arena_process *row = session->row;
    HOLD_LOCK();
    struct arena_mail *mail = session->stopped ? NULL : place_for(row, call->end - call->start);
    if (!mail)
        return false;
    pool_pin(session, arena_history_start(call->start, call->end), call->end);
    arena_put_trigger(mail, call, row->triggers_posted);
    // Pairs with the recorder's load, which therefore sees the trigger and the events before it.
    atomic_fetch_add(&row->triggers_posted, 1);
    arena_post(session->view.header);
    return row->triggers_posted - row->triggers_taken == ARENA_MAILBOX_SIZE / 2;
}

static uint64_t threshold_of(struct session *session, uint32_t id)
{
    uint16_t flags = objects_flags(id), index = flags >> FUNCTION_INDEX_SHIFT;
    const struct watch *watch = values_watch(session, flags);
    if (flags & FUNCTION_VALUES)
        return watch ? watch->trigger_ticks : UINT64_MAX;
    return index < ARENA_MAX_TRIGGERS ? session->config.trigger_ticks[index] : UINT64_MAX;
}

void trigger_check(struct tracer *tracer, const struct frame *frame, uint64_t now, bool fired)
{
    struct session *session = tracer->session;
    uint64_t duration = now - frame->start;
    if (now < frame->start || (!fired && duration <= threshold_of(session, frame_id(frame))))
        return;
    atomic_fetch_add(&session->row->triggers_fired, 1);
    // The recorder looks by itself within milliseconds. Woken, it might take this processor.
    if (duration > session->view.header->trigger_floor &&
        post(session, &(struct arena_trigger){tracer->serial, frame->start, now, frame_id(frame)}))
        wait_ring_bell(session);
}
