// The recorder's signals. The program gets each signal once: one that was sent to the recorder
// alone is passed on, and one that was sent to both, by a terminal or to a group, is not. A helper
// process (record/control/witness) tells which is which. Any signal also ends the recorder's sleep.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Blocks them until signals_handle, so that none is lost while the child starts.
void signals_hold(void);
// In the child: restores what the recorder was started with.
void signals_release_in_child(void);
// `child` and `doorbell` may be 0, and calling again changes them.
void signals_handle(pid_t child, _Atomic uint32_t *doorbell);
// When the user last asked for an end, on CLOCK_MONOTONIC; 0 if never.
uint64_t signals_interrupted_at(void);
// From here on, Ctrl-C ends the recorder itself.
void signals_restore_defaults(void);
// For a child of ours that holds the program's threads for a moment. What is aimed at the recorder,
// by its group or by its name, then misses the child.
void signals_stand_apart(void);
