// Turns one thread's calls into lines to read, in order, with repeats folded.
//
// Calls repeat when they have the same function, values and callees, and no event in them. So do
// rounds of a few such calls. Lines wait in a window of bounded size, until their calls have ended
// or the window is full; a call whose line has left by then gets a second line for its end.
#pragma once

#include "analysis/walk/calls.h"
#include "base/memory.h"

enum line_kind {
    LINE_CALL,
    LINE_ROUNDS, // the lines inside it came `calls` times over
    LINE_OPEN,   // a call whose duration is not known yet
    LINE_END,    // its end
    LINE_EVENT,
};

// A line that stands for several calls has the start of the first, and the sums of them all.
struct line {
    uint64_t start;
    uint64_t calls, total, longest;
    uint64_t argument; // or an event's value
    uint8_t *data;     // an event's, or a call's captured values
    uint32_t function;
    uint32_t depth;  // of its callers
    uint32_t rounds; // the LINE_ROUNDS that it is inside of
    uint32_t size;   // of `data`
    uint8_t kind, event_kind, exit_flags;
    bool has_argument, resumed, suspended;

    uint64_t repeats; // `calls`, for each time that the line around it comes
    size_t length;    // lines inside it, and itself; 0 while it is open
    size_t back;      // how far before it the last line at its level is, or 0
};

struct folding_level {
    size_t caller, last; // line numbers, from 1
};

// Set the first three, and leave the rest zero.
struct folding {
    bool (*print)(void *context, const struct line *line); // false stops the walk
    void *context;
    bool keep_repeats;

    VECTOR(struct line) window;
    size_t printed;   // the lines before the window
    size_t data_size; // of the lines in the window
    VECTOR(struct folding_level) levels;
    bool stopped;
};

// Each returns false once `print` has.
bool folding_enter(struct folding *folding, const struct call *call);
bool folding_leave(struct folding *folding, const struct call *call);
bool folding_instant(struct folding *folding, const struct trace_event *event, uint32_t depth);
// Prints what is left, and makes ready for another thread.
bool folding_flush(struct folding *folding);
void folding_free(struct folding *folding);
