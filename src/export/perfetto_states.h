// What threads were doing besides their calls, for Perfetto. Each gets a track of the times at
// which it was blocked or runnable, and one of its blocking calls. A flow leads from the moment at
// which one thread woke another to the end of that wait.
#pragma once

#include "export/export.h"

// The time that a thread's exported calls cover. It has no track if `end` is 0.
struct thread_span {
    uint64_t start, end;
};

// Writes whole packets of `sequence` to the job's file. `spans` is by thread.
bool perfetto_write_states(struct export_job *job, const struct thread_span *spans,
                           uint32_t sequence, struct error *err);
