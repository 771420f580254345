// Finds the end of calls that jumped to untraced code (runtime/engine/stacks/jumps.h).
//
// Such a call would otherwise last until its thread's next event, and so include whatever its
// caller does first, such as waiting for the next request. Two things show that it is over: a
// sample whose stack pointer is above its frame, and another value in the place of its return
// address. In the second case, a thread that is off the processor was back in the caller before it
// left it.
//
// Few calls are looked at. The recording says what the looks found for each function, which tells a
// reader whose calls tend to outlast their return.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/kernel/rings.h"

// A published jump that has not been found over yet.
struct open_jump {
    struct arena_buffer *buffer;
    uint64_t time, sp;
    uint64_t over; // when it was first known to be over, or 0
    uint32_t tid;
    uint32_t function; // in the recording, or TRACE_NONE
};

// Set the first two fields, and zero the rest.
struct returns {
    struct collector *collector;
    const struct timebase *timebase;
    VECTOR(struct open_jump) jumps;
    struct index jump_of; // by thread id
    struct map left_at;   // by thread id: when it left the processor, in ns; 0 while it is on one
    uint64_t looked, next_look, next_quiet_look; // in ns
    bool has_run;                                // some thread has, since the last look
};

// A consumer of the rings, whose context is a struct returns.
void returns_take(void *context, const struct kernel_record *record);
// Call these just before and just after a drain of the rings. The second tells the threads, and
// returns whether any call was found over.
void returns_look(struct returns *returns);
bool returns_tell(struct returns *returns);
void returns_free(struct returns *returns);
