// Puts the times that threads were off the processor into the recording. A trace gets them as they
// come. A flight recording keeps the latest in a ring, and writes those that its calls overlap.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/kernel/switches.h"

struct thread_wait {
    struct trace_wait wait; // in ticks
    uint32_t tid;
};

struct wait_list {
    VECTOR(struct thread_wait) all;
};

// Zero records nothing.
struct waits {
    struct switches switches;
    struct collector *collector; // NULL if the kernel refused, or the mode has no timeline
    const struct timebase *timebase;
    bool looked; // the arena has been searched for new threads during this drain
    struct wait_list ring;
    size_t oldest;
};

void waits_listen(struct waits *waits, struct rings *rings, struct collector *collector,
                  const struct timebase *timebase);
// Adds the ring's waits that ended after `since` to `list`.
void waits_copy(const struct waits *waits, uint64_t since, struct wait_list *list);
// Writes those of `list` that fall within the tracee's threads, each once.
void waits_write(struct wait_list *list, struct collector *collector, const struct tracee *tracee);
void waits_free(struct waits *waits);
