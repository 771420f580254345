// `fluoro cc`: runs a compiler so that its code has sleds and its programs have the runtime.
#pragma once

#include <stddef.h>

#include "base/error.h"

// `command` is any launchers, such as ccache, then the compiler and its arguments; it ends with
// NULL. This process usually becomes the compiler. Otherwise the result is the compiler's exit
// status, unless `err` is filled.
int wrapper_run(char **command, size_t count, struct error *err);
