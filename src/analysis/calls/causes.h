// Explains the waits of slow calls, and names each call's cause. Part of analysis/calls/slowest.h.
#pragma once

#include "analysis/calls/slowest.h"

// Sets `waits` for the first `count` calls of the result.
bool causes_explain_waits(struct slowest *result, struct trace *trace, size_t count,
                          struct error *err);
// A few words that calls with the same cause share, such as "waiting for compact" or "preempted".
// Names in them are shortened. The caller frees the text.
char *cause_name(const struct trace *trace, const struct slow_call *call);
// "pthread_mutex_lock at table.cc:41", or without the place if that is unknown. The caller frees
// it.
char *wait_site_name(const struct wait_site *site);
