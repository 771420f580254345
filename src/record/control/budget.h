// --budget: keeps each process's timing probes within a share of the processor time that it would
// have used untraced, by choosing each function's tier.
//
// A process starts with every function timed and with some credit, so a short run stays that way.
// When the credit is spent, its shortest frequent functions become counted, until what remains is
// well within the budget. A counted function is timed again for a moment now and then, which feeds
// its histogram, and for good once it is called rarely enough.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/control/choice.h"

struct budget {
    double share; // 0: no budget
    struct choice *choice;
    const struct timebase *timebase;
    uint64_t nonce;
    bool emulated;        // the processes' code is not ours to rewrite
    double call_ns;       // what one timed call costs; measured when it first matters
    bool has_counted;     // some process may have counters
    bool exceeded;        // by functions that may not be counted, or for which there was no room
    struct error failure; // the first process whose tiers could not be changed
};

// Takes account of a buffer that is about to leave the arena.
void budget_count(const struct budget *budget, struct tracee *tracee, const struct buffer *buffer);
// Returns the time on CLOCK_MONOTONIC at which to call it again.
uint64_t budget_govern(struct budget *budget, struct collector *collector, struct tracee *tracee);
// Notes in the recording if counting took the probes past the budget, as `probe_samples` of the
// `samples` show.
void budget_note_counting(const struct budget *budget, uint64_t samples, uint64_t probe_samples,
                          struct trace_writer *writer);
void budget_forget(struct tracee *tracee);
