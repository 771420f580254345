// The file that `record` writes. An existing regular file becomes FILE.old. Anything else, such as
// a device or a pipe, is written in place and never removed.
#pragma once

#include "base/error.h"

// Returns the descriptor, or -1. That of a regular file can be read too.
int destination_open(const char *path, struct error *err);
