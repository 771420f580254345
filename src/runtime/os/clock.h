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

static inline uint64_t clock_read(uint32_t clock)
{
    return likely(clock == ARENA_CLOCK_COUNTER) ? counter_read() : clock_monotonic();
}

// That clock and CLOCK_MONOTONIC at one instant.
static inline struct counter_reading clock_compare(uint32_t clock)
{
    uint64_t now = clock_monotonic();
    return clock == ARENA_CLOCK_COUNTER ? counter_compare(clock_monotonic)
                                        : (struct counter_reading){now, now};
}
