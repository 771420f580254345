// Turns a sample's registers and stack into a list of code points.
//
// A sample holds only the top of its stack. The rest is read from the running process, a few
// milliseconds late. Outer frames seldom change that fast, and they are believed only if each
// could have made the call beneath it, and they lead to the thread's first function.
#pragma once

#include "record/kernel/spaces.h"

enum { BACKTRACE_FRAMES = 1024, LIVE_PAGES = 64, LIVE_PAGE_SIZE = 4096 };

struct backtrace {
    struct code_point *frames[BACKTRACE_FRAMES]; // innermost first
    size_t count;
    bool cut;      // there are more callers, which could not be found
    bool in_probe; // the thread was in Fluoro's code, whose frames are left out
};

// Memory that was lately read from running processes. Zero is empty.
struct live_pages {
    struct {
        uint64_t address;
        uint32_t pid;
        bool readable;
    } tags[LIVE_PAGES];
    uint8_t bytes[LIVE_PAGES][LIVE_PAGE_SIZE];
};

void backtrace_take(struct backtrace *trace, struct spaces *spaces, struct live_pages *live,
                    uint32_t pid, const struct kernel_sample *sample);
// Call this between drains, so that later samples do not meet earlier memory.
void live_pages_expire(struct live_pages *live);
