// Switches the sites of a running process from outside: changes its functions' flags, and then
// takes its code through the steps of format/sled.h. All of these follow remote_lock().
#pragma once

#include "collect/timebase.h"
#include "record/control/remote.h"

// Is given an object and its flags, by function. If it returns true, the token and the flags are
// written back, and the sites are made to match. It may be given the same object more than once.
typedef bool object_editor(void *context, struct control_object *object, uint16_t *flags);

bool remote_edit_objects(struct remote *remote, object_editor *edit, void *context,
                         struct error *err);
// Asks the process to leave its arena and, unless `path` is empty, to join that one. With `edit`,
// which may be NULL, also does remote_edit_objects(), and no object can load between the two.
bool remote_request(struct remote *remote, const char *path, uint64_t nonce, object_editor *edit,
                    void *context, struct error *err);
// Moves functions between tiers, and marks the changes that took effect as done.
bool remote_change_tiers(struct remote *remote, struct tier_change *changes, size_t count,
                         const struct timebase *timebase, struct error *err);
