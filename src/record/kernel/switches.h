// When the threads of a program were off the processor, from the kernel's context-switch records.
//
// A thread that was preempted is runnable, and any other is blocked. Without root the kernel does
// not tell of wake-ups, so a blocked wait lasts until the thread runs again. Thread ids are those
// of the caller's PID namespace. Memory grows with the threads that are waiting now, and no more.
// One thread at a time.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "trace/model.h"

struct switches;

// Follows `pid`, and the threads and children that it starts from now on. With `running`, every
// thread that it already has as well; without, it must have only one, as a forked child does.
// NULL if the kernel refuses, with the cause and the fix.
//
// On a machine where nobody has used perf events in the last second, this waits out an RCU grace
// period, which can take milliseconds.
struct switches *switches_open(pid_t pid, bool running, struct error *err);

// Gives `visit` the waits that have ended since the last call, in the order of their ends, in
// nanoseconds of CLOCK_MONOTONIC. With `final`, also those still going on, ended now. Call it every
// few milliseconds: what does not fit the kernel's buffers meanwhile is lost.
void switches_drain(struct switches *switches, bool final,
                    void (*visit)(void *context, uint32_t tid, const struct trace_wait *wait),
                    void *context);

// How many records the kernel dropped, at least. A wait is two records.
uint64_t switches_lost(const struct switches *switches);

// Takes the pointer's address, for SCOPED. NULL is fine.
void switches_close(struct switches **switches);
