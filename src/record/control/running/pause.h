// Holds a process's threads still for a moment, in such a way that the program cannot tell.
//
// A running thread is stopped with ptrace. One that sleeps in a system call is left asleep, since
// stopping it would end some calls early; a jump to itself, just after the call, holds it if it
// wakes. A call that a thread entered just as it was stopped is restarted or completed.
//
// The work is done in a child of ours, so that killing or stopping the recorder cannot leave the
// process held. Its only result is therefore its outcome, and what it wrote to the process.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct pause_target {
    pid_t pid;
    int memory;        // /proc/PID/mem
    uint64_t transfer; // see struct stubs_errands
};

struct code_write {
    uint64_t address;
    const uint8_t *before, *after;
    size_t size;
};

struct code_change {
    const struct code_write *writes;
    size_t count;
    // Where a thread that is about to run the instruction at `pc` has to go on instead, or `pc`.
    uint64_t (*relocate)(const void *context, uint64_t pc);
    const void *context;
};

enum pause_outcome {
    PAUSE_DONE,
    PAUSE_BUSY,      // the threads could not all be held in time, or none could be borrowed
    PAUSE_CHANGED,   // the code is not what it was expected to be
    PAUSE_FORBIDDEN, // ptrace failed, as it does if a debugger is attached
};

// Makes all of the writes, or none. Tries for some seconds, with each pause under 5 ms.
enum pause_outcome pause_and_write(const struct pause_target *target,
                                   const struct code_change *change);
// Has one thread call `function` as if it were a signal handler, and does not wait for that.
enum pause_outcome pause_and_divert(const struct pause_target *target, uint64_t function);
