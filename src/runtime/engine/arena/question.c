#include "runtime/engine/arena/question.h"

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"

void conversation_begin(struct conversation *talk, struct session *session)
{
    session->users++;
    *talk = (struct conversation){.session = session,
                                  .wait.at_start = !page.threads,
                                  .began = clock_read(session->config.clock)};
}

void conversation_end(struct conversation *talk)
{
    struct session *session = talk->session;
    wait_end(session, &talk->wait);
    HOLD_LOCK();
    struct tracer *tracer = current_thread ? thread_tracer(current_thread, session) : NULL;
    if (tracer && !current_thread->guard)
        tracer->stall += clock_read(session->config.clock) - talk->began;
    session->users--;
}

size_t question_room(const struct conversation *talk)
{
    return talk->session->view.layout.buffer_size - sizeof(struct arena_buffer);
}

void *question_begin(struct conversation *talk, enum buffer_kind kind, size_t size, uint32_t *index)
{
    struct session *session = talk->session;
    HOLD_LOCK();
    *index = session->stopped ? NO_BUFFER
                              : pool_take(session, (uint32_t)(sizeof(struct arena_buffer) + size));
    if (*index == NO_BUFFER)
        return NULL;
    struct arena_buffer *buffer = arena_buffer(&session->view, *index);
    buffer->filled = sizeof *buffer;
    buffer->kind = kind;
    return buffer + 1;
}

bool question_ask(struct conversation *talk, uint32_t index)
{
    struct session *session = talk->session;
    _Atomic uint32_t *owner = &arena_slot(&session->view, index)->owner;
    *owner = slot_owner(session->row_index, SLOT_ASKED);
    arena_post(session->view.header);
    for (;;) {
        wait_expect(session, &talk->wait);
        if (!session->stopped && *owner == slot_owner(session->row_index, SLOT_ANSWERED))
            return true;
        if (session->stopped || !wait_for_recorder(session, &talk->wait))
            return false;
    }
}

void question_end(struct conversation *talk, uint32_t index)
{
    HOLD_LOCK();
    if (!talk->session->stopped)
        pool_hand_in(talk->session, index);
}
