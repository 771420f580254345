// The recorder's part of --waits: turns each RECORD_WAIT into a blocking call of the recording.
//
// The record's piece of stack is unwound past the C library and the language's standard library,
// which gives the function that the program called, what kind of wait that is, and the line.
#pragma once

#include "collect/collector.h"
#include "collect/timebase.h"
#include "record/control/patcher.h"
#include "record/kernel/rings.h"

// A wake-up that the kernel told of, in ticks.
struct kernel_wake {
    uint64_t time;
    uint32_t waker;
};

// Set `collector`, `patcher` and `timebase`, and zero the rest.
struct blocking {
    struct collector *collector;
    const struct patcher *patcher;
    const struct timebase *timebase;
    struct pointer_map frames; // by process and address
    struct pointer_map wakes;  // by the thread that was woken
    size_t wake_count;
};

// For collector.wait_read. `context` is a struct blocking, here and below.
void blocking_take(void *context, const struct tracee *tracee, const struct tracee_thread *thread,
                   uint64_t end, const void *record, size_t size);
// A consumer of the rings.
void blocking_take_wake(void *context, const struct kernel_record *record);
void blocking_free(struct blocking *blocking);
