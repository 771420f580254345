// Carries out a fetch list (format/fetch.h) in a probe. The program's pointers may be wild, and
// another thread may unmap their memory at any moment, so the kernel does every read through one.
#pragma once

#include "format/fetch.h"
#include "runtime/engine/tracer.h"

// Writes the payload of a RECORD_VALUES to `words`, which has room for FETCH_MOST_WORDS, and
// returns its size in words. `*fired` says whether one of the list's conditions holds. `registers`
// may be NULL. The list lies in the arena, and so may hold anything.
uint32_t fetch_run(const struct fetch_list *list, const struct registers *registers, bool at_exit,
                   const struct tracer *tracer, uint64_t *words, bool *fired);
