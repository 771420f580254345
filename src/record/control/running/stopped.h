// One thread under ptrace, for pause.c. This is where registers and system calls are known.
#pragma once

#include "record/control/running/pause.h"

enum thread_hold { THREAD_FREE, THREAD_STOPPING, THREAD_STOPPED, THREAD_GONE };

struct held_thread {
    pid_t tid;
    enum thread_hold state;
    int status; // of its stop
    // What thread_look() found of a thread that sleeps in a system call; otherwise `pc` is 0.
    uint64_t number, arguments[6], sp, pc;
};

// What it does to a thread to run a function in it.
enum borrow_cost {
    BORROW_ASLEEP, // its system call goes on as if nothing had happened
    BORROW_RUNNING,
    BORROW_RESTARTS_TIMEOUT,
    BORROW_NEVER,
};

// Does not stop it. False if that is not allowed; a thread that has ended is THREAD_GONE.
bool thread_seize(struct held_thread *thread);
// Whether it sleeps in a system call. Needs no thread_seize().
bool thread_look(struct held_thread *thread);
enum borrow_cost thread_borrow_cost(const struct held_thread *thread);
void thread_interrupt(struct held_thread *thread);
// Whether it has stopped or gone.
bool thread_collect(struct held_thread *thread, bool block);
// If it stopped in fork, opens the child's memory; otherwise returns -1.
int thread_open_child(const struct held_thread *thread);

// Moves its next instruction, and those at which its signal handlers will return.
void thread_relocate(const struct held_thread *thread, const struct pause_target *target,
                     const struct code_change *change);
// For one that has stopped.
bool thread_divert(const struct held_thread *thread, const struct pause_target *target,
                   uint64_t function);
// Lets one that has stopped go on, with any signal that it had and any system call that was cut.
void thread_release(struct held_thread *thread, const struct pause_target *target);
