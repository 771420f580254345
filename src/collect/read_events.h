// Reads the buffers of trace and flight modes into a thread's stream.
#pragma once

#include "collect/collector.h"

void events_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
                 const struct buffer *buffer);
// Closes the stream, and whatever is open in it at `end`.
void events_finish(struct tracee_thread *thread, uint64_t end);
