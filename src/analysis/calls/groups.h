// Calls grouped by a key, such as a captured value or a cause, with the durations of each group.
// Memory grows with the keys and not with the calls. Zero is empty.
#pragma once

#include "analysis/profile/profile.h"
#include "base/index.h"
#include "trace/values.h"

struct call_group {
    struct value key; // its `text` is NULL for the calls that have none
    uint64_t calls, total, max;
    size_t slowest;                      // what was given as `call` for its longest
    VECTOR(struct trace_bucket) buckets; // those in use, in rising order
};

struct call_groups {
    VECTOR(struct call_group) list;
    struct index by_hash;
};

// The key is copied.
void groups_add(struct call_groups *groups, const struct value *key, uint64_t duration,
                size_t call);
// The duration under which `fraction` of a group's calls fall.
uint64_t group_quantile(const struct call_group *group, double fraction);
// Orders the groups by falling calls, or by falling total. None can be added afterwards.
void groups_sort(struct call_groups *groups, bool by_calls);
void groups_free(struct call_groups *groups);
