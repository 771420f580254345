// Chooses the functions whose slow calls are worth explaining when the user has named none.
//
// A function's slowest call is an outlier if it took several times as long as its median. One that
// lies inside another's is explained by that one. A recursive function has none, since its outer
// calls hold its inner ones, and neither has one that does little but wait for work.
#pragma once

#include "analysis/profile/profile.h"
#include "base/memory.h"

struct outlier {
    uint32_t function;
    uint64_t calls; // that were timed
    bool triggered;
};

struct outliers {
    VECTOR(struct outlier);
};

// The functions with triggers come first, then those in `favoured`, which is by function and may be
// NULL, and then the others by their slowest call. The caller frees the items.
struct outliers outliers_find(const struct profile *profile, const bool *favoured);
