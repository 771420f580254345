// The only two waits for the recorder: a lossless trace waits for buffers, and a launched program
// waits while an object loads. Both end when the recorder dies, and both are counted in the
// process's row, from where they reach every summary. The lock is free meanwhile.
#pragma once

#include "runtime/engine/session.h"

// A run of attempts at getting something from the recorder. Zero it before the first.
struct recorder_wait {
    uint32_t progress, idle_passes;
    uint32_t fruitless;
    uint64_t began; // 0 until the thread has slept
    bool at_start;  // the program has yet to make a traced call
};

// Call before each attempt, since what the recorder does after this ends the next sleep at once.
void wait_expect(const struct session *session, struct recorder_wait *wait);
// Call after an attempt failed. Sleeps until another is worth making, or returns false if the
// recorder has gone.
bool wait_for_recorder(struct session *session, struct recorder_wait *wait);
// Call after the last attempt.
void wait_end(const struct session *session, const struct recorder_wait *wait);
// Wakes the recorder, and does not wait.
void wait_ring_bell(const struct session *session);
