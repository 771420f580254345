#include "collect/timebase.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "collect/proc.h"

// Long enough to bin durations and apply thresholds. The file gets the final figure.
enum { FIRST_ESTIMATE_NS = 250000 };

static uint64_t clock_shift;

__attribute__((constructor)) static void learn_clock_shift(void)
{
    char text[128];
    if (proc_read(text, sizeof text, CLOCK_SHIFTS))
        clock_shift = clock_shift_listed(text);
}

uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec - clock_shift;
}

static bool counter_usable(void)
{
    const char *wish = getenv(CLOCK_VARIABLE);
    char sources[256];
    return !(wish && strcmp(wish, "monotonic") == 0) &&
           proc_read(sources, sizeof sources, "%s", CLOCK_SOURCES) && counter_listed(sources);
}

void timebase_start(struct timebase *base, bool may_use_counter)
{
    if (!may_use_counter || !counter_usable()) {
        uint64_t now = monotonic_ns();
        *base = (struct timebase){ARENA_CLOCK_MONOTONIC, NS_PER_SECOND, {now, now}, {now, now}};
        return;
    }
    *base = (struct timebase){.clock = ARENA_CLOCK_COUNTER, .first = counter_compare(monotonic_ns)};
    do
        timebase_update(base);
    while (base->latest.ns - base->first.ns < FIRST_ESTIMATE_NS);
}

void timebase_update(struct timebase *base)
{
    if (base->clock != ARENA_CLOCK_COUNTER)
        return;
    base->latest = counter_compare(monotonic_ns);
    base->ticks_per_second = counter_frequency(base->first, base->latest);
}

const char *timebase_name(enum arena_clock clock)
{
    return clock == ARENA_CLOCK_COUNTER ? COUNTER_NAME : "monotonic";
}

uint64_t timebase_tick_at(const struct timebase *base, uint64_t ns)
{
    if (ns >= base->latest.ns)
        return base->latest.ticks + timebase_ticks(base, ns - base->latest.ns);
    return base->latest.ticks - timebase_ticks(base, base->latest.ns - ns);
}
