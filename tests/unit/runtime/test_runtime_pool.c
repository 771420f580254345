#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "engine.h"
#include "runtime/engine/arena/pool.h"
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
            index = pool_take_for_calls(session, SMALL_BUFFER);
            assert_int_equal(index == NO_BUFFER, held == BUFFERS);
            refusals += index == NO_BUFFER;
            if (index == NO_BUFFER)
                continue;
            assert_true(model[index] == SLOT_FREE || model[index] == SLOT_SPARE);
            model[index] = SLOT_HELD;
            held++;
        } else if (model[index] == SLOT_HELD) {
            pool_hand_in(session, index);
            model[index] = SLOT_FULL;
            queued++;
        } else if (model[index] == SLOT_FULL) {
            pool_recycle(session, index);
            model[index] = SLOT_SPARE;
            held--;
            queued--;
        }
        assert_int_equal(arena_slot(&session->view, index)->owner, slot_owner(0, model[index]));
        assert_int_equal(session->view.header->charged, held * SMALL_BUFFER);
        assert_int_equal(session->row->held, held);
        assert_int_equal(session->row->queued, queued);
    }
    assert_true(refusals > 0);
    end_session(session);
}

// Fills a buffer between `time` and the next tick, and puts it in the ring.
static uint32_t write_to_ring(struct session *session, uint64_t time)
{
    uint32_t index = pool_take_for_calls(session, SMALL_BUFFER);
    assert_int_not_equal(index, NO_BUFFER);
    struct arena_buffer *buffer = arena_buffer(&session->view, index);
    buffer->started = time;
    buffer->filled = sizeof *buffer + 8;
    pool_entry(session, index)->closed_at = time + 1;
    pool_ring_add(session, index);
    return index;
}

static void the_ring_gives_back_the_oldest(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_FLIGHT, BUFFERS);
    HOLD_LOCK();
    for (uint32_t time = 0; time < 3 * BUFFERS; time++)
        assert_int_equal(write_to_ring(session, time), time % BUFFERS);
    assert_int_equal(session->row->overwritten_events, 2 * BUFFERS);
    session_release(session);
}

static void pinned_buffers_leave_the_ring_and_the_writer_goes_on(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_FLIGHT, 4 * BUFFERS);
    HOLD_LOCK();
    session->config.quota = BUFFERS;
    for (uint32_t time = 0; time < 10 * BUFFERS; time++) {
        write_to_ring(session, time);
        if (time == BUFFERS - 1) {
            pool_pin(session, 11, 19);
            session->row->triggers_posted++;
        }
    }
    for (uint32_t index = 0; index < session->view.header->buffers_used; index++) {
        bool kept = arena_slot(&session->view, index)->owner == slot_owner(0, SLOT_FULL);
        assert_int_equal(kept, index >= 10 && index <= 19);
        assert_true(!kept || arena_buffer(&session->view, index)->started == index);
    }
    assert_int_equal(session->row->held, BUFFERS);
    session_release(session);
}

static void a_ring_shrinks_to_what_other_processes_leave(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_FLIGHT, BUFFERS);
    HOLD_LOCK();
    for (uint32_t time = 0; time < BUFFERS; time++)
        write_to_ring(session, time);
    // All share five times one's memory. Of what the others leave, we take half.
    session->view.header->charged += (uint64_t)4 * BUFFERS * SMALL_BUFFER;
    for (uint32_t time = 0; time < BUFFERS; time++)
        write_to_ring(session, time);
    assert_int_equal(session->row->held, BUFFERS / 2);
    session_release(session);
}

static void a_damaged_list_yields_no_buffer_that_is_in_use(void **unused)
{
    (void)unused;
    struct session *session = new_session(ARENA_TRACE, 2);
    HOLD_LOCK();
    uint32_t held = pool_take(session, SMALL_BUFFER), returned = pool_take(session, SMALL_BUFFER);
    pool_hand_in(session, returned);
    session->row->returned = returned + 1;
    arena_slot(&session->view, returned)->next = returned + 1;
    assert_int_equal(pool_take(session, SMALL_BUFFER), returned);
    const uint32_t lies[] = {held + 1, returned + 1, 3, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        session->row->returned = lies[i];
        session->view.header->segments_claimed[0] = 0;
        assert_int_equal(pool_take(session, SMALL_BUFFER), NO_BUFFER);
    }
    session_release(session);
}

// A part far into a file is reached in one stretch, or in many under a limit on address space.
static void a_file_is_mapped_without_its_descriptor(void **unused)
{
    (void)unused;
    const uint64_t offsets[] = {UINT64_C(1) << 42, ARENA_ALIGNMENT, UINT64_C(5) << 30};
    struct file_map map = {0};
    struct rlimit before;
    int fd = memfd_create("test", 0);
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        assert_int_equal(pwrite(fd, &offsets[i], 8, (off_t)offsets[i]), 8);
    assert_true(file_map_open(&map, fd, ARENA_ALIGNMENT) > 0);
    close(fd);
    getrlimit(RLIMIT_AS, &before);
    for (int limited = 0; limited < 2; limited++) {
        setrlimit(RLIMIT_AS,
                  &(struct rlimit){limited ? UINT64_C(1) << 46 : before.rlim_cur, before.rlim_max});
        for (size_t i = 0; i < COUNT_OF(offsets); i++) {
            long part = file_map_part(&map, offsets[i], ARENA_ALIGNMENT);
            assert_true(part > 0);
            assert_int_equal(*(const uint64_t *)part, offsets[i]);
        }
        map.anchors[0] = NULL; // as in a child that was forked while it moved
    }
    setrlimit(RLIMIT_AS, &before);
    file_map_close(&map);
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
    process.page_size = (size_t)sysconf(_SC_PAGESIZE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_queue_agrees_with_a_model),
        cmocka_unit_test(the_ring_gives_back_the_oldest),
        cmocka_unit_test(pinned_buffers_leave_the_ring_and_the_writer_goes_on),
        cmocka_unit_test(a_ring_shrinks_to_what_other_processes_leave),
        cmocka_unit_test(a_damaged_list_yields_no_buffer_that_is_in_use),
        cmocka_unit_test(a_file_is_mapped_without_its_descriptor),
        cmocka_unit_test(memory_outlives_a_session_while_a_thread_is_inside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
