// What every reader has to tell about a recording: all that was lost, filtered, muted or
// subtracted. `profile` may be NULL, where times are shown as measured.
#pragma once

#include "analysis/profile/profile.h"
#include "base/json.h"
#include "base/memory.h"

// Sentences, which may hold any bytes of a function's name. The trace's warnings are not among
// them.
struct notices {
    VECTOR(char *);
};

struct notices notices_collect(const struct trace *trace, const struct profile *profile);

// Whether events were lost to a seccomp filter, so that more memory would not have kept them.
bool losses_are_from_sandbox(const struct trace *trace);

// Whether the `incomplete` account is empty: no event was lost, and no warning tells of anything
// missing. What an option left out does not count.
bool trace_is_complete(const struct trace *trace);

// Adds to the open object: mode, lost_events, overwritten_events, filtered_calls,
// skipped_functions, record_options, muted_functions, subtracted_ns, incomplete and warnings.
// Reading can add warnings, so call it last.
void notices_json(struct json *json, const struct trace *trace, const struct profile *profile);
