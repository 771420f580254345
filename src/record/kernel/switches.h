// Pairs the kernel's context-switch records into waits: times that a thread was off the processor.
//
// A thread that was preempted is runnable, and any other is blocked. Without root the kernel does
// not tell of wake-ups, so a blocked wait lasts until the thread runs again. Memory grows with the
// threads that are alive now, and no more.
//
// While records are being lost, no thread's state is known, and no wait covers that time.
#pragma once

#include "base/map.h"
#include "record/kernel/rings.h"
#include "trace/model.h"

// Set `visit` and `context`, and zero the rest.
struct switches {
    // Gets each wait as it ends, in nanoseconds of CLOCK_MONOTONIC. switches_divide() ends
    // those that are still going on.
    void (*visit)(void *context, uint32_t tid, const struct trace_wait *wait);
    void *context;
    struct map threads; // from a thread's id to the time at which its state began << 2 | that state
    uint64_t lost_until;
};

// A consumer of the rings, whose context is a struct switches.
void switches_take(void *context, const struct kernel_record *record);
// Ends the waits that are going on at `time`, and begins them again.
void switches_divide(struct switches *switches, uint64_t time);
void switches_free(struct switches *switches);
