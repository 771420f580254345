// Reads the buffers of trace and flight modes into a thread's stream.
#pragma once

#include "collect/collector.h"

// Reads what the thread's stream does not have yet of the buffer, up to the time `until`. Returns
// false if it stopped there, with events left.
bool events_read(struct collector *collector, struct tracee *tracee, struct tracee_thread *thread,
                 const struct buffer *buffer, uint64_t until);
// How many of the buffer's entries and exits the thread has read. `thread` may be NULL.
uint64_t events_written(const struct tracee_thread *thread, const struct buffer *buffer);
// At an epoch's end: writes the held entries whose calls have outlasted --min-time by `now`.
void events_write_held(const struct collector *collector, struct tracee_thread *thread,
                       uint64_t now);
// Closes the stream, and whatever is open in it at `end`.
void events_finish(struct tracee_thread *thread, uint64_t end);
