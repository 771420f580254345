// --capture and --trigger-if, in the recorder: compiles a plan for each function that they name, as
// its object is loaded, and puts the plan's fetch lists where probes find them (struct watch).
#pragma once

#include "base/memory.h"
#include "capture/plan.h"
#include "format/control.h"
#include "symbols/symbols.h"
#include "trace/writer.h"

// One expression that could not be compiled for one function.
struct refused_value {
    char *what, *why;
};

struct watches {
    struct watch *table; // in the arena
    uint64_t ticks_per_second;
    struct plan_list plans; // by the watch's number
    VECTOR(struct refused_value) refusals;
    size_t warned; // how many of those the user has seen
};

// The options that name one function.
struct capture_list {
    VECTOR(const struct capture_rule *);
};

// Returns the function's flags (format/control.h) with the number of its new watch, or 0 if nothing
// can be read. `trigger_ns` is its --trigger's threshold, or UINT64_MAX.
uint16_t watches_add(struct watches *watches, struct binary *binary, uint32_t id,
                     const struct capture_list *captures, uint64_t trigger_ns);
// Fails if the capture names functions of the binary, and has an expression that suits none of
// them.
bool watches_check(struct binary *binary, const struct capture_rule *capture, struct error *err);
// Tells of new refusals while the program runs, since waiting for its end may be in vain.
void watches_warn(struct watches *watches, void (*warn)(const char *sentence));
// Adds them all to the account of what is missing.
void watches_report(const struct watches *watches, struct trace_writer *writer);
void watches_free(struct watches *watches);
