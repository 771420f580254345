// Makes a recording: starts or attaches to a program, drains its arena while it runs, and writes
// the file. One recording at a time, in a process with one thread.
#pragma once

#include "record/control/choice.h"
#include "trace/destination.h"

enum { USUAL_BUDGET_PERCENT = 5 };
// Primes, so as not to keep step with the program's timers, or with each other.
enum { USUAL_SAMPLE_RATE = 997, USUAL_BOOST_RATE = 3001 };

// Takes the periods in place of a folder.
struct record_viewer {
    void (*period)(void *context, int fd, const char *name); // `fd` stays the recorder's
    bool (*poll)(void *context); // called many times a second; false ends the recording
    void *context;
};

struct record_request {
    enum trace_mode mode;
    const char *output;
    uint64_t memory;
    uint32_t max_depth;
    uint64_t min_time;
    double budget; // a share; 0 for none
    size_t keep;
    bool lossless; // an attached trace waits for buffers, as a launched one always does
    bool no_switches;
    bool waits;
    uint32_t sample_rate; // 0 for none
    uint32_t boost_rate;  // this many more, until there are enough for a profile
    struct choice choice;
    const char *options; // the above, as the user would type them

    char *const *command; // to start, or NULL
    bool preload;
    pid_t pid;         // to attach to
    uint64_t duration; // 0 for no limit

    const char *const *labels; // each KEY=VALUE
    size_t label_count;
    uint64_t every;       // the length of a period, for which `output` is a folder; or 0
    uint64_t keep_size;   // 0 for no limit
    const char *on_close; // or NULL
    const struct record_viewer *viewer; // or NULL

    // What the user should hear while it runs.
    void (*inform)(const char *sentence);
    void (*warn)(const char *sentence);
};

struct record_result {
    // Still open and locked, so that what the caller reads is this run's. The caller closes it.
    struct destination output;
    bool written;                   // the output holds a recording
    int wait_status;                // of the program that was started; 0 after attaching
    int exec_error;                 // the errno, if it could not be run
    pid_t pid;                      // of the program
    bool no_sleds;                  // nothing that ran could have been traced
    bool sampled;                   // enough samples were taken to show
    uint64_t periods, lost_periods; // with `every`; `output` is then the last that was written
    // Why the recording has no calls and what to do about it, or NULL.
    const char *empty;
};

// Returns false if Fluoro itself failed. The program has then still run to its end, unharmed.
bool record_run(struct record_request *request, struct record_result *result, struct error *err);
