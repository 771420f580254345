// The terminal of `fluoro top`, through ncurses: draws the latest period, and takes the keys.
#pragma once

#include "cli/live/table.h"

enum { LIVE_FILTER_SIZE = 128 };

// Set `pid` and `sort`, and zero the rest.
struct live_screen {
    int pid;
    enum live_sort sort;
    struct screen *terminal; // ncurses's, while it is open
    struct trace *trace;
    struct profile *profile; // NULL until the first period
    struct live_rows rows;
    // Functions keep their numbers from one period to the next.
    VECTOR(uint32_t) subjects; // those that were entered, the one that is shown last
    size_t cursor, first_shown;
    bool follows; // the cursor was moved, so it stays on its function
    char filter[LIVE_FILTER_SIZE];
    bool typing, paused;
};

// Checks that there is a terminal to draw on, and changes nothing.
bool live_screen_check(struct error *err);
// Takes over `trace`.
bool live_screen_show(struct live_screen *screen, struct trace *trace, struct error *err);
// Takes over the terminal at the first call. Returns false when the user quits.
bool live_screen_poll(struct live_screen *screen);
// Gives the terminal back as it was.
void live_screen_close(struct live_screen *screen);
