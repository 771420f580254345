// Adds recordings up into one, with times as measured, and with their samples and waiting.
//
// A profile's memory grows with distinct stacks, and not with recordings. For that, threads stay
// apart only until the merge holds many threads or stacks; later ones are added up by name. The
// periods of one thread are one thread. Merging merged files gives the numbers of merging their
// parts.
#pragma once

#include "analysis/profile/notices.h"

enum merge_kind {
    MERGE_PROFILE,
    MERGE_COUNTS, // times are dropped, so recordings of any mode go together
    // Keeps every event, at its place by the wall clock. All recordings must have events, and come
    // in the order of their starts.
    MERGE_TIMELINE,
};

struct merge;

// Writes to `fd`, which stays the caller's. `path` is for messages, and must outlive the merge.
// With `keeps_threads`, threads and so runs stay apart however many there are.
struct merge *merge_new(enum merge_kind kind, bool keeps_threads, int fd, const char *path);
void merge_free(struct merge **address);

// Takes all that it needs, so `trace` may be closed afterwards.
bool merge_add(struct merge *merge, struct trace *trace, struct error *err);
// Adds to the result's `incomplete` account.
void merge_add_omission(struct merge *merge, const char *what, const char *why);
// Completes the file. At least one recording must have been added.
bool merge_finish(struct merge *merge, struct error *err);
// Sentences on what the result lacks, and its warnings.
struct notices merge_gaps(const struct merge *merge);
