// Capturing the buffers of a thread that does not stop.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "collect/buffers.h"

enum { BUFFERS = 509, STRIDE = 211, BUFFER_SIZE = 4096, ROUNDS = 40 };

struct writing {
    struct arena_view view;
    _Atomic bool done;
};

// Writes 0, 1, 2 and so on, taking buffers in an order that a scan does not share.
static void *count_up(void *context)
{
    struct writing *writing = context;
    uint64_t number = 0;
    for (uint32_t sequence = 0; sequence < BUFFERS; sequence++) {
        uint32_t index = sequence * STRIDE % BUFFERS;
        struct arena_buffer *buffer = arena_buffer(&writing->view, index);
        buffer->kind = BUFFER_EVENTS;
        buffer->sequence = sequence;
        buffer->filled = sizeof *buffer;
        buffer->thread = 1;
        arena_slot(&writing->view, index)->owner = slot_owner(0, SLOT_HELD);
        for (uint64_t *word = (uint64_t *)(buffer + 1); buffer->filled < BUFFER_SIZE; word++) {
            *word = number++;
            buffer->filled += sizeof *word;
        }
        buffer->closed = true;
    }
    writing->done = true;
    return NULL;
}

static uint64_t capture_numbers(const struct arena_view *view)
{
    SCOPED(buffers_free) struct buffer_list buffers = {0};
    uint64_t expected = 0;
    buffers_capture(&buffers, view, ANY_ROW, false);
    for (size_t i = 0; i < buffers.all.count; i++) {
        struct word_walk walk = word_walk(buffers.all.items[i].header, buffers.all.items[i].filled);
        size_t count = (size_t)(walk.end - walk.next);
        assert_int_equal(buffers.all.items[i].sequence, i);
        assert_true(!buffers.all.items[i].partial || i + 1 == buffers.all.count);
        if (count)
            assert_int_equal(*walk.next, expected);
        expected += count;
    }
    return expected;
}

static void a_capture_has_no_holes(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        static struct writing writing;
        writing = (struct writing){.view.layout = arena_plan(1, BUFFERS, BUFFER_SIZE)};
        writing.view.header = aligned_alloc(ARENA_ALIGNMENT, 4 << 20);
        memset(writing.view.header, 0, writing.view.layout.size);
        writing.view.header->buffers_used = BUFFERS;
        pthread_t writer;
        assert_int_equal(pthread_create(&writer, NULL, count_up, &writing), 0);
        while (!writing.done)
            capture_numbers(&writing.view);
        pthread_join(writer, NULL);
        assert_int_equal(capture_numbers(&writing.view),
                         BUFFERS * (BUFFER_SIZE - sizeof(struct arena_buffer)) / sizeof(uint64_t));
        free(writing.view.header);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_capture_has_no_holes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
