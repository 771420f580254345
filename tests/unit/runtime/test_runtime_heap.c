#include <sys/resource.h>

#include "engine.h"
#include "runtime/os/heap.h"

enum { BLOCKS = 200, STEPS = 5000 };

struct block {
    uint8_t *bytes;
    size_t size;
};

static void assert_filled(struct block block, uint8_t byte)
{
    size_t at = 0;
    while (at < block.size && block.bytes[at] == byte)
        at++;
    assert_int_equal(at, block.size);
}

static void blocks_are_zeroed_aligned_and_apart(void **unused)
{
    (void)unused;
    struct block blocks[BLOCKS] = {0};
    uint64_t seed = 1;
    HOLD_LOCK();
    for (int step = 0; step < STEPS; step++) {
        uint8_t which = (uint8_t)roll(&seed, BLOCKS);
        struct block *block = &blocks[which];
        assert_filled(*block, which + 1);
        heap_give(block->bytes, block->size);
        block->size = 1 + roll(&seed, 1U << roll(&seed, 19));
        block->bytes = heap_take(block->size);
        assert_non_null(block->bytes);
        assert_int_equal((uintptr_t)block->bytes % 64, 0);
        assert_filled(*block, 0);
        for (size_t at = 0; at < block->size; at++)
            block->bytes[at] = which + 1;
    }
}

static void exhaustion_is_reported_and_passes(void **unused)
{
    (void)unused;
    enum { SIZE = 32 << 10 };
    struct rlimit before;
    getrlimit(RLIMIT_AS, &before);
    HOLD_LOCK();
    void *kept = heap_take(SIZE);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, before.rlim_max});
    while (heap_take(SIZE))
        continue;
    void *large = heap_take(1 << 20);
    heap_give(kept, SIZE);
    void *reused = heap_take(SIZE);
    setrlimit(RLIMIT_AS, &before);
    assert_null(large);
    assert_ptr_equal(reused, kept);
    assert_non_null(heap_take(SIZE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_zeroed_aligned_and_apart),
        cmocka_unit_test(exhaustion_is_reported_and_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
