// Reads and changes a running process through /proc/PID/mem, which neither stops it nor interrupts
// its system calls. The kernel grants this to whoever may ptrace the process.
//
// The process never waits for us longer than two leases (format/control.h), whatever becomes of us.
// So it may take its patching lock at any time, and unload what we were about to change. Every
// write therefore fails if the process has done so since remote_lock(), and the work starts again.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "format/control.h"

struct remote {
    pid_t pid;
    int memory;
    uint64_t control_at;
    struct control control; // a copy
    uint64_t turns;         // control_page.runtime_turns as remote_lock() saw it
    bool leased;
    size_t refused_sites; // that were wanted and stayed off
};

#define REMOTE_CLOSED \
    (struct remote)   \
    {                 \
        .memory = -1  \
    }

// Fails with the way to get permission, if that is what is missing.
bool remote_open(struct remote *remote, pid_t pid, struct error *err);
// Reads the runtime's control block, without the lock. False if that is not what lies there.
bool remote_peek(struct remote *remote, uint64_t control_at);
// Waits until the process is not patching itself, and reads the control block.
bool remote_lock(struct remote *remote, uint64_t control_at, struct error *err);
void remote_close(struct remote *remote);

bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t size);
// Within remote_transact(). Sets errno on failure.
bool remote_write(struct remote *remote, uint64_t address, const void *from, size_t size);
// After remote_lock(). Runs `work`, which reads and writes the process, and runs it again from the
// start each time that it fails because the process took the lock.
bool remote_transact(struct remote *remote, bool (*work)(struct remote *, void *context),
                     void *context, struct error *err);
// Within remote_transact(), after a write failed. Returns true if that was because the process took
// the lock, and it has left alone the object at `at`, of which `row` is a copy. Writes to that
// object can then go on, so a process that keeps loading libraries does not starve us.
bool remote_may_go_on(struct remote *remote, uint64_t at, const struct control_object *row);
// Within remote_transact(). Has every thread look at the control block at its next event.
bool remote_raise_gate(struct remote *remote);
// Returns once no processor can still run instructions that it fetched before the call.
void remote_sync_cores(const struct remote *remote);
