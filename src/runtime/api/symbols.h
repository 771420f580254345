// Names for a recording that no recorder watches. Lock held.
#pragma once

#include "runtime/engine/objects.h"
#include "runtime/engine/session.h"

// Adds the object's NOTE_OBJECT to the session's notes. Its file is read the first time only, so it
// may be replaced or out of reach by the time of a later recording, or of a fork.
void symbols_publish(struct session *session, const struct object *object);
