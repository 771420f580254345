// What `fluoro slowest` has found, as text or JSON.
#pragma once

#include "analysis/calls/slowest.h"
#include "analysis/walk/labels.h"
#include "cli/usage/terminal.h"

#define INDENT "   "

struct slowest_findings {
    const struct trace *trace;
    const struct slowest_query *query; // its `limit` says how much to show
    // For a recording without single calls, its own, and `slowest` has functions alone. Otherwise
    // an empty one, for profile_quantile.
    const struct profile *profile;
    struct slowest slowest;
    struct labels labels;
    FILE *out;
};

void slowest_print_text(const struct slowest_findings *findings);
void slowest_print_json(const struct slowest_findings *findings);
// The lines beneath one call's heading: its callers, its cause, its waits and its callees.
void slowest_print_call(const struct slowest_findings *findings, const struct slow_call *call);

// What those two share with slowest_waits.c.
void slowest_print_name(const struct slowest_findings *findings, uint32_t function,
                        enum style style);
void slowest_print_waits(const struct slowest_findings *findings, const struct slow_call *call);
void slowest_write_waits(struct json *json, const struct trace *trace,
                         const struct slow_call *call);
