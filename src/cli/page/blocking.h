// The timeline's blocking calls (trace/blocking.h), from which the page draws an arrow from each
// waker to its waiter. Where there are too many, the longest stay.
#pragma once

#include "analysis/walk/tids.h"
#include "cli/page/data.h"

struct page_blocking {
    struct trace *trace;
    struct tids tids;
    uint64_t least; // shorter ones are left out
    uint64_t count, left_out;
    struct page_strings sites;
    struct page_column table[5];
    uint32_t thread;
    uint64_t last_end;
};

// Reads them once to choose `least`. Finish it even if this fails.
bool page_blocking_init(struct page_blocking *blocking, struct trace *trace, uint64_t from,
                        uint64_t to, uint64_t most, struct error *err);
bool page_blocking_add(struct page_blocking *blocking, uint32_t thread, uint64_t from, uint64_t to,
                       struct error *err);
// Writes the parts and frees everything.
void page_blocking_finish(struct page_blocking *blocking, FILE *out);
