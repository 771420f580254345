// The recording's clock: the processor's counter where the kernel trusts it, and otherwise
// CLOCK_MONOTONIC. Virtual machines publish no frequency, so it is measured, over the whole run.
#pragma once

#include "format/arena.h"
#include "format/counter.h"

struct timebase {
    enum arena_clock clock;
    uint64_t ticks_per_second;
    struct counter_reading first, latest;
};

// As it reads outside any time namespace.
uint64_t monotonic_ns(void);

// An emulated program has another counter than ours, and one that is only counted needs none.
void timebase_start(struct timebase *base, bool may_use_counter);
// Compares the clocks again, which refines the frequency.
void timebase_update(struct timebase *base);
const char *timebase_name(enum arena_clock clock);

static inline uint64_t timebase_now(const struct timebase *base)
{
    return base->clock == ARENA_CLOCK_COUNTER ? counter_read() : monotonic_ns();
}

static inline uint64_t timebase_ticks(const struct timebase *base, uint64_t ns)
{
    return scale(ns, base->ticks_per_second, NS_PER_SECOND);
}

// The tick at which CLOCK_MONOTONIC read `ns`.
uint64_t timebase_tick_at(const struct timebase *base, uint64_t ns);
