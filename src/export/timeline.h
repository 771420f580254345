// What the timeline formats share: text that is put together in memory, since they write two
// records for every call and stdio would take most of their time.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/units.h"

// The levels that one track of Perfetto's holds, with room for an instant. Below them, it takes a
// slice's end for that of another.
enum { PERFETTO_LEVELS = 254 };

// Escaped text as a JSON string, with its quotes. The caller frees it.
char *timeline_quote(const char *escaped);

// Returns the end of what it wrote, which has no NUL.
#define PUT_LITERAL(at, literal) ((char *)mempcpy((at), "" literal, sizeof(literal) - 1))
