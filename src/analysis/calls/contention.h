// Ranks what threads waited for, from the blocking calls of `record --waits`: each lock by the time
// that was lost at it, with the stacks that waited and those that held it.
//
// A holder's stack is the one from which it released the lock. Each part of a wait is charged to
// the release that ended that part, so a thread that holds a lock for long is charged for the whole
// queue behind it, and not only for the waiter that it woke. Memory grows with the waits.
#pragma once

#include "analysis/calls/window.h"
#include "base/memory.h"
#include "base/pool.h"

// The waits, or the releases, of one stack.
struct contender {
    uint32_t node;         // the innermost call, in `stacks`; or TRACE_NONE
    uint32_t thread;       // one of those with that stack; TRACE_NONE for a holder that is unknown
    bool many_threads;     // there are others
    struct wait_site site; // for a waiter
    uint64_t count, total;
};

struct contenders {
    VECTOR(struct contender); // by falling total
};

// A lock. Other waits are grouped by their site: a condition variable has two addresses.
struct contended {
    struct wait_site site; // of its first waiter
    uint32_t process;
    uint64_t address; // 0 for a group by site
    uint64_t count, total, max;
    struct contenders waiters, holders; // for what is no lock, the holders are the wakers
};

struct contention {
    VECTOR(struct contended) list; // locks first, and then by falling total
    size_t lock_count;
    struct call_tree stacks;
    struct pool strings;
};

// The selection chooses among the waiters, and its `min_time` among the waits. Free the result even
// if this fails.
bool contention_find(struct contention *result, struct trace *trace,
                     const struct selection *selection, struct error *err);
void contention_free(struct contention *result);
