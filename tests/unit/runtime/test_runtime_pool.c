#include <sys/mman.h>

#include "engine.h"
#include "runtime/engine/pool.h"
#include "runtime/engine/thread.h"

enum { BUFFERS = 24, STEPS = 20000 };

static void the_queue_agrees_with_a_model(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_TRACE, BUFFERS);
    enum slot_state model[BUFFERS] = {SLOT_FREE};
    uint32_t held = 0, queued = 0, refusals = 0;
    uint64_t seed = 2;
    for (int step = 0; step < STEPS; step++) {
        HOLD_LOCK();
        uint32_t index = roll(&seed, BUFFERS);
        if (roll(&seed, 3) == 0) {
            index = pool_take(session, true);
            assert_int_equal(index == NO_BUFFER, held == BUFFERS);
            refusals += index == NO_BUFFER;
            if (index == NO_BUFFER)
                continue;
            assert_int_equal(model[index], SLOT_FREE);
            model[index] = SLOT_HELD;
            held++;
        } else if (model[index] == SLOT_HELD) {
            pool_hand_in(session, index, true);
            model[index] = SLOT_FULL;
            queued++;
        } else if (model[index] == SLOT_FULL) {
            pool_recycle(session, index);
            model[index] = SLOT_FREE;
            held--;
            queued--;
        }
        assert_int_equal(arena_slot(&session->view, index)->owner, slot_owner(0, model[index]));
        assert_int_equal(session->row->held, held);
        assert_int_equal(session->view.header->queued, queued);
    }
    assert_true(refusals > 0);
    end_session(session);
}

static void the_ring_gives_back_the_oldest(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_FLIGHT, BUFFERS);
    for (uint32_t round = 0; round < 3; round++) {
        HOLD_LOCK();
        for (uint32_t i = 0; i < BUFFERS; i++)
            pool_ring_add(session, (i * 7 + round) % BUFFERS);
        for (uint32_t i = 0; i < BUFFERS; i++)
            assert_int_equal(pool_ring_take(session), (i * 7 + round) % BUFFERS);
        assert_int_equal(pool_ring_take(session), NO_BUFFER);
    }
    end_session(session);
}

static void a_damaged_free_list_yields_no_stray_buffer(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_TRACE, BUFFERS);
    session->view.header->free_list = BUFFERS + 1;
    session->view.header->buffers_used = UINT32_MAX;
    HOLD_LOCK();
    assert_int_equal(pool_take(session, true), NO_BUFFER);
    session_release(session);
}

static bool is_mapped(void *address)
{
    return msync(address, 1, MS_ASYNC) == 0;
}

static void memory_outlives_a_session_while_a_thread_is_inside_it(void **unused)
{
    (void)unused;
    struct thread *straggler = thread_create();
    struct session *session = new_session(ARENA_TRACE, BUFFERS);
    struct arena *arena = session->view.header;
    current_thread = NULL;
    straggler->guard = 1;
    straggler->gate = page.shared.gate;
    end_session(session);
    end_session(new_session(ARENA_TRACE, BUFFERS));
    assert_true(is_mapped(arena));

    straggler->guard = 0;
    struct session *next = new_session(ARENA_TRACE, BUFFERS);
    assert_null(page.retired);
    end_session(next);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_queue_agrees_with_a_model),
        cmocka_unit_test(the_ring_gives_back_the_oldest),
        cmocka_unit_test(a_damaged_free_list_yields_no_stray_buffer),
        cmocka_unit_test(memory_outlives_a_session_while_a_thread_is_inside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
