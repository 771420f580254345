// What the kernel tells of a program, through perf events: its threads and processes, its code
// mappings, its context switches, and samples of its stacks. The program gets no signal and never
// waits. Consumers get every record in time order.
//
// Ids are those of the caller's PID namespace, and times are nanoseconds of CLOCK_MONOTONIC. One
// thread at a time, and not in a forked child, which does not inherit the rings.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "symbols/registers.h"

enum kernel_record_kind {
    KERNEL_FORK, // `tid` was started by `parent`. It is a new process if it equals `pid`.
    KERNEL_EXIT, // thread `tid` ended
    KERNEL_EXEC, // the process began another program, of that `name`; its mappings follow
    KERNEL_NAME, // the thread was renamed to `name`
    KERNEL_MMAP, // executable memory was mapped, or memory was made executable
    KERNEL_SWITCH_IN,
    KERNEL_SWITCH_OUT,
    KERNEL_SAMPLE,
    KERNEL_WAKE, // `tid` is being woken. It has no `pid`, and may be a stranger.
    KERNEL_LOST, // records other than samples were dropped from `time` to `until`. It has no ids.
    KERNEL_DRAINED, // the last record of each drain: all up to `time` have been given
};

struct kernel_mapping {
    uint64_t start, end, offset;
    uint64_t inode;   // 0 for memory with no file
    const char *path; // as in /proc/PID/maps; `//anon` for memory with no name
};

struct kernel_sample {
    // Of the thread's user mode, also if it was in the kernel. NULL if it has none, or is 32-bit.
    const struct machine_state *state;
    const uint8_t *stack; // a copy of the memory from the stack pointer up
    size_t stack_size;
    bool in_kernel;
    // The followed thread from which the sampled one descends. A thread that starts during an
    // attach may have two such origins, each of which samples it in full.
    uint32_t origin;
};

// Pointers in it are valid during the call that receives it.
struct kernel_record {
    enum kernel_record_kind kind;
    uint32_t pid, tid;
    uint64_t time;
    union {
        struct {
            uint32_t pid, tid;
        } parent;
        const char *name;
        struct kernel_mapping mapping;
        uint32_t waker; // KERNEL_WAKE: a thread, or 0 for an interrupt
        bool preempted; // KERNEL_SWITCH_OUT: the thread could have run on
        struct kernel_sample sample;
        uint64_t until; // KERNEL_LOST
    };
};

struct rings_options {
    bool running; // the process may have many threads, and is not about to exec
    bool switches;
    uint32_t sample_rate; // per second of a thread's running time; 0 for no samples
    uint32_t boost_rate;  // this many more, until rings_end_boost()
    bool wakes;           // where the kernel allows it
};

// What was granted, and what was lost so far.
struct rings_status {
    uint64_t sample_period;              // in nanoseconds; 0 if there are no samples
    bool samples_kernel;                 // time in the kernel is sampled too
    uint64_t lost_records, lost_samples; // at least
};

struct rings;

// Follows `pid`, and the threads and children that it starts from now on. NULL if the kernel
// refuses; the message then has the cause and the fix.
//
// On a machine where nobody has used perf events in the last second, this waits out an RCU grace
// period, which can take milliseconds.
struct rings *rings_open(pid_t pid, const struct rings_options *options, struct error *err);

// Adds a consumer. Consumers are called in the order in which they were added. With `running`, the
// first drain opens with a KERNEL_SWITCH_OUT for each thread that was asleep already.
typedef void kernel_consumer(void *context, const struct kernel_record *record);
void rings_listen(struct rings *rings, kernel_consumer *take, void *context);

// Hands out the records that have come since the last call. Call it every few milliseconds: what
// does not fit the kernel's buffers meanwhile is lost. NULL is fine, here and below.
void rings_drain(struct rings *rings);
// For a consumer that is handed KERNEL_DRAINED: the samples that follow are at `sample_rate` alone.
void rings_end_boost(struct rings *rings);
struct rings_status rings_status(const struct rings *rings);

// Takes the pointer's address, for SCOPED.
void rings_close(struct rings **address);
