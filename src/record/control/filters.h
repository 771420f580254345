// Reads a thread's seccomp filters. The kernel shows them only to a tracer with CAP_SYS_ADMIN, and
// only while the thread is stopped. The stop lasts some microseconds, and a system call that it
// interrupts is started again, so the program sees nothing of it.
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"

// Oldest first.
struct filters {
    struct sock_fprog *items;
    size_t count, capacity;
};

// A thread that has ended has none. The error is a clause that says why they cannot be read.
bool filters_read(pid_t tid, struct filters *filters, struct error *err);
bool filters_equal(const struct filters *a, const struct filters *b);
void filters_free(struct filters *filters);
