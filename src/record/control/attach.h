// Switches a running process's sleds on and off from outside. Its next event then joins or leaves
// the arena, so it needs no helper thread and no signal handler.
#pragma once

#include "collect/host.h"
#include "record/control/patcher.h"

// The address of the runtime's control block in the process, or 0 if it has no runtime.
bool attach_locate(const struct patcher *patcher, pid_t pid, uint64_t *control_at,
                   struct error *err);
// First patches the functions with no sleds that are wanted.
bool attach_enter(const struct host *host, struct patcher *patcher, pid_t pid, uint64_t control_at,
                  struct error *err);
// Why the process could not join the arena, as an errno; 0 if it did, or has yet to try.
int attach_refusal(pid_t pid, uint64_t control_at);
// Leaves the sleds dormant, if the process is still ours. One that we cannot reach does the same by
// itself, when it finds the arena closed.
void attach_leave(const struct host *host, pid_t pid, uint64_t control_at);
// May come before that. The process leaves the arena at its next probe, and its sites stay on.
void attach_dismiss(const struct host *host, pid_t pid, uint64_t control_at);
