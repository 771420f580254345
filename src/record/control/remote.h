// Reads and changes a running process through /proc/PID/mem, which neither stops it nor interrupts
// its system calls. The kernel grants this to whoever may ptrace the process.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "format/control.h"

struct remote {
    pid_t pid;
    int memory;
    uint64_t control_at;
    struct control control; // a copy, which remote_commit writes back
    uint64_t lease;         // while we hold the patching lock, until when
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
// Takes the patching lock and reads the control block.
bool remote_lock(struct remote *remote, uint64_t control_at, struct error *err);

// Lock held. Gives `edit` each object with its flags, by XRay id. If it returns true, the token and
// the flags are written back and the sleds are made to match.
bool remote_edit_objects(struct remote *remote,
                         bool (*edit)(void *context, struct control_object *object,
                                      uint16_t *flags),
                         void *context, struct error *err);
// Lock held. Writes the control block back, and has every thread look at it at its next event.
bool remote_commit(struct remote *remote, struct error *err);
// Lets go of the lock too.
void remote_close(struct remote *remote);
