// What a recording holds, whatever file it came from. Readers give these and the writer takes them.
//
// Objects, functions, processes and threads are numbered from 0 in the order that they were added.
// A reader's times are nanoseconds since the recording began, and the writer's are clock ticks.
// Strings come from the traced program: any bytes but NUL, and never NULL unless a field says so.
#pragma once

#include <signal.h>
#include <sys/wait.h>

#include "symbols/function.h"

#define TRACE_NONE UINT32_MAX

enum trace_mode { MODE_PROFILE, MODE_COUNT, MODE_TRACE, MODE_FLIGHT };

// As `record --mode` spells it.
static inline const char *mode_name(enum trace_mode mode)
{
    return (const char *const[]){"profile", "count", "trace", "flight"}[mode];
}

struct trace_process {
    uint32_t pid;
    uint32_t parent_pid;
    const char *name;
    int32_t wait_status;  // as waitpid gives it; -1 if unknown or still running
    uint32_t crashed_tid; // the thread that took the signal of a crash; 0 if unknown
    bool vanished;        // it ended without calling exit, and its status could not be had
};

// Whether a wait status tells of a signal that a program brings on itself, in one of its threads.
static inline bool status_is_crash(int status)
{
    int number = status != -1 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP || number == SIGABRT || number == SIGSYS;
}

// A thread of one program image: after exec, the same tid is another thread of another process.
struct trace_thread {
    uint32_t process;
    uint32_t tid;
    const char *name;
    uint64_t start, end;
};

// Everything that is missing from the numbers. Events are entries and exits: two to a call.
struct trace_losses {
    uint64_t lost_events;        // dropped for want of memory
    uint64_t overwritten_events; // aged out of the flight recorder
    uint64_t filtered_calls;     // left out by --depth or --min-time
    uint64_t skipped_functions;  // left unpatched by --only or --skip
    uint64_t triggers_fired;     // --keep chose among these
    // The times that the program's threads waited for the recorder.
    uint64_t stalls, stall_ns, longest_stall_ns;
};

// Something that should be in a recording and is not, although no option left it out. Together
// these are the account that readers call `incomplete`. It is shown as "missing WHAT: WHY".
struct trace_omission {
    const char *what; // a noun phrase: "the calls of process 12 (app)"
    const char *why;  // the cause as it was observed, and the fix if there is one
};

#define OMISSION_FORMAT "missing %s: %s"

// --budget moved a function to the counted tier. From `time` on, only some of its calls are timed.
struct trace_demotion {
    uint32_t function, process;
    uint64_t time;
};

// Calls that a thread made while their function was counted, and which are therefore in no tree
// and among no events. Equal thread and function may repeat; they add up.
struct trace_count {
    uint32_t function, thread;
    uint64_t calls;
};

// In recordings of release 0.1: --budget switched a function off. Its calls after `time` are not
// counted.
struct trace_mute {
    uint32_t function, process;
    uint64_t time;
};

// A call that tripped --trigger, and whose history was kept.
struct trace_trigger {
    uint32_t function, thread;
    uint64_t start, end;
};

// One point of the probe's cost curve. A call that measures `measured_ns` from entry to exit
// includes `inside_ns` of probe, and adds `outside_ns` more to its caller.
struct trace_cost {
    double measured_ns, inside_ns, outside_ns;
};

enum { TRACE_MAX_COSTS = 16 };

struct trace_calibration {
    uint32_t count;                            // 0: nothing to subtract
    struct trace_cost points[TRACE_MAX_COSTS]; // by rising measured_ns
};

// A node of one thread's call tree, in profile and count modes. Parents come first. Equal paths
// may repeat, within a tree and across the trees of a thread; they add up.
struct trace_node {
    uint32_t parent; // index in the same tree, or TRACE_NONE
    uint32_t function;
    uint64_t calls;      // 0 for a frame that a forked child inherited
    uint64_t total;      // time including callees, as measured
    uint64_t max;        // the longest call
    uint64_t unfinished; // calls that were closed by the end of the recording
};

// The part of a node's self time that was spent off the processor, and the part of that in which it
// could have run. Only profiles that were merged from timelines know these.
struct trace_node_wait {
    uint64_t waiting, preempted;
};

struct trace_bucket {
    uint32_t function;
    uint32_t bucket; // see format/histogram.h
    uint64_t count;
};

struct trace_tree {
    uint32_t thread;
    const struct trace_node *nodes;
    size_t node_count;
    const struct trace_bucket *buckets; // equal function and bucket may repeat; they add up
    size_t bucket_count;
    const struct trace_node_wait *waits; // by node, or NULL
    size_t first; // where a reader gets the tree in parts: how many nodes the earlier ones had
};

// Events of trace and flight modes. In each thread they are in time order and well nested: EXIT
// and SUSPEND end the innermost open frame, and every frame has ended by the thread's last event.
enum trace_event_kind {
    EVENT_ENTER,    // a call of `function` begins, and counts
    EVENT_EXIT,     // the innermost call is over; `flags` says how
    EVENT_RESUME,   // a frame of `function` opens and counts no call; `value` is the time that it
                    // had already run, or 0 if unknown. A fiber came back, a forked child
                    // inherited it, or its entry was overwritten or lost.
    EVENT_SUSPEND,  // the innermost frame leaves the stack with its call not over: another fiber
                    // runs, or a gap follows. It adds time to the tree but is no latency sample.
    EVENT_ARGUMENT, // `value` is the first integer argument of the call just entered
    EVENT_MARK,     // an instant named by `data`, with a `value`
    EVENT_CUSTOM,   // an XRay custom event with payload `data`
    EVENT_TYPED,    // an XRay typed event of type `value` with payload `data`
    EVENT_STALL,    // the thread spent the `value` time units before this event waiting for the
                    // recorder. That time belongs to no function.
    EVENT_GAP,      // events are missing before this one. The stack is empty here.
    EVENT_VALUES, // `data` has what --capture read for the innermost call (trace/values.h): at its
                  // entry if `value` is 0, which may be repeated later, or else as it returned
    EVENT_JUMP,   // the innermost call jumps to untraced code, and lasts until that returns
};

enum trace_exit_flags {
    EXIT_UNWOUND = 1,    // left by longjmp, an exception, cancellation or muting
    EXIT_UNFINISHED = 2, // still open when the recording ended
    EXIT_TAIL = 4,       // ended at its jump to other code, as in XRay's logs
    // Not a flag, but a value of all three: it jumped to untraced code, which had returned by now.
    EXIT_BOUNDED = EXIT_UNWOUND | EXIT_TAIL,
};

struct trace_event {
    uint64_t time;
    uint64_t value;
    const uint8_t *data; // valid during the callback that receives it
    uint32_t function;   // for ENTER and RESUME; for EXIT and SUSPEND, that of the frame that ends
    uint16_t size;       // of `data`
    uint8_t kind;
    uint8_t flags;
};

// A time during which a thread was off the processor.
struct trace_wait {
    uint64_t start, end;
    bool runnable; // preempted; otherwise blocked
};
