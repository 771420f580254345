// Where the code behind fluoro.h hooks into the life of the process.
#pragma once

#include "runtime/engine/objects.h"

// An object with sleds has been loaded. Returns whether the process is recording itself, and has
// therefore dealt with it.
bool api_add_object(struct object *object);
void api_process_ends(void);

// The start-up code defines this. A library's constructor can call the API before that has run.
void api_require_runtime(void);
