// The session that belongs to `fluoro record`, whether that started the program or attached to it.
#pragma once

#include "runtime/engine/objects.h"

// Joins the arena that the environment names, if any, the first time that it is called. The first
// object with sleds does so, which keeps a preloaded runtime idle in programs that have none.
void recording_start(void);
// Announces an object that has just been loaded, and patches what the recorder wants of it.
void recording_add_object(struct object *object);
// Lock held. Acts on control.request, and returns whether there was a new one.
bool recording_take_request(void);
// For a probe that runs after the process was asked to leave. A recorder that has not switched the
// sites off a second later is dead or stopped, so the process does. Lock free.
void recording_check_left(void);
// Both locks held. Switches off what was on for a recording's sake.
void recording_withdraw(void);
// Notes the time and the threads' names as the process exits.
void recording_process_ends(void);
