// Walks only the end of each thread, and reads no more of the file than that takes.
#pragma once

#include "analysis/walk/calls.h"

// As calls_walk, from each thread's `count`th selected call before its end. The calls that are open
// there come first, as resumed.
bool calls_walk_last(struct trace *trace, const struct selection *selection, uint64_t count,
                     const struct call_visitor *visitor, struct error *err);
