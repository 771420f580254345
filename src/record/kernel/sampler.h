// Gathers the kernel's samples, and puts them into the recording with names and lines.
//
// While the program runs, a sample is only unwound and added to a batch, in which equal stacks
// share their nodes. A profile keeps a count for each thread and stack, and a timeline each
// sample's time. Names are looked up when the batch is written, which is when it is full or the
// recording ends, so memory does not grow with the length of the run. A flight recording writes
// no full batch: it keeps the last one, and drops the one before.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/kernel/spaces.h"

struct sampler;

// Becomes a consumer of `rings`, which must have samples, and hears of the collector's threads.
// `options` are those of the rings. What the pointers lead to must outlive it.
struct sampler *sampler_new(struct rings *rings, const struct rings_options *options,
                            struct collector *collector, const struct timebase *timebase,
                            struct stub_lookup stubs);
// Notes where the threads that are waiting do so. Call it just after a drain, at regular times,
// with the time of the last look of record/kernel/returns.h. NULL is fine, here and below.
void sampler_look(struct sampler *sampler, uint64_t jumps_checked);
// Writes what has been gathered since the last call, up to the last drain. It comes after the
// tracees have been written, and the next call may be for another epoch.
void sampler_write(struct sampler *sampler);
// How many samples have been taken, and how many of those in probes.
uint64_t sampler_count(const struct sampler *sampler);
uint64_t sampler_probe_count(const struct sampler *sampler);
void sampler_free(struct sampler **address);
