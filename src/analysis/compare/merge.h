// Adds recordings up into one profile. Times stay as measured, and threads and processes stay
// apart. Merging is associative: merging merged files gives the numbers of merging their parts.
#pragma once

#include "trace/reader.h"

struct merge;

// With `counts_only`, times are dropped, and recordings of any mode go together.
struct merge *merge_new(bool counts_only);
void merge_free(struct merge **address);

// Takes all that it needs, so `trace` may be closed afterwards.
bool merge_add(struct merge *merge, struct trace *trace, struct error *err);
// `path` is for messages.
bool merge_write(const struct merge *merge, int fd, const char *path, struct error *err);
