// Moves a process's functions between the timed and the counted tier.
//
// The recorder rewrites the sites itself where it may, which costs the process nothing. Where it
// may not, it asks the runtime to (runtime/engine/sites/tiers.h), and the answer comes at the
// process's next slow probe. Either way a change counts only once it is marked done.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"

struct tier_switch {
    VECTOR(struct tier_change) changes;
    bool by_request; // the process's memory cannot be written
    bool waiting;    // for the runtime's answer
    bool has_buffer; // the request that is out carries the changes
    struct error failure;
};

enum switch_progress { SWITCH_WAITING, SWITCH_FINISHED, SWITCH_FAILED };

// Starts to make `changes`, or goes on with them. Call it until it no longer says SWITCH_WAITING.
// The runtime takes only the first MAX_TIER_CHANGES. `nonce` is that of the arena.
enum switch_progress tiers_switch(struct tier_switch *tiers, struct collector *collector,
                                  struct tracee *tracee, const struct timebase *timebase,
                                  uint64_t nonce);
