// Reads a thread's seccomp filters. The kernel shows them only to a tracer with CAP_SYS_ADMIN, and
// only while the thread is stopped. The stop lasts a millisecond or so, and a system call that it
// interrupts is started again, so the program sees no failure.
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"

// Oldest first.
struct filters {
    VECTOR(struct sock_fprog);
};

typedef bool filters_test(const struct filters *filters);

// A thread that has ended has none. The error is a clause that says why they cannot be read.
// `allows_restart` says whether they allow restart_syscall; it runs while the thread is stopped.
bool filters_read(pid_t tid, struct filters *filters, filters_test *allows_restart,
                  struct error *err);
bool filters_equal(const struct filters *a, const struct filters *b);
void filters_free(struct filters *filters);
