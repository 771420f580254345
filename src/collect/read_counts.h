// Reads BUFFER_COUNTS: the calls that threads made while a function was counted, and not timed.
// Counters only grow, so each reading writes what they have gained since the last.
#pragma once

#include "collect/collector.h"

// Adds the tracee's buffers of counters, as they lie in the arena.
void counts_scan(struct buffer_list *buffers, const struct collector *collector,
                 const struct tracee *tracee);
// For a buffer that a dead thread has handed in, and that is about to leave the arena.
void counts_read_last(struct collector *collector, struct tracee *tracee,
                      const struct buffer *buffer);
// For all that the tracee still has in the arena. Its threads must not have been ended yet.
void counts_write(struct collector *collector, struct tracee *tracee);

// None, if the buffer is of another kind.
static inline const struct arena_counter *buffer_counters(const struct buffer *buffer,
                                                          size_t *count)
{
    size_t size = buffer->kind == BUFFER_COUNTS ? buffer->filled - sizeof *buffer->header : 0;
    *count = size / sizeof(struct arena_counter);
    return (const struct arena_counter *)(buffer->header + 1);
}

// A stub that meets an alert takes its increment back, and counts the call again on the slow path.
static inline uint64_t counter_calls(const struct arena_counter *counter)
{
    return __atomic_load_n(&counter->calls, __ATOMIC_RELAXED) & ~COUNTER_ALERT;
}
