// Time. Everything here is safe in a probe.
#pragma once

#include "format/arena.h"
#include "format/compiler.h"
#include "format/counter.h"

// Finds the kernel's clock_gettime in the vDSO at `image`, which may be NULL.
void clock_start(const void *image);
// As it reads outside any time namespace, once clock_prepare() has seen a session that uses it.
uint64_t clock_monotonic(void);
// Before a session reads its clock. False if that would kill the thread (PR_SET_TSC).
bool clock_prepare(const struct arena_config *config);
// After a fork, which may have entered a time namespace.
void clock_notice_namespace(void);
// Fills in the clock and its frequency, for a session with no recorder. The first call takes a
// millisecond.
void clock_choose(struct arena_config *config);

// Before the program forbids itself the counter. With `running`, a session has been reading it, and
// its readings go on as worked out from the kernel's clock.
void clock_avoid_counter(bool running);
extern __attribute__((visibility("hidden"))) _Atomic bool counter_avoided;
uint64_t clock_derived_counter(void);

static inline uint64_t clock_read(uint32_t clock)
{
    if (unlikely(clock != ARENA_CLOCK_COUNTER))
        return clock_monotonic();
    return unlikely(counter_avoided) ? clock_derived_counter() : counter_read();
}

// That clock and CLOCK_MONOTONIC at one instant.
static inline struct counter_reading clock_compare(uint32_t clock)
{
    uint64_t now = clock_monotonic();
    if (clock == ARENA_CLOCK_COUNTER && counter_avoided)
        return (struct counter_reading){clock_derived_counter(), now};
    return clock == ARENA_CLOCK_COUNTER ? counter_compare(clock_monotonic)
                                        : (struct counter_reading){now, now};
}
