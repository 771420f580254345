// How often a running process calls each function, and for how long, as seen in its buffers. The
// budget judges by this. Timed calls are measured over a window, which the budget opens anew when
// it has acted; counted calls are a running total.
#pragma once

#include "collect/collector.h"

struct function_usage {
    uint32_t id;
    uint64_t calls, ticks;  // timed, in the window
    uint64_t counted_calls; // since the process began
    struct usage_totals {   // what tries and counters held
        uint64_t calls, ticks, counted_calls;
    } ended, at_window_start; // those of dead threads; those of all, when the window opened
};

struct usage {
    VECTOR(struct function_usage) functions; // a function keeps its position
    struct index positions;                  // by id
    uint64_t window_start;
    uint64_t events, events_at_window_start; // that a flight recorder has written
};

// Takes account of a buffer that is about to leave the arena.
void usage_add_buffer(struct usage *usage, const struct buffer *buffer);
// Bring `calls` and `ticks`, or `counted_calls`, up to date.
void usage_read_timed(struct usage *usage, struct collector *collector, struct tracee *tracee);
void usage_read_counted(struct usage *usage, const struct collector *collector,
                        const struct tracee *tracee);
// Starts a window where usage_read_timed() last looked, which was at `now`.
void usage_open_window(struct usage *usage, uint64_t now);
void usage_free(struct usage *usage);
