// What `fluoro slowest` has found, as text or JSON.
#pragma once

#include "analysis/calls/slowest.h"
#include "analysis/walk/labels.h"

struct slowest_findings {
    const char *pattern;
    // For a recording without single calls, its own, and `slowest` has functions alone. Otherwise
    // an empty one, for profile_quantile.
    const struct profile *profile;
    struct slowest slowest;
    struct labels labels;
};

void slowest_print_text(const struct slowest_findings *findings);
void slowest_print_json(const struct slowest_findings *findings);
