// A file with no name, for data that is too large for memory. It vanishes when it is closed.
#pragma once

#include "base/error.h"

// Opens one under TMPDIR or /tmp, or else in memory. Returns -1 on failure.
int scratch_open(struct error *err);
