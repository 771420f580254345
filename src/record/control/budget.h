// --budget: keeps each process's probes within a share of the processor time that it would have
// used untraced, by switching off the functions that it calls most.
//
// Overspending is a debt, and thrift earns a little credit, so a brief burst mutes nothing. A muted
// function stays muted, which keeps every remaining count exact.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/control/choice.h"

struct budget {
    double share;   // 0: no budget
    double call_ns; // what one traced call costs
    struct choice *choice;
    const struct timebase *timebase;
    uint64_t nonce;
    bool exceeded;        // nothing was left that could be muted
    struct error failure; // the first process that could not be changed
};

// Counts the calls in a buffer that is about to leave the arena.
void budget_count(const struct budget *budget, struct tracee *tracee, const struct buffer *buffer);
// Call every few milliseconds.
void budget_govern(struct budget *budget, struct collector *collector, struct tracee *tracee);
void budget_forget(struct tracee *tracee);
